package yamlfile

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the size of the largest file that is read.
const MaxSize = 4 << 20

// Limits on the number of values. A value is a key, a scalar, a list or a mapping, and the parser takes some 200 bytes of memory for each,
// however short it is.
const (
	// FewValues suit a program that runs under a memory limit.
	FewValues = 50_000
	// ManyValues suit the CLI, which reads what kubectl has saved.
	ManyValues = 500_000
)

// Budget keeps YAML files from using too much memory, as a small file can whose aliases expand to a large one. It limits the total size of
// several files, with their aliases expanded, to a number of values and [MaxSize] bytes. A file that is refused uses none of the budget.
type Budget struct {
	maxValues int
	used      size
}

type size struct{ values, bytes int }

// NewBudget returns a Budget that allows the given number of values.
func NewBudget(values int) *Budget { return &Budget{maxValues: values} }

// check says why there is no room for a file, or returns nil.
func (b *Budget) check(name string, file size) error {
	var reason string
	switch {
	case b.used.values+file.values > b.maxValues:
		reason = fmt.Sprintf("expands to more than the limit of %d values", b.maxValues)
	case b.used.bytes+file.bytes > MaxSize:
		reason = fmt.Sprintf("expands to more than the limit of %d MiB", MaxSize>>20)
	default:
		return nil
	}
	if b.used != (size{}) {
		reason = "with the files before it, " + reason
	}
	return &Error{File: name, Reason: reason}
}

// estimate guesses a file's size without parsing it, because the parser has no limit of its own. It counts the punctuation marks that can
// begin a value or a comment, in or out of quotes. The parser makes at most two values for each mark.
func estimate(data []byte) size {
	s := size{bytes: len(data)}
	for i, c := range data {
		var next byte
		if i+1 < len(data) {
			next = data[i+1]
		}
		switch c {
		case ',', ':', '?', '[', '{':
			s.values++
		case '-':
			if next <= ' ' || next > '~' { // A dash begins a list item unless a visible ASCII character follows.
				s.values++
			}
		case '#':
			if next != '#' { // A run such as ##### counts once.
				s.values++
			}
		}
	}
	return s
}

// add adds the size of a tree, with its aliases expanded, to s. Aliases can form a cycle, so it stops as soon as s has more than
// maxValues values or [MaxSize] bytes.
func (s *size) add(root *yaml.Node, maxValues int) {
	s.values++ // This counts the root. Every other value is counted with its parent.
	stack := []*yaml.Node{root}
	for len(stack) > 0 && s.values <= maxValues && s.bytes <= MaxSize {
		top := len(stack) - 1
		node := followAlias(stack[top])
		stack = append(stack[:top], node.Content...)
		s.values += len(node.Content)
		s.bytes += len(node.Value)
	}
}
