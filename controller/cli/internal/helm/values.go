package helm

import (
	"iter"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Every chart lays out its values differently, so they are kept as a tree of YAML nodes, which also carry line numbers for messages.
// A mapping's Content holds its keys and values in turn: key, value, key, value.

// treeOf returns a document's nodes. Helm also reads spellings such as False, yes and off as booleans, so treeOf rewrites
// each of them to true or false.
func treeOf(document *yamlfile.Document) (*yaml.Node, error) {
	tree, err := document.Tree()
	respellBooleans(tree)
	return tree, err
}

func respellBooleans(node *yaml.Node) {
	isUnquoted := node.Kind == yaml.ScalarNode && node.Style == 0
	var value bool
	if isUnquoted && !isNull(node) && node.Decode(&value) == nil {
		node.Value, node.Tag = strconv.FormatBool(value), "!!bool"
	}
	for _, member := range Members(node) {
		respellBooleans(member)
	}
	for _, item := range Items(node) {
		respellBooleans(item)
	}
}

func isNull(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

// Member returns the node under a path of keys, or nil if there is none or it is null.
func Member(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		var found *yaml.Node
		for name, value := range Members(node) {
			if name == key {
				found = value
			}
		}
		node = found
	}
	return node
}

// Members yields the members of a mapping that are not null, and nothing for any other node.
func Members(node *yaml.Node) iter.Seq2[string, *yaml.Node] {
	return func(yield func(string, *yaml.Node) bool) {
		if !isMapping(node) {
			return
		}
		for i := 0; i < len(node.Content); i += 2 {
			key, value := node.Content[i], node.Content[i+1]
			if isNull(value) {
				continue
			}
			if !yield(key.Value, value) {
				return
			}
		}
	}
}

// Items returns the items of a list, and nil for any other node.
func Items(node *yaml.Node) []*yaml.Node {
	if node == nil || node.Kind != yaml.SequenceNode {
		return nil
	}
	return node.Content
}

// Text returns the scalar under a path of keys, or "".
func Text(node *yaml.Node, keys ...string) string {
	if found := Member(node, keys...); found != nil {
		return found.Value
	}
	return ""
}

func isMapping(node *yaml.Node) bool { return node != nil && node.Kind == yaml.MappingNode }

// merge lays one set of values over another, as Helm does: mappings are merged, and anything else is replaced. It may change base.
func merge(base, over *yaml.Node) *yaml.Node {
	if over == nil {
		return base
	}
	if !isMapping(base) || !isMapping(over) {
		return over
	}
	positions := map[string]int{} // the index in base.Content of each key's value
	for i := 0; i < len(base.Content); i += 2 {
		positions[base.Content[i].Value] = i + 1
	}
	for pair := range slices.Chunk(over.Content, 2) {
		key, value := pair[0], pair[1]
		if i, has := positions[key.Value]; has {
			base.Content[i] = merge(base.Content[i], value)
		} else {
			base.Content = append(base.Content, pair...)
		}
	}
	return base
}

// setLines gives every node of a tree the same line number. It is for values from another file, whose faults are reported
// at the line that refers to that file.
func setLines(node *yaml.Node, line int) {
	node.Line = line
	if node.Style == yaml.LiteralStyle {
		node.Style = yaml.DoubleQuotedStyle // Errors would otherwise count the lines inside a literal block.
	}
	for _, inner := range node.Content {
		setLines(inner, line)
	}
}
