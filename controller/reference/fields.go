package main

import (
	"encoding/json"
	"fmt"
	"reflect"
	"regexp"
	"strings"
)

const module = "github.com/nodefit/nodefit/"

// bound matches a kubebuilder marker that limits a field.
var bound = regexp.MustCompile(`(?m)^\+kubebuilder:validation:(Minimum|Maximum|MaxItems|MaxLength|MaxProperties)=(\d+)`)

// boundWords maps a marker's name to the reference's text for that limit.
var boundWords = map[string]string{
	"Minimum": "from %s", "Maximum": "up to %s", "MaxItems": "up to %s items", "MaxLength": "up to %s characters", "MaxProperties": "up to %s keys",
}

// A table lists the fields of the struct at a path such as spec.devices[]. Each field of value that is not zero is shown as the default.
type table struct {
	path  string
	value reflect.Value
}

// fieldPage is a page that is being written.
type fieldPage struct {
	*source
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
	if t.path != "" {
		subject = quoted(t.path)
		p.text.WriteString("\n## " + t.path + "\n\n")
	}
	introduction := strings.Replace(p.comments[nameOf(structure)], structure.Name(), subject, 1)
	p.text.WriteString(markdown(introduction) + "\n\n")
	p.text.WriteString(header("Field", "Meaning", "Type"))
	for _, next := range p.writeRows(t) {
		p.write(next)
	}
}

// writeRows writes a row for each field of a table's struct. It returns the tables that those fields need.
func (p *fieldPage) writeRows(t table) (below []table) {
	structure := t.value.Type()
	for _, field := range reflect.VisibleFields(structure) {
		key, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		owner := structure
		if len(field.Index) > 1 { // The field belongs to an embedded struct.
			owner = structure.Field(field.Index[0]).Type
		}
		if key == "" || field.Anonymous || !isOurs(owner) {
			continue
		}
		value := t.value.FieldByIndex(field.Index)
		comment := p.comments[nameOf(owner)+"."+field.Name]
		typeText, tables := p.describe(strings.TrimPrefix(t.path+"."+key, "."), value)
		below = append(below, tables...)
		for _, match := range bound.FindAllStringSubmatch(comment, -1) {
			typeText += ", " + fmt.Sprintf(boundWords[match[1]], match[2])
		}
		withoutName := strings.TrimLeft(strings.TrimPrefix(comment, field.Name), ",")
		p.text.WriteString(row(quoted(key), p.meaning(withoutName, value), typeText))
	}
	return below
}

// describe names the type of the value at a path, and returns the table that it needs, if any.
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
	lines := append([]string{markdown(comment)}, p.choices[nameOf(t)]...)
	text := strings.Join(lines, "<br>")
	if value.IsZero() || hasTable(value.Type()) {
		return text
	}
	if duration, ok := reflect.TypeAssert[fmt.Stringer](value); ok {
		return text + "<br>The default is " + quoted(duration.String()) + "."
	}
	data, _ := json.Marshal(value.Interface()) // A default is plain data.
	return text + "<br>The default is " + quotedJSON(data) + "."
}

// hasTable reports whether a type is a struct of this module that is written as its fields.
func hasTable(t reflect.Type) bool {
	decodesItself := reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())
	return t.Kind() == reflect.Struct && isOurs(t) && t.NumField() > 0 && !decodesItself
}

func isOurs(t reflect.Type) bool { return strings.HasPrefix(t.PkgPath(), module) }

func nameOf(t reflect.Type) string { return strings.TrimPrefix(t.PkgPath(), module) + "." + t.Name() }
