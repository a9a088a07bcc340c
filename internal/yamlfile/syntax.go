package yamlfile

import (
	"bytes"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
)

// normalize rewrites harmless input that the YAML parser would reject.
func normalize(data []byte) []byte {
	// Byte order marks end up at the start of lines when files are concatenated.
	data = bytes.ReplaceAll(data, []byte("\n\ufeff"), []byte("\n"))
	isJSONWithEscapes := bytes.Contains(data, []byte(`\`)) && json.Valid(bytes.TrimPrefix(data, []byte("\ufeff")))
	if !isJSONWithEscapes {
		return data
	}
	// This matches a surrogate pair such as \ud83d\ude00, or else a backslash and the character after it. It must match every escape, so
	// that the second backslash of \\/ is not taken for the start of \/.
	escapes := regexp.MustCompile(`(?i)\\(ud[89ab]..\\ud[c-f]..|.)`)
	return escapes.ReplaceAllFunc(data, unescapeForYAML)
}

// unescapeForYAML resolves the two escapes of JSON that the YAML parser rejects: a slash, and a surrogate pair.
func unescapeForYAML(escape []byte) []byte {
	isSlash, isPair := escape[1] == '/', len(escape) > 2
	if !isSlash && !isPair {
		return escape
	}
	var text string
	if err := json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text); err != nil {
		return escape
	}
	return []byte(text)
}

// syntaxError turns the parser's "yaml: line 3: ..." into an [Error].
func syntaxError(file string, err error) error {
	reason, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if _, scanErr := fmt.Sscanf(reason, "line %d:", &line); scanErr == nil {
		_, reason, _ = strings.Cut(reason, ": ")
	}
	return &Error{File: file, Line: line, Reason: "is not valid YAML: " + reason}
}
