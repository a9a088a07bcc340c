package yamlfile

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/suggest"
)

// Ignored is the type of a field that may hold anything, and is not read.
type Ignored struct{}

// Decode fills the value that into points at, as [json.Unmarshal] does. What the
// document leaves out or sets to null keeps its value. The error joins an
// [Error] for each fault, and the fields without a fault are filled all the same.
func (d *Document) Decode(into any) error {
	return (&converter{walker: walker{document: d}}).decode(into)
}

// A converter turns a document into JSON. It follows the Go type that the JSON is for, since only the type tells whether 0042 is text. It
// reports and leaves out each value that does not fit the type, since encoding/json would not say where that value is.
type converter struct {
	walker
	// foreign is true for another tool's file, which is read leniently: a key may be in any case, an unknown field is no error, and a
	// mapping may stand for a list of one.
	foreign bool
	// unknown collects the unknown fields of a foreign document, where they are not errors.
	unknown []*Error
}

func (c *converter) decode(into any) error {
	c.document.lines = map[string]int{}
	c.document.unquoted = nil
	root := c.document.root
	value := c.value("", root, reflect.TypeOf(into))
	err := throughJSON(value, into)
	if err != nil && len(c.errs) == 0 { // Report this only if no fault has been found, since it has no line of its own.
		c.refuse("", root, err.Error())
	}
	return errors.Join(c.errs...)
}

func throughJSON(value, into any) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, into)
}

// value returns the JSON value of a node, or nil if it is null or is refused. Here and below, field is the node's path for errors, and t is
// the Go type that the value is for.
func (c *converter) value(field string, node *yaml.Node, t reflect.Type) any {
	node = followAlias(node)
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case isNull(node):
		return nil
	case t == reflect.TypeFor[Ignored]():
		return Ignored{}
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]()):
		return c.custom(field, node, t)
	case t.Kind() == reflect.Interface && node.Kind == yaml.MappingNode:
		return c.object(field, node, reflect.TypeFor[map[string]any]())
	case t.Kind() == reflect.Interface && node.Kind == yaml.SequenceNode:
		return c.list(field, node, t)
	case t.Kind() == reflect.Struct || t.Kind() == reflect.Map:
		return c.object(field, node, t)
	case t.Kind() == reflect.Slice:
		return c.list(field, node, t.Elem())
	}
	return c.scalar(field, node, t)
}

// custom converts a value for a type with its own UnmarshalJSON, such as a duration or a quantity. It tries that method here, so that a
// refusal names the value's line.
func (c *converter) custom(field string, node *yaml.Node, t reflect.Type) any {
	faultsBefore := len(c.errs)
	value := c.value(field, node, reflect.TypeFor[any]())
	if len(c.errs) > faultsBefore {
		return nil
	}
	if err := throughJSON(value, reflect.New(t).Interface()); err != nil {
		c.refuse(field, node, err.Error())
		return nil
	}
	return value
}

// scalar converts a node for a string, a bool, an integer or any other type with no parts. It returns nil if the node does not fit.
func (c *converter) scalar(field string, node *yaml.Node, t reflect.Type) any {
	switch {
	case t.Kind() == reflect.String:
		if node.Kind == yaml.ScalarNode {
			return c.text(field, node)
		}
		c.mismatch(field, node, "text")
	case t.Kind() == reflect.Bool:
		var b bool
		if isPlain(node) && node.Decode(&b) == nil { // This accepts yes and no, as kubectl does.
			return b
		}
		c.mismatch(field, node, "true or false")
	case reflect.Zero(t).CanInt(): // a signed integer of any size
		n, err := strconv.ParseInt(node.Value, 10, t.Bits()) // The YAML library would take 010 for 8, and 1.5 for 1.
		if isPlain(node) && err == nil {
			return n
		}
		if errors.Is(err, strconv.ErrRange) {
			c.refuse(field, node, fmt.Sprintf("%.64s is out of range", node.Value))
		} else {
			c.mismatch(field, node, "a whole number")
		}
	case node.ShortTag() == "!!timestamp": // Keep a date as it was typed.
		return node.Value
	default:
		var value any
		if err := node.Decode(&value); err != nil {
			c.refuse(field, node, err.Error())
		}
		return value
	}
	return nil
}

// text returns a scalar as it was typed. It notes a field that kubectl would not read as text, for [Document.Unquoted]. In a foreign
// document it keeps the node, for [Document.Embedded].
func (c *converter) text(field string, node *yaml.Node) string {
	if isPlain(node) && !isText(node) {
		c.document.unquoted = append(c.document.unquoted, field)
	}
	if c.foreign {
		c.document.texts[field] = node
	}
	return node.Value
}

// isPlain reports whether a node is a scalar without quotes or a tag.
func isPlain(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Style == 0 }

// isText reports whether kubectl, which also takes yes and no for booleans, reads a plain scalar as text.
func isText(node *yaml.Node) bool {
	if tag := node.ShortTag(); tag == "!!int" || tag == "!!float" {
		return false
	}
	if len(node.Value) > len("false") { // No boolean is longer, so spare the decoding.
		return true
	}
	isBoolean := node.Decode(new(bool)) == nil
	return !isBoolean
}

func (c *converter) list(field string, node *yaml.Node, element reflect.Type) any {
	if c.foreign && node.Kind == yaml.MappingNode {
		node = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}}
	}
	values := []any{}
	c.items(field, node, func(field string, item *yaml.Node) {
		c.document.lines[field] = item.Line
		if isNull(followAlias(item)) && element.Kind() != reflect.Interface {
			c.refuse(field, item, "is empty")
		}
		values = append(values, c.value(field, item, element))
	})
	return values
}

// object converts a mapping for a map or a struct.
func (c *converter) object(field string, node *yaml.Node, t reflect.Type) any {
	members, fields := map[string]any{}, jsonFields(t)
	c.pairs(field, node, map[string]bool{}, func(path string, key, value *yaml.Node) {
		c.document.lines[path] = key.Line
		if t.Kind() == reflect.Map {
			members[key.Value] = c.value(path, value, t.Elem())
			return
		}
		name, known := c.fieldName(path, key, fields)
		if !known {
			return
		}
		path = join(field, name) // In a foreign document, the key may differ from the field's name in case.
		c.document.lines[path] = key.Line
		if member := c.value(path, value, fields[name]); member != nil {
			members[name] = member
		}
	})
	return members
}

// fieldName returns the field that a key names, or records that there is none.
func (c *converter) fieldName(path string, key *yaml.Node, fields map[string]reflect.Type) (name string, known bool) {
	if fields[key.Value] != nil {
		return key.Value, true
	}
	names := slices.Sorted(maps.Keys(fields))
	reason := "unknown field" + suggest.DidYouMean(key.Value, names)
	if !c.foreign {
		c.refuse(path, key, reason)
		return "", false
	}
	for _, name := range names {
		if strings.EqualFold(name, key.Value) {
			return name, true
		}
	}
	c.unknown = append(c.unknown, c.document.Refuse(path, reason))
	return "", false
}

// jsonFields returns the types of a struct's fields by their names in JSON. Other types have none.
func jsonFields(t reflect.Type) map[string]reflect.Type {
	if t.Kind() != reflect.Struct {
		return nil
	}
	fields := map[string]reflect.Type{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous:
			maps.Copy(fields, jsonFields(field.Type))
		case name != "" && name != "-":
			fields[name] = field.Type
		}
	}
	return fields
}
