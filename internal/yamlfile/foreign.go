package yamlfile

import (
	"errors"
	"strings"

	"go.yaml.in/yaml/v3"
)

// A "foreign" document is another program's config file, such as one that is being migrated to nodefit. It must be read as leniently as
// that program reads it.

// DecodeForeign is [Document.Decode] for the file of a program that is less strict.
// Keys match in any case, and a mapping may stand for a list of one. Unknown fields
// are not errors, and are returned.
func (d *Document) DecodeForeign(into any) (unknown []*Error, err error) {
	d.texts = map[string]*yaml.Node{} // Decoding fills this with the node of each text field, for Embedded.
	c := converter{walker: walker{document: d}, foreign: true}
	err = c.decode(into)
	return c.unknown, err
}

// HasKey reports whether the top of a document has a key, in any case.
func (d *Document) HasKey(key string) bool {
	root := followAlias(d.root)
	if root.Kind != yaml.MappingNode {
		return false
	}
	for i := 0; i < len(root.Content); i += 2 { // A mapping's content is key, value, key, value and so on.
		if strings.EqualFold(root.Content[i].Value, key) {
			return true
		}
	}
	return false
}

// Embedded parses YAML that is itself the text of one of the document's fields, such as a config file in a ConfigMap. Call it after
// [Document.DecodeForeign]. It works like [Parse], but errors give line numbers in the outer file.
func (d *Document) Embedded(field, text string) ([]*Document, error) {
	documents, err := Parse(d.file, []byte(text))
	if fault, ok := errors.AsType[*Error](err); ok {
		fault.Line = d.outerLine(field, fault.Line)
		fault.Field = field
	}
	for _, document := range documents {
		d.renumber(field, document.root)
	}
	return documents, err
}

// outerLine converts a line number within a field's text to a line number in the file. Only a literal block, written with |, keeps
// its lines. Any other text counts as being on the field's own line.
func (d *Document) outerLine(field string, inner int) int {
	if textNode := d.texts[field]; textNode != nil && textNode.Style == yaml.LiteralStyle {
		return textNode.Line + inner // The node's line is that of the |, and line 1 of the text follows it.
	}
	return d.lineOf(field)
}

// renumber gives a tree that was parsed from a field's text the lines of the outer file.
func (d *Document) renumber(field string, node *yaml.Node) {
	node.Line = d.outerLine(field, node.Line)
	for _, inner := range node.Content {
		d.renumber(field, inner)
	}
}
