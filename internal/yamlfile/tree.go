package yamlfile

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth  = 64
	maxErrors = 20
)

// Tree returns a copy of the document's YAML nodes, with aliases (*name) and merge keys (<<) expanded. It is for content whose shape no Go
// type describes, such as another chart's values.
func (d *Document) Tree() (*yaml.Node, error) {
	w := walker{document: d}
	tree := w.expand("", d.root)
	return tree, errors.Join(w.errs...)
}

// Part returns one node of [Document.Tree] as a document of its own, which can then be decoded. Its errors keep the file's name and lines,
// but their field paths start at that node.
func (d *Document) Part(node *yaml.Node) *Document {
	// texts maps the paths of text fields to their nodes, for [Document.Embedded]. The empty path stands for the node itself.
	return &Document{file: d.file, root: node, texts: map[string]*yaml.Node{"": node}}
}

// IsList reports whether the top of a document is a list.
func (d *Document) IsList() bool { return followAlias(d.root).Kind == yaml.SequenceNode }

// A walker visits YAML lists and mappings, down to maxDepth, and collects up to maxErrors errors. It replaces the YAML library's own walk,
// which takes time and memory quadratic in the number of keys.
type walker struct {
	document *Document
	errs     []error
	depth    int
	stopped  bool // true once maxErrors or maxDepth has ended the walk
}

// refuse records a fault. Here and below, field is the path of the node, such as spec.devices[0].
func (w *walker) refuse(field string, node *yaml.Node, reason string) {
	if !w.stopped {
		w.errs = append(w.errs, &Error{File: w.document.file, Line: node.Line, Field: field, Reason: reason})
	}
	if len(w.errs) == maxErrors {
		w.stopped = true
	}
}

// mismatch records that a node is of the wrong kind, as in "must be a list, not a mapping".
func (w *walker) mismatch(field string, node *yaml.Node, want string) {
	got := fmt.Sprintf("%.64q", node.Value)
	switch {
	case node.Kind == yaml.MappingNode:
		got = "a mapping"
	case node.Kind == yaml.SequenceNode:
		got = "a list"
	case node.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0:
		got = "the quoted text " + got
	}
	w.refuse(field, node, "must be "+want+", not "+got)
}

// descend goes down one level, and returns the function that goes back up.
func (w *walker) descend(field string, node *yaml.Node) (ascend func()) {
	w.depth++
	if w.depth > maxDepth {
		w.refuse(field, node, fmt.Sprintf("is nested more than %d levels deep", maxDepth))
		w.stopped = true
	}
	return func() { w.depth-- }
}

// items visits the items of a list.
func (w *walker) items(field string, node *yaml.Node, visit func(field string, item *yaml.Node)) {
	if node.Kind != yaml.SequenceNode {
		w.mismatch(field, node, "a list")
		return
	}
	defer w.descend(field, node)()
	for i := 0; i < len(node.Content) && !w.stopped; i++ {
		visit(field+"["+strconv.Itoa(i)+"]", node.Content[i])
	}
}

// pairs visits the keys and values of a mapping: first its own, and then those that it merges in with <<. It skips the keys in taken, and
// adds each key that it visits, so that a mapping's own key overrides a merged key. The outermost caller passes an empty map.
func (w *walker) pairs(field string, node *yaml.Node, taken map[string]bool, visit func(field string, key, value *yaml.Node)) {
	if node.Kind != yaml.MappingNode {
		w.mismatch(field, node, "a mapping")
		return
	}
	defer w.descend(field, node)()
	var merged []*yaml.Node
	own := map[string]bool{} // the keys of this mapping that have been visited
	// A mapping's content alternates between keys and values.
	for i := 0; i+1 < len(node.Content) && !w.stopped; i += 2 {
		key, value := followAlias(node.Content[i]), followAlias(node.Content[i+1])
		path := join(field, key.Value)
		switch {
		case key.Kind != yaml.ScalarNode:
			w.mismatch(field, key, "keyed by text")
		case key.ShortTag() == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.ShortTag() == "!!merge":
			merged = append(merged, value)
		case own[key.Value]:
			w.refuse(path, key, "is given twice")
		case !taken[key.Value]:
			own[key.Value], taken[key.Value] = true, true
			visit(path, key, value)
		}
	}
	for _, base := range merged {
		w.pairs(field, followAlias(base), taken, visit)
	}
}

// expand returns a deep copy of a node, with no aliases or merge keys.
func (w *walker) expand(field string, node *yaml.Node) *yaml.Node {
	node = followAlias(node)
	copied := *node
	copied.Content = nil
	switch node.Kind {
	case yaml.MappingNode:
		w.pairs(field, node, map[string]bool{}, func(field string, key, value *yaml.Node) {
			copied.Content = append(copied.Content, new(*key), w.expand(field, value))
		})
	case yaml.SequenceNode:
		w.items(field, node, func(field string, item *yaml.Node) {
			copied.Content = append(copied.Content, w.expand(field, item))
		})
	default: // A scalar holds nothing.
	}
	return &copied
}

// join appends a key to a field path: spec and devices give spec.devices. It cuts a very long key short, and escapes control characters,
// since the path is printed in errors.
func join(field, key string) string {
	const longest = 320 // more than any label key
	quoted := strconv.Quote(key[:min(len(key), longest)])
	return strings.TrimPrefix(field+"."+quoted[1:len(quoted)-1], ".")
}
