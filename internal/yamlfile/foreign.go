package yamlfile

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// DecodeForeign is [Document.Decode] for the file of a program that is less strict.
// Keys match in any case, and a mapping may stand for a list of one. Unknown fields
// are not errors, and are returned.
func (d *Document) DecodeForeign(into any) (unknown []*Error, err error) {
	d.texts = map[string]*yaml.Node{}
	c := converter{walker: walker{document: d}, foreign: true}
	err = c.decode(into)
	return c.unknown, err
}

// HasKey reports whether the top of a document has a key, in any case.
func (d *Document) HasKey(key string) bool {
	root := followAlias(d.root)
	for i := 0; root.Kind == yaml.MappingNode && i < len(root.Content); i += 2 {
		if strings.EqualFold(root.Content[i].Value, key) {
			return true
		}
	}
	return false
}

// Embedded is [Parse] for text that came from a field, such as a file in a ConfigMap,
// after [Document.DecodeForeign]. Lines are those of the outer file.
func (d *Document) Embedded(field, text string) ([]*Document, error) {
	outerLine := func(int) int { return d.Refuse(field, "").Line }
	if holder := d.texts[field]; holder != nil && holder.Style == yaml.LiteralStyle {
		outerLine = func(inner int) int { return holder.Line + inner }
	}
	var move func(node *yaml.Node)
	move = func(node *yaml.Node) {
		node.Line = outerLine(node.Line)
		for _, inner := range node.Content {
			move(inner)
		}
	}
	documents, err := Parse(d.file, []byte(text))
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.Line, fault.Field = outerLine(fault.Line), field
	}
	for _, document := range documents {
		move(document.root)
	}
	return documents, err
}
