package main

import (
	"regexp"
	"strings"
)

var (
	// marker matches a comment's line for a code generator, such as +optional.
	marker = regexp.MustCompile(`(?m)^\+.*\n?`)
	// pageName matches a page of the manual. In docs/start.md#install, group 1 is start.md#install and group 2 is start.md.
	pageName = regexp.MustCompile(`docs/((?:reference/)?([a-z-]+\.md)(?:#[a-z-]+)?)`)
	// notInAnchors matches the characters of a heading that its anchor leaves out.
	notInAnchors = regexp.MustCompile(`[^\w -]`)
	escaper      = strings.NewReplacer("*", `\*`, "<", `\<`)
)

// markdown converts a Go comment to Markdown. Paragraphs, lists and code in backquotes need no change. It drops markers, escapes * and <,
// and turns the name of a page of the manual into a link.
func markdown(comment string) string {
	parts := strings.Split(marker.ReplaceAllString(comment, ""), "`")
	for i := 0; i < len(parts); i += 2 { // Every other part is code, which stays as it is.
		parts[i] = pageName.ReplaceAllString(escaper.Replace(parts[i]), "[$2](../$1)")
	}
	return strings.TrimSpace(strings.Join(parts, "`"))
}

// header starts a table.
func header(columns ...string) string {
	return row(columns...) + strings.Repeat("|---", len(columns)) + "|\n"
}

func row(cells ...string) string {
	var line strings.Builder
	for _, cell := range cells {
		oneLine := strings.Join(strings.Fields(cell), " ")
		line.WriteString("| " + strings.ReplaceAll(oneLine, "|", `\|`) + " ")
	}
	return line.String() + "|\n"
}

func quoted(code string) string { return "`" + code + "`" }

// quotedJSON returns JSON as code, with spaces at which a long list can wrap.
func quotedJSON(data []byte) string { return quoted(strings.ReplaceAll(string(data), ",", ", ")) }

// linkTo returns a link to a heading of the same page.
func linkTo(text, heading string) string {
	words := notInAnchors.ReplaceAllString(strings.ToLower(heading), "")
	return "[" + text + "](#" + strings.ReplaceAll(words, " ", "-") + ")"
}
