// Package encoded reads a large cluster's pods and Nodes in little time and memory. It keeps them in protobuf, as the API server
// sends them, without the fields that nobody will look at. An object is decoded only while it is in use.
package encoded

import (
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// message is a pointer to O, where O is a built-in Kubernetes type with protobuf methods, such as corev1.Pod.
type message[O any] interface {
	*O
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Fields is a subset of the fields of the Kubernetes type O. It cuts the other fields out of an object's protobuf before decoding:
//
//	names := Choose[corev1.Pod]("ObjectMeta.Name", "Spec.NodeName")
//	pod, err := names.Decode(data) // The pod has only those two fields set.
type Fields[O any, P message[O]] struct{ chosen choice }

// choice is a tree of the fields to keep, by protobuf field number. A nil value keeps the whole field, and any other value
// keeps only some of the field's own fields. For a Pod, ObjectMeta.Name is {1: {1: nil}}.
type choice map[protowire.Number]choice

// Choose returns the fields with the given Go names, such as Spec.Containers.Name. It panics if there is no such field.
func Choose[O any, P message[O]](paths ...string) Fields[O, P] {
	chosen := choice{}
	for _, path := range paths {
		chosen.add(reflect.TypeFor[O](), path)
	}
	return Fields[O, P]{chosen}
}

// add adds a field to the tree. path is the field's Go name, relative to the type parent.
func (c choice) add(parent reflect.Type, path string) {
	for parent.Kind() == reflect.Pointer || parent.Kind() == reflect.Slice {
		parent = parent.Elem()
	}
	name, rest, isNested := strings.Cut(path, ".")
	field, found := parent.FieldByName(name)
	isPromoted := len(field.Index) > 1 // Go promotes the fields of an embedded struct, but protobuf does not.
	if !found || isPromoted {
		panic(fmt.Sprintf("%v has no field %s of its own", parent, name))
	}
	number := numberOf(field)
	if !isNested {
		c[number] = nil
		return
	}
	if _, seen := c[number]; !seen {
		c[number] = choice{}
	}
	c[number].add(field.Type, rest)
}

// numberOf returns a field's protobuf number, which is 1 for the tag protobuf:"bytes,1,opt,name=metadata".
func numberOf(field reflect.StructField) protowire.Number {
	number, err := strconv.ParseInt(strings.Split(field.Tag.Get("protobuf"), ",")[1], 10, 32)
	if err != nil {
		panic(fmt.Sprintf("the field %s has no number in protobuf", field.Name))
	}
	return protowire.Number(number)
}

// Each reads objects once, and visits them with only the chosen fields.
func (f Fields[O, P]) Each(ctx context.Context, from fleet.Source, visit func(*O)) error {
	return fleet.EachEncoded[O, P](ctx, from, func(data []byte) error {
		object, err := f.Decode(data)
		if err != nil {
			return err
		}
		visit(object)
		return nil
	})
}

// Decode decodes only the chosen fields of an object.
func (f Fields[O, P]) Decode(data []byte) (*O, error) {
	kept, err := f.keep(data)
	if err != nil {
		return nil, err
	}
	object := new(O)
	return object, P(object).Unmarshal(kept)
}

// keep returns a copy of an encoded object that has only the chosen fields.
func (f Fields[O, P]) keep(data []byte) ([]byte, error) {
	// Build the result in a scratch buffer, so that the copy that is kept wastes no capacity.
	var scratch [4 << 10]byte
	kept, err := f.chosen.appendTo(scratch[:0], data)
	return slices.Clone(kept), err
}

// appendTo appends the chosen fields of the encoded message in data to out.
func (c choice) appendTo(out, data []byte) ([]byte, error) {
	for len(data) > 0 {
		number, _, size := protowire.ConsumeField(data)
		if size < 0 {
			return nil, protowire.ParseError(size)
		}
		field := data[:size]
		data = data[size:]

		inner, isChosen := c[number]
		if !isChosen {
			continue
		}
		if inner == nil {
			out = append(out, field...)
			continue
		}
		var err error
		out, err = inner.appendNested(out, field)
		if err != nil {
			return nil, err
		}
	}
	return out, nil
}

// appendNested appends a field that holds a message, keeping only the chosen fields of that message.
// Protobuf writes such a field as a tag, a length, and the content.
func (c choice) appendNested(out, field []byte) ([]byte, error) {
	_, _, tagSize := protowire.ConsumeTag(field)
	content, _ := protowire.ConsumeBytes(field[tagSize:])
	out = append(out, field[:tagSize]...)
	contentStart := len(out)
	out, err := c.appendTo(out, content)
	if err != nil {
		return nil, err
	}
	// Insert the length last: it stands before the content, but is known only now.
	var scratch [binary.MaxVarintLen64]byte
	length := protowire.AppendVarint(scratch[:0], uint64(len(out[contentStart:])))
	return slices.Insert(out, contentStart, length...), nil
}

// decodeKept decodes the result of [Fields.keep] into an object. That cannot fail, because the API server encoded the same type.
func decodeKept[O any, P message[O]](into P, kept []byte) {
	_ = into.Unmarshal(kept)
}
