package jsonyaml

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"sigs.k8s.io/yaml"
)

// "The library" is sigs.k8s.io/yaml. It is slow, so common values are written here, and only the others are passed to it.

const (
	// maxKey is below the length at which YAML gives a key a line of its own.
	maxKey = 100
	// maxDigits is the length up to which every integer fits in 64 bits.
	maxDigits = 18
)

// scalar writes a string, a number, a boolean or null.
func (c *Converter) scalar() error {
	value, err := c.in.ReadValue()
	if err != nil {
		return err
	}
	if text, ok := obviousYAML(value); ok {
		c.endLine(text)
		return nil
	}

	// The library breaks long lines by column, so it must see the value at its real depth. It then writes the enclosing keys and
	// dashes too, as in "spec:\n  note: some text\n". To measure that prefix, convert a 0 at the same path: "spec:\n  note: 0\n".
	withValue, err := c.askLibrary(string(value))
	if err != nil {
		return err
	}
	withZero, err := c.askLibrary("0")
	if err != nil {
		return err
	}
	prefixLength := len(withZero) - len("0\n")
	text := withValue[prefixLength:]
	if !bytes.HasSuffix(text, []byte("\n")) { // The value ends with a Unicode line break instead.
		return errUnusual
	}
	c.endLine(text[:len(text)-1])
	return nil
}

// askLibrary returns the library's YAML for a document that has nothing but a value, at the current path. In that path, "" stands for a
// list. For example, the value 1 at the path ["a", ""] is the document {"a":[1]}.
func (c *Converter) askLibrary(value string) ([]byte, error) {
	document := value
	for _, key := range slices.Backward(c.path) {
		if key == "" {
			document = "[" + document + "]"
		} else {
			document = `{"` + key + `":` + document + "}"
		}
	}
	if answer, known := c.answers[document]; known {
		return answer, nil
	}
	answer, err := yaml.JSONToYAML([]byte(document))
	if err != nil {
		return nil, err
	}
	if c.answers == nil {
		c.answers = map[string][]byte{}
	}
	c.answers[document] = answer
	return answer, nil
}

// obviousYAML returns the YAML for a common value: a small whole number, a plain word, a timestamp, a boolean or null.
// It returns false for a value that needs the library.
func obviousYAML(value jsontext.Value) ([]byte, bool) {
	switch value.Kind() {
	case '0': // a number
		return value, len(value) <= maxDigits && !bytes.ContainsAny(value, "-.eE")
	case '"': // a string
		content := value[1 : len(value)-1]
		if isWord(content) {
			return content, true
		}
		return value, isTimestamp(content) // A timestamp keeps its quotes.
	default: // true, false or null
		return value, true
	}
}

// isWord reports whether a string is sure to need no quotes, as with most names, paths and IDs.
func isWord(s []byte) bool {
	if len(s) == 0 || s[len(s)-1] == ':' {
		return false
	}
	for _, b := range s {
		if !isLetter(b) && !isDigit(b) && strings.IndexByte("/._:-", b) < 0 {
			return false
		}
	}
	if isDigit(s[0]) {
		return !mayBeNumberOrTime(s)
	}
	return s[0] == '/' || (isLetter(s[0]) && !isKeyword(string(s)))
}

// mayBeNumberOrTime reports whether YAML might read a word as something other than a string, as it does 0x1f, 1e3 and 2024-01-02.
func mayBeNumberOrTime(s []byte) bool {
	hasBasePrefix := len(s) > 1 && s[0] == '0' && strings.IndexByte("bBoOxX_", s[1]) >= 0
	return hasBasePrefix || len(bytes.Trim(s, "0123456789._:-eEtTzZ")) == 0
}

func isTimestamp(s []byte) bool {
	const layout = "2006-01-02T15:04:05Z"
	if len(s) != len(layout) {
		return false
	}
	_, err := time.Parse(layout, string(s))
	return err == nil
}

// isSimpleKey reports whether a key needs no quotes, and sorts in byte order. A key with digits is not simple, because the
// library sorts a9 before a10.
func isSimpleKey(key string) bool {
	for i := range len(key) {
		if !isLetter(key[i]) {
			return false
		}
	}
	return key != "" && len(key) <= maxKey && !isKeyword(key)
}

// keywords are the words that YAML 1.1 reads as a boolean or as null.
var keywords = []string{"y", "n", "yes", "no", "on", "off", "true", "false", "null"}

func isKeyword(word string) bool {
	for _, keyword := range keywords {
		if len(word) == len(keyword) && strings.EqualFold(word, keyword) {
			return true
		}
	}
	return false
}

func isLetter(b byte) bool { return 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' }
func isDigit(b byte) bool  { return '0' <= b && b <= '9' }
