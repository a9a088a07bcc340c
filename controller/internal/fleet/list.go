package fleet

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"reflect"
	"time"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

const (
	pageSize = 100
	// encodedPageSize is larger, since the objects of such a page take no more memory than their bytes.
	encodedPageSize = 500
	// readSize is how much of an answer is read at a time. HTTP/2 tells the server of each read, which takes a system call.
	readSize = 64 << 10
	// pageTimeout is longer than the API server's own timeout, so it ends only a request that hangs.
	pageTimeout = 90 * time.Second
)

// The values of a request's Accept header, besides plain JSON.
const (
	metadataOnly   = runtime.ContentTypeJSON + ";as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
	protobufOrJSON = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
)

var errNoList = errors.New("the answer is not a list of objects")

// listReduced is the fallback for an API server that cannot stream a list as a watch. It summarizes each object as it arrives,
// where an informer would keep all the full objects until the list ends.
func listReduced[O any](ctx context.Context, from Source, reduce func(*O, *DecodeError) runtime.Object) (*metainternal.List, error) {
	all := new(metainternal.List)
	var err error
	all.ResourceVersion, err = visitAll(ctx, from, func(item *O, fault *DecodeError) { all.Items = append(all.Items, reduce(item, fault)) })
	if err != nil {
		return nil, err // The informer would treat the objects missing from a partial list as deleted.
	}
	return all, nil
}

// Each reads the objects once, a page at a time. If O is [metav1.PartialObjectMetadata], it asks only for metadata.
// An object is visited without any values that cannot be decoded: see [Source.OnFault].
func Each[O any](ctx context.Context, from Source, visit func(*O)) error {
	_, err := visitAll(ctx, from, func(item *O, fault *DecodeError) {
		if fault != nil && from.OnFault != nil {
			from.OnFault(*fault)
		}
		visit(item)
	})
	return err
}

// List returns the objects' summaries, and skips an object whose summary is nil.
func List[O, T any](ctx context.Context, from Source, summarize func(*O) *T) (all []*T, err error) {
	err = Each(ctx, from, func(item *O) {
		if d := summarize(item); d != nil {
			all = append(all, d)
		}
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// EachEncoded is [Each] for a caller that decodes only parts of a built-in kind. It visits each object in protobuf, and stops at
// the first error. The bytes are valid only during the call.
func EachEncoded[O any, P builtIn[O]](ctx context.Context, from Source, visit func([]byte) error) error {
	var page bytes.Buffer
	_, err := from.readPages(ctx, protobufOrJSON, encodedPageSize, func(body *bufio.Reader) (metav1.ListMeta, error) {
		if isProtobuf(body) {
			return splitProtobufPage(body, &page, visit)
		}
		return encodeJSONPage[O, P](newStream(from.Resource, body), visit)
	})
	return err
}

// probe returns a list with no items, for the sake of its resource version.
func (s Source) probe(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	position, err := s.position(ctx, options)
	return &metainternal.List{ListMeta: position}, err
}

// position returns the metadata of a list, and ignores its items.
func (s Source) position(ctx context.Context, options metav1.ListOptions) (metav1.ListMeta, error) {
	return readPage(ctx, s.request(options).SetHeader("Accept", metadataOnly), func(body *bufio.Reader) (metav1.ListMeta, error) {
		return decodePage(newStream(s.Resource, body), func(*struct{}, *DecodeError) {})
	})
}

func visitAll[O any](ctx context.Context, from Source, visit func(*O, *DecodeError)) (resourceVersion string, err error) {
	accept := runtime.ContentTypeJSON
	if reflect.TypeFor[O]() == reflect.TypeFor[metav1.PartialObjectMetadata]() {
		accept = metadataOnly
	} else if isBuiltIn[O]() {
		accept = protobufOrJSON
	}
	var page bytes.Buffer
	return from.readPages(ctx, accept, pageSize, func(body *bufio.Reader) (metav1.ListMeta, error) {
		if isBuiltIn[O]() && isProtobuf(body) {
			return decodeProtobufPage(body, &page, visit)
		}
		return decodePage(newStream(from.Resource, body), visit)
	})
}

// pageReader reads one page of a list, and returns the page's metadata.
type pageReader func(body *bufio.Reader) (metav1.ListMeta, error)

// readPages asks for one page after another, until the list ends.
func (s Source) readPages(ctx context.Context, accept string, size int64, read pageReader) (resourceVersion string, err error) {
	var position metav1.ListMeta
	for {
		request := s.request(metav1.ListOptions{Limit: size, Continue: position.Continue}).SetHeader("Accept", accept)
		position, err = readPage(ctx, request, read)
		if err != nil || position.Continue == "" {
			return position.ResourceVersion, err
		}
	}
}

func readPage(ctx context.Context, request *rest.Request, read pageReader) (metav1.ListMeta, error) {
	ctx, cancel := context.WithTimeout(ctx, pageTimeout)
	defer cancel()
	body, err := request.Stream(ctx)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	defer body.Close()
	position, err := read(bufio.NewReaderSize(body, readSize))
	if err != nil {
		return position, fmt.Errorf("read the list: %w", err)
	}
	return position, nil
}
