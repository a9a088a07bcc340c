package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

// This file writes the page for an API kind or a config file: one Markdown table for each Go struct, with a row for each field. Reflection
// gives the fields' keys, types and defaults. The parsed source gives their comments.

const module = "github.com/nodefit/nodefit/"

// bound matches a kubebuilder marker that limits a field.
var bound = regexp.MustCompile(`(?m)^\+kubebuilder:validation:(Minimum|Maximum|MaxItems|MaxLength|MaxProperties)=(\d+)`)

// boundWords maps a marker's name to the reference's text for that limit.
var boundWords = map[string]string{
	"Minimum": "from %s", "Maximum": "up to %s",
	"MaxItems": "up to %s items", "MaxLength": "up to %s characters", "MaxProperties": "up to %s keys",
}

// A table lists the fields of the struct at a path such as spec.devices[]. Each field of value that is not zero is shown as the default.
type table struct {
	path  string
	value reflect.Value
}

// fieldPage is a page that is being written.
type fieldPage struct {
	source *source // It has the comments of the module's types and fields, and each type's constants.
	// shown maps a type to the path under which its table was written.
	shown map[reflect.Type]string
	text  strings.Builder
}

// fieldTables returns a table for the struct that root points to, and one for each struct below it.
func (s *source) fieldTables(root any) string {
	p := &fieldPage{source: s, shown: map[reflect.Type]string{}}
	p.write(table{"", reflect.ValueOf(root).Elem()})
	return p.text.String()
}

// write writes a table, and then the tables of the structs among its fields.
func (p *fieldPage) write(t table) {
	structure := t.value.Type()
	subject := structure.Name()
	if isRoot := t.path == ""; !isRoot {
		subject = quoted(t.path)
		p.text.WriteString("\n## " + t.path + "\n\n")
	}
	// Readers know a struct by its path, so "DevicePolicySpec says which ..." becomes "`spec` says which ...".
	introduction := strings.Replace(p.source.comments[nameOf(structure)], structure.Name(), subject, 1)
	p.text.WriteString(markdown(introduction) + "\n\n")
	p.text.WriteString(header("Field", "Meaning", "Type"))
	for _, next := range p.writeRows(t) {
		p.write(next)
	}
}

// writeRows writes a row for each field of a table's struct. It returns the tables that those fields need.
func (p *fieldPage) writeRows(t table) (nested []table) {
	structure := t.value.Type()
	for _, field := range reflect.VisibleFields(structure) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		owner := structure        // The field's comment is filed under the struct that declares the field.
		if len(field.Index) > 1 { // The field belongs to an embedded struct.
			owner = structure.Field(field.Index[0]).Type
		}
		// An embedded struct gets no row, since its fields are visited too. Those of Kubernetes' own structs are left out.
		if key == "" || field.Anonymous || !isOurs(owner) {
			continue
		}
		value := t.value.FieldByIndex(field.Index)
		comment := p.source.comments[nameOf(owner)+"."+field.Name]
		fieldPath := strings.TrimPrefix(t.path+"."+key, ".")
		typeText, tables := p.describe(fieldPath, value)
		nested = append(nested, tables...)
		// A comment starts with the field's Go name, and the row already starts with its key.
		withoutName := strings.TrimLeft(strings.TrimPrefix(comment, field.Name), ",")
		p.text.WriteString(row(quoted(key), p.meaning(withoutName, value), typeText+boundsText(comment)))
	}
	return nested
}

// boundsText returns the limits that the kubebuilder markers in a comment set, such as ", from 1, up to 100".
func boundsText(comment string) string {
	var text strings.Builder
	for _, match := range bound.FindAllStringSubmatch(comment, -1) {
		markerName, limit := match[1], match[2]
		text.WriteString(", " + fmt.Sprintf(boundWords[markerName], limit))
	}
	return text.String()
}

// describe returns the text of the column Type for the value at a path, such as "list of string". If the value is a struct that needs a
// table of its own, the text is a link, and describe also returns that table.
func (p *fieldPage) describe(path string, value reflect.Value) (string, []table) {
	t := value.Type()
	switch {
	case t.Kind() == reflect.Pointer:
		return p.describe(path, reflect.Zero(t.Elem()))
	case t.Kind() == reflect.Slice:
		item, tables := p.describe(path+"[]", reflect.Zero(t.Elem()))
		return "list of " + item, tables
	case hasTable(t):
		// Link to the type's earlier table, unless this value has defaults of its own to show.
		if earlier, found := p.shown[t]; found && value.IsZero() {
			return linkTo("object", earlier), nil
		}
		p.shown[t] = path
		return linkTo("object", path), []table{{path, value}}
	case t.Kind() == reflect.Struct || t.Name() == "Duration":
		return t.Name(), nil
	default:
		return t.Kind().String(), nil
	}
}

// meaning returns a field's comment, with the values that it may have and its default.
func (p *fieldPage) meaning(comment string, value reflect.Value) string {
	t := value.Type()
	if t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
		t = t.Elem()
	}
	allowedValues := p.source.choices[nameOf(t)] // There is a line for each constant of the type.
	lines := append([]string{markdown(comment)}, allowedValues...)
	text := strings.Join(lines, "<br>")
	if value.IsZero() || hasTable(value.Type()) { // There is no default, or the struct's own table shows the defaults.
		return text
	}
	if duration, ok := reflect.TypeAssert[fmt.Stringer](value); ok {
		return text + "<br>The default is " + quoted(duration.String()) + "."
	}
	data, _ := json.Marshal(value.Interface()) // A default is plain data.
	return text + "<br>The default is " + quotedJSON(data) + "."
}

// hasTable reports whether a type gets a table: it is a struct of this module that users write field by field. A struct that decodes
// itself, such as a duration, is written as one value.
func hasTable(t reflect.Type) bool {
	decodesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	return t.Kind() == reflect.Struct && isOurs(t) && t.NumField() > 0 && !decodesItself
}

func isOurs(t reflect.Type) bool { return strings.HasPrefix(t.PkgPath(), module) }

// nameOf returns the name under which source keeps a type's comment, such as api/policy.USB.
func nameOf(t reflect.Type) string { return strings.TrimPrefix(t.PkgPath(), module) + "." + t.Name() }
