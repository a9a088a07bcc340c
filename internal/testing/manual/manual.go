// Package manual reads the manual's pages, so that tests can check what they say.
package manual

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

var (
	// yamlBlock has two groups: the indentation of the fence, and the YAML.
	yamlBlock = regexp.MustCompile("(?ms)^( *)```ya?ml[^\n]*\n(.*?)^ *```")
	codeBlock = regexp.MustCompile("(?ms)^ *```.*?^ *```")
)

// Text is the Markdown of a page, or of part of one.
type Text string

// Read returns the page in a file.
func Read(tb testing.TB, path string) Text {
	tb.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		tb.Fatal(err)
	}
	return Text(content)
}

// Section is the text below a second-level heading.
type Section struct {
	Title string
	Text
}

// Sections returns the sections in order, without the text before the first.
func (t Text) Sections() (sections []Section) {
	for _, part := range strings.Split(string(t), "\n## ")[1:] {
		title, text, _ := strings.Cut(part, "\n")
		sections = append(sections, Section{title, Text(text)})
	}
	return sections
}

// Example is a block of YAML.
type Example struct {
	// Line is where it starts in its text, counting from 1.
	Line int
	YAML string
}

// IsForeign reports whether the example is marked as another project's, as by "# for Flux".
func (e Example) IsForeign() bool { return strings.HasPrefix(e.YAML, "# for ") }

// Examples returns the blocks of YAML in order, without the indentation of a list that they are in.
func (t Text) Examples() (examples []Example) {
	text := string(t)
	for _, at := range yamlBlock.FindAllStringSubmatchIndex(text, -1) {
		// at has the start and end of the whole match, and then of each group.
		indent, block := text[at[2]:at[3]], text[at[4]:at[5]]
		line := strings.Count(text[:at[0]], "\n") + 1
		examples = append(examples, Example{Line: line, YAML: unindent(block, indent)})
	}
	return examples
}

func unindent(block, indent string) string {
	var out strings.Builder
	for line := range strings.Lines(block) {
		out.WriteString(strings.TrimPrefix(line, indent))
	}
	return out.String()
}

// Prose returns the text without its blocks of code.
func (t Text) Prose() string { return codeBlock.ReplaceAllString(string(t), "") }
