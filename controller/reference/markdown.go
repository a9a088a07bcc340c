package main

import (
	"regexp"
	"strings"
)

var (
	marker     = regexp.MustCompile(`(?m)^\+.*\n?`)
	pageName   = regexp.MustCompile(`docs/((?:reference/)?([a-z-]+\.md)(?:#[a-z-]+)?)`)
	notInLinks = regexp.MustCompile(`[^\w -]`)
	escaper    = strings.NewReplacer("*", `\*`, "<", `\<`)
)

// markdown converts a comment, whose paragraphs, lists and code in backquotes are Markdown already.
// The name of a page of the manual becomes a link.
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
	words := notInLinks.ReplaceAllString(strings.ToLower(heading), "")
	return "[" + text + "](#" + strings.ReplaceAll(words, " ", "-") + ")"
}
