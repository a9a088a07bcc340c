package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"

	"go.yaml.in/yaml/v3"
)

// Error is a fault at one place in a file.
type Error struct {
	File   string
	Line   int    // 0 if the file as a whole is at fault
	Field  string // such as spec.devices[0].path; may be empty
	Reason string
}

func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place += ":" + strconv.Itoa(e.Line)
	}
	if e.Field != "" {
		place += ": " + e.Field
	}
	return strings.TrimPrefix(place+": "+e.Reason, ": ")
}

// Document is one object in a file: a YAML document, or an item of a Kubernetes List.
type Document struct {
	file string
	root *yaml.Node

	// [Document.Decode] fills in the fields below. A field is named by its path, as in [Error].

	// lines maps each field to its line in the file.
	lines map[string]int
	// unquoted lists the text fields that kubectl and Helm would read as numbers or booleans.
	unquoted []string
	// texts maps each text field to its node. Only [Document.Embedded] needs it.
	texts map[string]*yaml.Node
}

// Parse splits data into its documents. It leaves out empty documents, and returns each item of a Kubernetes List as a document. The data
// may contain up to [ManyValues] keys, scalars, lists and mappings. name is the file's name in errors.
func Parse(name string, data []byte) ([]*Document, error) {
	return NewBudget(ManyValues).parse(name, data)
}

// parse is [Parse] within a Budget, which limits the total size of several files. It checks the budget twice: with an estimate before
// parsing, and then with the real size as each document's aliases are expanded. It charges the budget only if the whole file is accepted.
func (b *Budget) parse(name string, data []byte) ([]*Document, error) {
	if len(data) > MaxSize {
		return nil, &Error{File: name, Reason: "is larger than the limit of 4 MiB"}
	}
	if err := b.check(name, estimate(data)); err != nil {
		return nil, err
	}
	var documents []*Document
	var expanded size
	decoder := yaml.NewDecoder(bytes.NewReader(normalize(data)))
	for {
		var node yaml.Node
		err := decoder.Decode(&node)
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, syntaxError(name, err)
		}
		// node is the document, and its only child is the top value. add stops counting at the limit, since aliases can form a cycle.
		expanded.add(node.Content[0], b.maxValues)
		if err := b.check(name, expanded); err != nil {
			return nil, err
		}
		for _, root := range items(node.Content[0]) {
			if !isNull(root) {
				documents = append(documents, &Document{file: name, root: root})
			}
		}
	}
	b.used.values += expanded.values
	b.used.bytes += max(expanded.bytes, len(data))
	return documents, nil
}

// items returns the objects of a Kubernetes List, or else the one object that a document is.
func items(root *yaml.Node) []*yaml.Node {
	kind, list := child(root, "kind"), child(root, "items")
	isListKind := kind != nil && strings.HasSuffix(kind.Value, "List")
	if isListKind && list != nil && list.Kind == yaml.SequenceNode {
		return list.Content
	}
	return []*yaml.Node{root}
}

// ErrEmpty is wrapped by [ReadFile] for a file of no bytes, which usually means that the file is being written.
var ErrEmpty = errors.New("is empty")

// ReadFile is [Parse] for the regular file at path, which may contain up to [FewValues] values.
func ReadFile(path string) ([]*Document, error) { return NewBudget(FewValues).ReadFile(path) }

// ReadFile is [Parse] for the regular file at path, within what is left of the budget.
func (b *Budget) ReadFile(path string) ([]*Document, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // Opening a FIFO must not block.
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, &fs.PathError{Op: "read", Path: path, Err: errors.New("not a regular file")}
	case info.Size() == 0:
		return nil, fmt.Errorf("%s: %w", path, ErrEmpty)
	}
	return b.read(path, file)
}

// Read is [Parse] for a stream.
func Read(name string, r io.Reader) ([]*Document, error) { return NewBudget(ManyValues).read(name, r) }

func (b *Budget) read(name string, r io.Reader) ([]*Document, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	return b.parse(name, data)
}

// child returns the value of a key in a mapping. It returns nil if there is no such key, or if node is not a mapping.
func child(node *yaml.Node, key string) *yaml.Node {
	node = followAlias(node)
	if node.Kind != yaml.MappingNode {
		return nil
	}
	for i := 0; i+1 < len(node.Content); i += 2 {
		if node.Content[i].Value == key {
			return followAlias(node.Content[i+1])
		}
	}
	return nil
}

func followAlias(node *yaml.Node) *yaml.Node {
	if node.Kind == yaml.AliasNode {
		return node.Alias
	}
	return node
}

func isNull(node *yaml.Node) bool {
	return node.Kind == yaml.ScalarNode && node.ShortTag() == "!!null"
}

// Text returns the scalar under a path of keys, such as "metadata", "name", or "" if there is none. It also works on a document that Decode
// refuses.
func (d *Document) Text(keys ...string) string {
	node := d.root
	for _, key := range keys {
		node = child(node, key)
		if node == nil || isNull(node) {
			return ""
		}
	}
	return node.Value
}

// File returns the name that the document's file has in errors.
func (d *Document) File() string { return d.file }

// Has reports whether a decoded document has a field, such as spec.shares.
func (d *Document) Has(field string) bool { return d.lines[field] > 0 }

// Unquoted returns the text fields of a decoded document that kubectl and Helm
// would read as numbers or booleans.
func (d *Document) Unquoted() []string { return d.unquoted }

// Faults splits an error from [Document.Decode], or any other joined error, into its parts. A part of another type becomes an [Error] with
// only a Reason.
func Faults(err error) (faults []*Error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, err := range joined.Unwrap() {
			faults = append(faults, Faults(err)...)
		}
	} else if fault, ok := errors.AsType[*Error](err); ok {
		faults = append(faults, fault)
	} else if err != nil {
		faults = append(faults, &Error{Reason: err.Error()})
	}
	return faults
}

// Refuse returns an error at a field of a decoded document. For a field that
// the file leaves out, the error gives the line of the nearest enclosing field.
func (d *Document) Refuse(field, reason string) *Error {
	return &Error{File: d.file, Line: d.lineOf(field), Field: field, Reason: reason}
}

// lineOf returns the line of a field. For a missing field such as spec.devices[0].usb, it tries spec.devices[0], then spec.devices, and so
// on.
func (d *Document) lineOf(field string) int {
	for field != "" {
		if line, found := d.lines[field]; found {
			return line
		}
		lastPart := strings.LastIndexAny(field, ".[")
		if lastPart < 0 {
			break
		}
		field = field[:lastPart]
	}
	return d.root.Line
}
