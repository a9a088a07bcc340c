package yamlfile_test

import (
	"testing"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

func TestEscapesInJSON(t *testing.T) {
	for content, want := range map[string]string{
		`{"a": "\ud83d\uDE00 \u00e9\/"}`: "😀 é/",
		`{"a": "\\ud83d\\ude00"}`:        `\ud83d\ude00`,
		`a: '\ud83d\ude00'`:              `\ud83d\ude00`,
	} {
		if documents, err := yamlfile.Parse("f", []byte(content)); err != nil {
			t.Errorf("%s: %v", content, err)
		} else if got := documents[0].Text("a"); got != want {
			t.Errorf("%s: got %s, want %s", content, got, want)
		}
	}
}
