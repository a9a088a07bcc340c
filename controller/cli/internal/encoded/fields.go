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

// message is a pointer to one of Kubernetes' own kinds.
type message[O any] interface {
	*O
	Marshal() ([]byte, error)
	Unmarshal([]byte) error
}

// Fields is a choice among the fields of a kind.
type Fields[O any, P message[O]] struct{ chosen choice }

// choice maps the protobuf number of each field to keep to the choice among that field's own fields. nil keeps the whole field.
type choice map[protowire.Number]choice

// Choose returns the fields with the given Go names, such as Spec.Containers.Name. It panics if there is no such field.
func Choose[O any, P message[O]](paths ...string) Fields[O, P] {
	chosen := choice{}
	for _, path := range paths {
		chosen.add(reflect.TypeFor[O](), path)
	}
	return Fields[O, P]{chosen}
}

func (c choice) add(parent reflect.Type, path string) {
	for parent.Kind() == reflect.Pointer || parent.Kind() == reflect.Slice {
		parent = parent.Elem()
	}
	name, rest, isNested := strings.Cut(path, ".")
	field, found := parent.FieldByName(name)
	if !found || len(field.Index) > 1 { // Protobuf does not promote the fields of an embedded struct.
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

// numberOf reads a tag such as protobuf:"bytes,1,opt,name=metadata".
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
	var scratch [4 << 10]byte
	kept, err := f.chosen.appendTo(scratch[:0], data)
	return slices.Clone(kept), err
}

// appendTo appends the chosen fields of a message to out.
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
		_, _, tagSize := protowire.ConsumeTag(field)
		content, _ := protowire.ConsumeBytes(field[tagSize:])
		out = append(out, field[:tagSize]...)
		start := len(out)
		var err error
		if out, err = inner.appendTo(out, content); err != nil {
			return nil, err
		}
		// Insert the length last: it stands before the content, but is known only now.
		var length [binary.MaxVarintLen64]byte
		out = slices.Insert(out, start, protowire.AppendVarint(length[:0], uint64(len(out[start:])))...)
	}
	return out, nil
}

// decodeKept decodes the result of [Fields.keep] into an object. That cannot fail, because the API server encoded the same type.
func decodeKept[O any, P message[O]](into P, kept []byte) {
	_ = into.Unmarshal(kept)
}
