// Package jsonyaml converts JSON to the same YAML as sigs.k8s.io/yaml, in a fraction of its time. It lays out lists and
// objects itself, and asks that library only about values that may need quotes or more than one line.
package jsonyaml

import (
	"bytes"
	"errors"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"
)

// errUnusual makes Convert hand the whole document to sigs.k8s.io/yaml, which the comments below call the library.
var errUnusual = errors.New("only the library knows how to write this document")

// Converter converts documents, and remembers the library's answers from one to the next. The zero Converter is ready for use.
type Converter struct {
	in  *jsontext.Decoder
	out []byte
	// path leads to the value that is read next. It holds the key for each object on the way, and "" for each list.
	// For the 1 in {"a": [{"b": 1}]}, the path is "a", "", "b".
	path []string
	// answers caches the library's YAML for small JSON documents.
	answers map[string][]byte
}

// Convert returns the YAML for a JSON document. The result is valid until the next call.
func (c *Converter) Convert(document []byte) ([]byte, error) {
	c.in = jsontext.NewDecoder(bytes.NewBuffer(document))
	c.out = c.out[:0]
	c.path = nil
	if err := c.value(0); err != nil {
		return yaml.JSONToYAML(document) // The library writes an unusual document, or reports a bad one.
	}
	return c.out, nil
}

// value writes the next value, and ends its last line. The lines of a list or an object are indented as given.
func (c *Converter) value(indent int) error {
	switch c.in.PeekKind() {
	case '{':
		return c.object(indent)
	case '[':
		return c.list(indent)
	default:
		return c.scalar()
	}
}

func (c *Converter) list(indent int) error {
	if c.followsKey() {
		indent -= 2 // The library does not indent a list under its key.
	}
	if isEmpty, err := c.open("[]"); isEmpty || err != nil {
		return err
	}
	for c.in.PeekKind() != ']' {
		c.startLine(indent)
		c.out = append(c.out, '-')
		if err := c.child("", indent); err != nil {
			return err
		}
	}
	_, err := c.in.ReadToken() // the closing bracket
	return err
}

// field locates the written lines of one key and its value, as offsets from the start of the object.
type field struct {
	key        string
	start, end int
}

func (c *Converter) object(indent int) error {
	if isEmpty, err := c.open("{}"); isEmpty || err != nil {
		return err
	}
	// The library sorts keys. So write the fields in the order of the input, and rearrange their bytes afterwards.
	// Each field's first line is indented only then, because the field that sorts first may have to follow a dash.
	start := len(c.out)
	fields := make([]field, 0, 16)
	for c.in.PeekKind() != '}' {
		token, err := c.in.ReadToken()
		if err != nil {
			return err
		}
		f := field{key: token.String(), start: len(c.out) - start}
		if !isSimpleKey(f.key) { // The key may need quotes, or the library may not sort it in byte order.
			return errUnusual
		}
		c.out = append(append(c.out, f.key...), ':')
		if err := c.child(f.key, indent); err != nil {
			return err
		}
		f.end = len(c.out) - start
		fields = append(fields, f)
	}

	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.key, b.key) })
	unsorted := slices.Clone(c.out[start:])
	c.out = c.out[:start]
	for _, f := range fields {
		c.startLine(indent)
		c.out = append(c.out, unsorted[f.start:f.end]...)
	}
	_, err := c.in.ReadToken() // the closing brace
	return err
}

// child writes the value that follows a key or a dash.
func (c *Converter) child(key string, indent int) error {
	c.path = append(c.path, key)
	err := c.value(indent + 2)
	c.path = c.path[:len(c.path)-1]
	return err
}

// followsKey reports whether the next value belongs to a key, rather than being a list's item or the whole document.
func (c *Converter) followsKey() bool { return len(c.path) > 0 && c.path[len(c.path)-1] != "" }

// open reads the start of a list or an object. If it has no members, open also reads its end, and writes emptyForm: [] or {}.
func (c *Converter) open(emptyForm string) (isEmpty bool, err error) {
	if _, err := c.in.ReadToken(); err != nil {
		return false, err
	}
	if next := c.in.PeekKind(); next == ']' || next == '}' {
		c.endLine([]byte(emptyForm))
		_, err := c.in.ReadToken()
		return true, err
	}
	if c.followsKey() {
		c.out = append(c.out, '\n')
	}
	return false, nil
}

// startLine indents a new line. Directly after a dash it writes one space instead, so that the line continues as in "- name: a".
func (c *Converter) startLine(indent int) {
	if bytes.HasSuffix(c.out, []byte("-")) {
		indent = 1
	}
	for range indent {
		c.out = append(c.out, ' ')
	}
}

// endLine writes a value after its key or dash.
func (c *Converter) endLine(value []byte) {
	if len(c.path) > 0 {
		c.out = append(c.out, ' ')
	}
	c.out = append(append(c.out, value...), '\n')
}
