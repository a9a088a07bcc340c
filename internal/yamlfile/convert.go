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

// A converter turns a YAML document into plain maps, slices and scalars, which encoding/json then decodes into the caller's value. It walks
// the document together with that value's Go type, since only the type tells whether 0042 is text or a number. It reports and leaves out
// each value that does not fit the type, since encoding/json would not say on which line that value is.
type converter struct {
	// walker visits the items of lists and the pairs of mappings, and collects the errors.
	walker walker
	// foreign is true for another tool's file, which is read leniently: a key may be in any case, an unknown field is no error, and a
	// mapping may stand for a list of one.
	foreign bool
	// unknown collects the unknown fields of a foreign document, where they are not errors.
	unknown []*Error
}

func (c *converter) decode(into any) error {
	// Forget what an earlier Decode has noted: each field's line, and the text fields that lack quotes.
	c.walker.document.lines = map[string]int{}
	c.walker.document.unquoted = nil
	root := c.walker.document.root
	value := c.value("", root, reflect.TypeOf(into))
	err := throughJSON(value, into)
	if err != nil && len(c.walker.errs) == 0 { // Report this only if no fault has been found, since it has no line of its own.
		c.walker.refuse("", root, err.Error())
	}
	return errors.Join(c.walker.errs...)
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
	case t.Kind() == reflect.Interface && node.Kind == yaml.MappingNode: // For the type any, the node decides the shape.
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

// custom converts a value for a type with its own UnmarshalJSON, such as a duration or a quantity. It calls that method on a throwaway
// value, so that an error can name the line.
func (c *converter) custom(field string, node *yaml.Node, t reflect.Type) any {
	faultsBefore := len(c.walker.errs)
	value := c.value(field, node, reflect.TypeFor[any]())
	if len(c.walker.errs) > faultsBefore {
		return nil
	}
	if err := throughJSON(value, reflect.New(t).Interface()); err != nil {
		c.walker.refuse(field, node, err.Error())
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
		c.walker.mismatch(field, node, "text")
	case t.Kind() == reflect.Bool:
		var b bool
		if isPlain(node) && node.Decode(&b) == nil { // This accepts yes and no, as kubectl does.
			return b
		}
		c.walker.mismatch(field, node, "true or false")
	case reflect.Zero(t).CanInt(): // a signed integer of any size
		n, err := strconv.ParseInt(node.Value, 10, t.Bits()) // The YAML library would take 010 for 8, and 1.5 for 1.
		if isPlain(node) && err == nil {
			return n
		}
		if errors.Is(err, strconv.ErrRange) {
			c.walker.refuse(field, node, fmt.Sprintf("%.64s is out of range", node.Value))
		} else {
			c.walker.mismatch(field, node, "a whole number")
		}
	case node.ShortTag() == "!!timestamp": // Keep a date as it was typed.
		return node.Value
	default:
		var value any
		if err := node.Decode(&value); err != nil {
			c.walker.refuse(field, node, err.Error())
		}
		return value
	}
	return nil
}

// text returns a scalar as it was typed, so 0042 stays "0042". If kubectl would read the scalar as a number or a boolean, text notes the
// field for [Document.Unquoted]. In a foreign document it also keeps the node, from which [Document.Embedded] takes line numbers.
func (c *converter) text(field string, node *yaml.Node) string {
	if isPlain(node) && !isText(node) {
		c.walker.document.unquoted = append(c.walker.document.unquoted, field)
	}
	if c.foreign {
		c.walker.document.texts[field] = node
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

// list converts a YAML list for a slice of the type element.
func (c *converter) list(field string, node *yaml.Node, element reflect.Type) any {
	if c.foreign && node.Kind == yaml.MappingNode { // Take the mapping for a list of one.
		node = &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{node}}
	}
	values := []any{}
	c.walker.items(field, node, func(field string, item *yaml.Node) {
		c.walker.document.lines[field] = item.Line
		if isNull(followAlias(item)) && element.Kind() != reflect.Interface {
			c.walker.refuse(field, item, "is empty")
		}
		values = append(values, c.value(field, item, element))
	})
	return values
}

// object converts a mapping for a map or a struct.
func (c *converter) object(field string, node *yaml.Node, t reflect.Type) any {
	members, fields := map[string]any{}, jsonFields(t)
	// pairs notes the visited keys in the empty map, so that a mapping's own key overrides one that is merged in with <<.
	c.walker.pairs(field, node, map[string]bool{}, func(path string, key, value *yaml.Node) {
		c.walker.document.lines[path] = key.Line
		if t.Kind() == reflect.Map {
			members[key.Value] = c.value(path, value, t.Elem())
			return
		}
		name, known := c.fieldName(path, key, fields)
		if !known {
			return
		}
		path = join(field, name) // In a foreign document, the key may differ from the field's name in case.
		c.walker.document.lines[path] = key.Line
		if member := c.value(path, value, fields[name]); member != nil {
			members[name] = member
		}
	})
	return members
}

// fieldName returns the JSON name of the struct field that a key names. If there is no such field, it records an error, or in a foreign
// document adds the key to c.unknown.
func (c *converter) fieldName(path string, key *yaml.Node, fields map[string]reflect.Type) (name string, known bool) {
	if fields[key.Value] != nil {
		return key.Value, true
	}
	names := slices.Sorted(maps.Keys(fields))
	reason := "unknown field" + suggest.DidYouMean(key.Value, names)
	if !c.foreign {
		c.walker.refuse(path, key, reason)
		return "", false
	}
	for _, name := range names {
		if strings.EqualFold(name, key.Value) {
			return name, true
		}
	}
	c.unknown = append(c.unknown, c.walker.document.Refuse(path, reason)) // Unlike walker.refuse, this only builds the error.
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
