package rule

import (
	"regexp"
	"strings"
)

// When a rule cannot be evaluated, the keys that it could set must stay on the Nodes. This file guesses those keys from the text of a
// template. For "vendor-{{.vendor}}=true", they are the keys that match ^(?:vendor-.*)$.

// hole takes the place of each {{action}} in a template's text.
const hole = "\x00"

var (
	// templateAction matches one {{action}}, with the white space that the trim markers "{{- " and " -}}" remove.
	templateAction = regexp.MustCompile(`(?s)(?:\s*\{\{- |\{\{).*?(?: -\}\}\s*|\}\})`)
	// quotedEquals matches a string literal that contains "=".
	quotedEquals = regexp.MustCompile("\"[^\"]*=[^\"]*\"|`[^`]*=[^`]*`")
	// everyKey matches anything, as an empty pattern does.
	everyKey = regexp.MustCompile("")
)

// keyPattern returns a pattern of the keys that the template could yield, or nil if t is nil. A key is the text before a line's "=", and
// an action within the key matches anything. The pattern may match too many keys. keyPattern also works on a template that does not parse.
func (t *lineTemplate) keyPattern() *regexp.Regexp {
	if t == nil {
		return nil
	}
	// The template is opaque, and could yield any key, if an action may print an "=" itself. It is opaque too if a match has a second "{{",
	// which shows that the first was not closed.
	opaque := false
	text := templateAction.ReplaceAllStringFunc(t.text, func(action string) string {
		opaque = opaque || quotedEquals.MatchString(action) || strings.Count(action, "{{") > 1
		return hole
	})
	var keys []string
	for line := range strings.Lines(text) {
		if key, ok := keyOfLine(line); ok {
			keys = append(keys, strings.ReplaceAll(regexp.QuoteMeta(key), hole, ".*"))
		}
	}
	pattern, err := regexp.Compile("^(?:" + strings.Join(keys, "|") + ")$")
	if err != nil || opaque || len(keys) == 0 {
		return everyKey
	}
	return pattern
}

// keyOfLine returns the key of a line in which holes have replaced the actions. It returns false if the line has nothing but holes and
// white space. Where the end of the key is unknown, the result ends in a hole.
func keyOfLine(line string) (string, bool) {
	key, _, hasEquals := strings.Cut(strings.TrimSpace(line), "=")
	key, _, unclosed := strings.Cut(key, "{{")
	switch {
	case unclosed:
		return key + hole, true
	case hasEquals:
		return key, true
	case strings.Trim(key, hole+" \t") == "":
		return "", false
	default:
		return key + hole, true // The line has text but no "=", which may be the very mistake in the template.
	}
}
