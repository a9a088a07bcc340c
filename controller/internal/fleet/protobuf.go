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

// This file splits a page of a list in protobuf into its items, so that they can be decoded one at a time. An API server's answer is the
// prefix "k8s\x00" and a runtime.Unknown, which wraps the list:
//
//	Unknown{2: List{1: metadata, 2: item, 2: item, ...}}

// protobufPrefix starts every answer of an API server that is in protobuf.
const protobufPrefix = "k8s\x00"

// These are the field numbers shown above.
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

// isBuiltIn reports whether O is one of Kubernetes' own kinds. Only those are served as protobuf, which decodes much faster than JSON.
func isBuiltIn[O any]() bool { return strings.HasPrefix(reflect.TypeFor[O]().PkgPath(), "k8s.io/api/") }

func isProtobuf(body *bufio.Reader) bool {
	start, _ := body.Peek(len(protobufPrefix)) // If Peek fails, the next read reports the failure.
	return string(start) == protobufPrefix
}

// decodeProtobufPage decodes and visits each item of a page, and returns the page's metadata. O must be a built-in kind.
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
func splitProtobufPage(body io.Reader, buffer *bytes.Buffer, visit func([]byte) error) (listMeta metav1.ListMeta, err error) {
	buffer.Reset()
	if _, err := buffer.ReadFrom(body); err != nil {
		return listMeta, err
	}
	var list []byte
	err = eachField(bytes.TrimPrefix(buffer.Bytes(), []byte(protobufPrefix)), func(number protowire.Number, value []byte) error {
		if number == wrappedField {
			list = value
		}
		return nil
	})
	if err != nil {
		return listMeta, err
	}
	err = eachField(list, func(number protowire.Number, value []byte) error {
		switch number {
		case metadataField:
			return listMeta.Unmarshal(value)
		case itemsField:
			return visit(value)
		default:
			return nil
		}
	})
	if err == nil && listMeta.ResourceVersion == "" { // Every real list has one, even an empty list.
		err = errNoList
	}
	return listMeta, err
}

// encodeJSONPage takes the place of [splitProtobufPage] if a server or a proxy answers in JSON. It decodes the items, and encodes each as
// protobuf for visit.
func encodeJSONPage[O any, P builtIn[O]](s *stream, visit func([]byte) error) (metav1.ListMeta, error) {
	var items []P
	listMeta, err := decodePage(s, func(item *O, _ *DecodeError) { items = append(items, item) })
	if err != nil {
		return listMeta, err
	}
	for _, item := range items {
		data, err := item.Marshal()
		if err != nil {
			return listMeta, err
		}
		if err := visit(data); err != nil {
			return listMeta, err
		}
	}
	return listMeta, nil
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
