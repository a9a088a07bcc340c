package helm

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// This file does what helm --set does with a parameter, such as a.b[0].c=1.

// The limits on a parameter's name.
const (
	maxSteps = 64
	maxIndex = 255
)

var (
	// firstStep matches the start of a parameter's name: a list index, or a key, which may contain backslash escapes.
	firstStep = regexp.MustCompile(`^(?:\[(\d+)\]|\.?((?:[^.\[\\]|\\.)+))`)
	// listItem matches a value up to the next comma that is not escaped.
	listItem = regexp.MustCompile(`(?s)(?:[^,\\]|\\.)+`)
	escaped  = regexp.MustCompile(`\\(.)`)
	// typed matches the values that Helm reads as a boolean, null or an integer. All others are strings.
	typed = regexp.MustCompile(`^(true|false|null|0|-?[1-9]\d*)$`)
)

// A step is one part of a parameter's name: a key of a mapping or, if key is empty, an index in a list.
type step struct {
	key   string
	index int
}

// parseName splits a parameter's name into steps: a.b[0] gives the key a, the key b and the index 0.
func parseName(name string) (steps []step, err error) {
	rest := name
	for {
		match := firstStep.FindStringSubmatch(rest)
		if match == nil || len(steps) == maxSteps {
			return nil, fmt.Errorf("%.80q is not a name such as a.b[0].c, of at most %d parts", name, maxSteps)
		}
		whole, digits, key := match[0], match[1], match[2]
		next := step{key: unescape(key)}
		if key == "" {
			next.index, err = strconv.Atoi(digits)
			if err != nil || next.index > maxIndex {
				return nil, fmt.Errorf("%.80q has an index above the limit of %d", name, maxIndex)
			}
		}
		steps = append(steps, next)
		rest = rest[len(whole):]
		if rest == "" {
			return steps, nil
		}
	}
}

func unescape(text string) string { return escaped.ReplaceAllString(text, "$1") }

// setAt stores value at the end of steps, and returns the updated node. A node on the way that is of the wrong kind is replaced.
func setAt(node *yaml.Node, steps []step, value *yaml.Node) *yaml.Node {
	if len(steps) == 0 {
		return value
	}
	var position int
	if next := steps[0]; next.key != "" {
		node, position = withMember(node, next.key, value.Line)
	} else {
		node = withItem(node, next.index, value.Line)
		position = next.index
	}
	node.Content[position] = setAt(node.Content[position], steps[1:], value)
	return node
}

// withMember adds key to a mapping if it is missing. It returns the mapping, and the position of the key's value in Content.
func withMember(mapping *yaml.Node, key string, line int) (_ *yaml.Node, position int) {
	if !isMapping(mapping) {
		mapping = &yaml.Node{Kind: yaml.MappingNode, Line: line}
	}
	for i := 0; i < len(mapping.Content); i += 2 { // Content has each key followed by its value.
		if mapping.Content[i].Value == key {
			return mapping, i + 1
		}
	}
	mapping.Content = append(mapping.Content, quoted(key, line), unquoted("null", line))
	return mapping, len(mapping.Content) - 1
}

// withItem pads a list with nulls until index is in range.
func withItem(list *yaml.Node, index, line int) *yaml.Node {
	if list == nil || list.Kind != yaml.SequenceNode {
		list = &yaml.Node{Kind: yaml.SequenceNode, Line: line}
	}
	for len(list.Content) <= index {
		list.Content = append(list.Content, unquoted("null", line))
	}
	return list
}

// parameter converts a parameter's value to a YAML node. {a,b} is a list. With forceString, numbers and booleans stay strings,
// as with helm --set-string. line is the line number that the node gets.
func parameter(text string, forceString bool, line int) *yaml.Node {
	if !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, "}") {
		return scalar(strings.ReplaceAll(text, `\,`, ","), forceString, line)
	}
	list := &yaml.Node{Kind: yaml.SequenceNode, Line: line}
	for _, item := range listItem.FindAllString(text[1:len(text)-1], -1) {
		list.Content = append(list.Content, scalar(unescape(item), forceString, line))
	}
	return list
}

func scalar(text string, forceString bool, line int) *yaml.Node {
	if !forceString && typed.MatchString(text) {
		return unquoted(text, line)
	}
	return quoted(text, line)
}

func quoted(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: text, Line: line}
}

func unquoted(text string, line int) *yaml.Node {
	return &yaml.Node{Kind: yaml.ScalarNode, Value: text, Line: line}
}
