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
	if !bytes.Contains(data, []byte(`\`)) || !json.Valid(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		return data
	}
	// The YAML parser rejects two of JSON's escapes: a slash, and a surrogate pair.
	return regexp.MustCompile(`(?i)\\(ud[89ab]..\\ud[c-f]..|.)`).ReplaceAllFunc(data, func(escape []byte) []byte {
		var text string
		if (escape[1] != '/' && len(escape) <= 2) || json.Unmarshal(fmt.Appendf(nil, `"%s"`, escape), &text) != nil {
			return escape
		}
		return []byte(text)
	})
}

func syntaxError(file string, err error) error {
	reason, line := strings.TrimPrefix(err.Error(), "yaml: "), 0
	if _, scanErr := fmt.Sscanf(reason, "line %d:", &line); scanErr == nil {
		_, reason, _ = strings.Cut(reason, ": ")
	}
	return &Error{File: file, Line: line, Reason: "is not valid YAML: " + reason}
}
