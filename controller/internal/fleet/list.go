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

// This file lists API objects a page at a time, and hands each object to the caller as soon as it is decoded. So a list of thousands of
// large objects never has to be in memory at once.

const (
	pageSize = 100
	// encodedPageSize is for [EachEncoded]. It is larger, since objects that are not decoded take no more memory than their bytes.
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

// Each lists the objects of a Source, which is one API resource, and calls visit for each. If O is [metav1.PartialObjectMetadata], it asks
// only for metadata. An object with values that cannot be decoded is visited without them, and is reported to [Source.OnFault].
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
		if summary := summarize(item); summary != nil {
			all = append(all, summary)
		}
	})
	if err != nil {
		return nil, err
	}
	return all, nil
}

// EachEncoded is like [Each], but passes each object to visit as protobuf, for a caller that decodes only the parts it needs. O must be
// one of Kubernetes' own kinds. The bytes are valid only during the call. EachEncoded stops at the first error.
func EachEncoded[O any, P builtIn[O]](ctx context.Context, from Source, visit func([]byte) error) error {
	var page bytes.Buffer // All pages reuse this buffer.
	_, err := from.readPages(ctx, protobufOrJSON, encodedPageSize, func(body *bufio.Reader) (metav1.ListMeta, error) {
		if isProtobuf(body) {
			return splitProtobufPage(body, &page, visit)
		}
		// The server has answered in JSON, so convert each object to protobuf.
		return encodeJSONPage[O, P](newStream(from.Resource, body), visit)
	})
	return err
}

// listReduced lists all objects for an informer, which needs that if the API server cannot stream a list as a watch. It summarizes each
// object with reduce as it arrives, where the informer would keep all the full objects until the list ends.
func listReduced[O any](ctx context.Context, from Source, reduce func(*O, *DecodeError) runtime.Object) (*metainternal.List, error) {
	all := new(metainternal.List)
	var err error
	all.ResourceVersion, err = visitAll(ctx, from, func(item *O, fault *DecodeError) { all.Items = append(all.Items, reduce(item, fault)) })
	if err != nil {
		return nil, err // The informer would treat the objects missing from a partial list as deleted.
	}
	return all, nil
}

// visitAll asks for the cheapest encoding that O has, visits the objects of every page, and returns the list's resource version.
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
	var listMeta metav1.ListMeta
	for {
		request := s.request(metav1.ListOptions{Limit: size, Continue: listMeta.Continue}).SetHeader("Accept", accept)
		listMeta, err = readPage(ctx, request, read)
		if err != nil || listMeta.Continue == "" {
			return listMeta.ResourceVersion, err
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
	listMeta, err := read(bufio.NewReaderSize(body, readSize))
	if err != nil {
		return listMeta, fmt.Errorf("read the list: %w", err)
	}
	return listMeta, nil
}

// probe returns a list without its items. The caller wants only the current resource version, to tell whether etcd has been restored.
func (s Source) probe(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	listMeta, err := s.listMeta(ctx, options)
	return &metainternal.List{ListMeta: listMeta}, err
}

// listMeta returns the metadata of a list, and ignores its items.
func (s Source) listMeta(ctx context.Context, options metav1.ListOptions) (metav1.ListMeta, error) {
	return readPage(ctx, s.request(options).SetHeader("Accept", metadataOnly), func(body *bufio.Reader) (metav1.ListMeta, error) {
		return decodePage(newStream(s.Resource, body), func(*struct{}, *DecodeError) {})
	})
}
