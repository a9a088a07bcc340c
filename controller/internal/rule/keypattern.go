package rule

import (
	"regexp"
	"strings"
)

// hole takes the place of an action in a template's text.
const hole = "\x00"

var (
	// templateAction includes the space that trim markers remove.
	templateAction = regexp.MustCompile(`(?s)(?:\s*\{\{- |\{\{).*?(?: -\}\}\s*|\}\})`)
	quotedEquals   = regexp.MustCompile("\"[^\"]*=[^\"]*\"|`[^`]*=[^`]*`")
	everyKey       = regexp.MustCompile("")
)

// keyPattern estimates from the template's text which keys it could yield. A key is the text before a
// line's "=", and an action within it matches anything. The estimate may match too many keys, and also
// works on a template that does not parse.
func (t *lineTemplate) keyPattern() *regexp.Regexp {
	if t == nil {
		return nil
	}
	opaque := false // An action may write an "=" itself, or is not closed.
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

// keyOfLine returns the key of a line whose actions are holes, or false if the line has nothing but holes.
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
		return key + hole, true // The "=" may be what is missing.
	}
}
