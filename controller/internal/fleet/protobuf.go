package fleet

import (
	"bufio"
	"bytes"
	"io"
	"reflect"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// protobufPrefix starts every answer of an API server that is in protobuf.
const protobufPrefix = "k8s\x00"

// The numbers of the fields of runtime.Unknown, which wraps an answer, and of every list.
const (
	wrappedField  = 2
	metadataField = 1
	itemsField    = 2
)

// builtIn is a pointer to one of Kubernetes' own kinds.
type builtIn[O any] interface {
	*O
	Marshal() ([]byte, error)
}

type unmarshaler interface{ Unmarshal([]byte) error }

// isBuiltIn reports whether O is one of Kubernetes' own kinds. Those come as protobuf too, which takes a fraction of JSON's time.
func isBuiltIn[O any]() bool { return strings.HasPrefix(reflect.TypeFor[O]().PkgPath(), "k8s.io/api/") }

func isProtobuf(body *bufio.Reader) bool {
	start, _ := body.Peek(len(protobufPrefix)) // The next read gets the error too.
	return string(start) == protobufPrefix
}

// decodeProtobufPage is [decodePage] for a built-in kind.
func decodeProtobufPage[O any](body io.Reader, buffer *bytes.Buffer, visit func(*O, *DecodeError)) (metav1.ListMeta, error) {
	return splitProtobufPage(body, buffer, func(data []byte) error {
		item := new(O)
		if err := any(item).(unmarshaler).Unmarshal(data); err != nil {
			return err
		}
		visit(item, nil)
		return nil
	})
}

// splitProtobufPage reads a page of a list into buffer, and visits the bytes of each item.
func splitProtobufPage(body io.Reader, buffer *bytes.Buffer, visit func([]byte) error) (position metav1.ListMeta, err error) {
	buffer.Reset()
	if _, err := buffer.ReadFrom(body); err != nil {
		return position, err
	}
	var list []byte
	err = eachField(bytes.TrimPrefix(buffer.Bytes(), []byte(protobufPrefix)), func(number protowire.Number, value []byte) error {
		if number == wrappedField {
			list = value
		}
		return nil
	})
	if err != nil {
		return position, err
	}
	err = eachField(list, func(number protowire.Number, value []byte) error {
		switch number {
		case metadataField:
			return position.Unmarshal(value)
		case itemsField:
			return visit(value)
		default:
			return nil
		}
	})
	if err == nil && position.ResourceVersion == "" {
		err = errNoList
	}
	return position, err
}

// encodeJSONPage is [splitProtobufPage] for a server or a proxy that answers in JSON.
func encodeJSONPage[O any, P builtIn[O]](s *stream, visit func([]byte) error) (metav1.ListMeta, error) {
	var items []P
	position, err := decodePage(s, func(item *O, _ *DecodeError) { items = append(items, item) })
	if err != nil {
		return position, err
	}
	for _, item := range items {
		data, err := item.Marshal()
		if err != nil {
			return position, err
		}
		if err := visit(data); err != nil {
			return position, err
		}
	}
	return position, nil
}

// eachField visits the fields of a message that has only strings and other messages.
func eachField(data []byte, visit func(protowire.Number, []byte) error) error {
	for len(data) > 0 {
		number, kind, tagSize := protowire.ConsumeTag(data)
		if tagSize < 0 || kind != protowire.BytesType {
			return errNoList
		}
		value, size := protowire.ConsumeBytes(data[tagSize:])
		if size < 0 {
			return protowire.ParseError(size)
		}
		if err := visit(number, value); err != nil {
			return err
		}
		data = data[tagSize+size:]
	}
	return nil
}
