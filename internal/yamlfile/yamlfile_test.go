package yamlfile_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/google/go-cmp/cmp"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

type common struct {
	Kind string `json:"kind"`
}

type thing struct {
	common `json:",inline"`
	IDs    []string          `json:"ids"`
	Count  *int32            `json:"count"`
	On     bool              `json:"on"`
	Env    map[string]string `json:"env"`
	When   time.Time         `json:"when"`
	Parts  []thing           `json:"parts"`
	Status yamlfile.Ignored  `json:"status"`
}

func read(content string) ([]thing, error) {
	documents, err := yamlfile.Parse("f.yaml", []byte(content))
	things := make([]thing, len(documents))
	for i, document := range documents {
		err = errors.Join(err, document.Decode(&things[i]))
	}
	return things, err
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "kind: Thing\nids: [\"2838\", \"0042\", \"0x1A86\", \"1e10\"]\ncount: 3\n\"on\": true\n"
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	want := []thing{{common: common{"Thing"}, IDs: []string{"2838", "0042", "0x1A86", "1e10"}, Count: new(int32(3)), On: true}}
	for name, content := range map[string]string{
		"clean":           clean,
		"unquoted":        strings.ReplaceAll(clean, `"`, ""),
		"CRLF and BOM":    "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"concatenated":    "---\n\ufeff" + clean,
		"UTF-16":          string(wide),
		"empty documents": "# note\n---\n---\n# nothing\n---\n" + clean + "---\n",
		"yes and nulls":   strings.Replace(clean, "true", "yes", 1) + "env:\nparts: ~\nstatus: {any: [thing]}\n",
		"JSON with tabs":  "{\n\t\"kind\": \"Thing\",\n\t\"ids\": [\"2838\", \"0042\", \"0x1A86\", \"1e10\"],\n\t\"count\": 3, \"on\": true\n}",
		"a List":          "kind: List\nitems:\n- " + strings.ReplaceAll(clean, "\n", "\n  "),
		"merged":          "status: &base {count: 9, on: true}\n<<: *base\nkind: Thing\nids: [2838, 0042, 0x1A86, 1e10]\ncount: 3",
	} {
		got, err := read(content)
		if diff := cmp.Diff(want, got, cmp.AllowUnexported(thing{})); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestRefusalsNameThePlaceAndTheCause(t *testing.T) {
	bomb := "status:\n- &a0 {ids: [x]}\n"
	for i := range 12 {
		bomb += fmt.Sprintf("- &a%d {parts: [%s]}\n", i+1, strings.Repeat(fmt.Sprintf("*a%d,", i), 9))
	}
	for content, want := range map[string]string{
		"kind: a\nparts:\n- cuont: 1": `f.yaml:3: parts[0].cuont: unknown field; did you mean "count"?`,
		"\"\\e[2J\": 1":               `f.yaml:1: \x1b[2J: unknown field`,
		"count: '3'":                  `f.yaml:1: count: must be a whole number, not the quoted text "3"`,
		"count: 1.5":                  `count: must be a whole number, not "1.5"`,
		"count: 99999999999":          "count: 99999999999 is out of range",
		"on: maybe":                   `on: must be true or false, not "maybe"`,
		"ids: a":                      `ids: must be a list, not "a"`,
		"ids:\n- a\n-\n":              "f.yaml:3: ids[1]: is empty",
		"env: {a: [b]}":               "env.a: must be text, not a list",
		"when: soon":                  "f.yaml:1: when: parsing time",
		"kind: a\n\nkind: b":          "f.yaml:3: kind: is given twice",
		"- a":                         "f.yaml:1: must be a mapping, not a list",
		"kind: a\n\tids: []":          "f.yaml:2: is not valid YAML",
		"```yaml\nkind: a\n```\n":     "f.yaml: is not valid YAML",
		"&a {parts: [*a]}":            "expands to more than",
		"when: {a: 1, a: 2}":          "f.yaml:1: when.a: is given twice",
		strings.Repeat("{parts: [", 33) + strings.Repeat("]}", 33): "is nested more than 64 levels deep",
		"ids: [&a " + strings.Repeat("x", 1<<20) + ", *a, *a, *a]": "f.yaml: expands to more than the limit of 4 MiB",
		"&a {<<: *a}":                           "expands to more than",
		bomb + "parts: [*a12]":                  "expands to more than",
		strings.Repeat("#", yamlfile.MaxSize+1): "f.yaml: is larger than the limit of 4 MiB",
	} {
		if _, err := read(content); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q gives %.200v, want %q", content, err, want)
		}
	}
}

func TestFilesShareABudgetThatARefusedOneDoesNotUse(t *testing.T) {
	budget, path := yamlfile.NewBudget(10), filepath.Join(t.TempDir(), "f.yaml")
	for _, c := range []struct{ content, want string }{
		{"[&a [1, 2, 3], *a, *a]", path + ": expands to more than the limit of 10 values"},
		{"[1, 2, 3, 4, 5]", "<nil>"},
		{"[1, 2, 3, 4]", path + ": with the files before it, expands to more than the limit of 10 values"},
		{"[1, 2, 3]", "<nil>"},
	} {
		if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := budget.ReadFile(path); fmt.Sprint(err) != c.want {
			t.Errorf("%s gives %v, want %s", c.content, err, c.want)
		}
	}
}

func TestRefuseFindsTheNearestLine(t *testing.T) {
	documents, err := yamlfile.Parse("f.yaml", []byte("\nkind: a\nparts:\n- {}\n- kind: b\n  on: no"))
	if err != nil {
		t.Fatal(err)
	}
	if err := documents[0].Decode(new(thing)); err != nil {
		t.Fatal(err)
	}
	for field, line := range map[string]int{"parts[1].on": 6, "parts[0].ids[2]": 4, "count": 2} {
		if got := documents[0].Refuse(field, "no").Line; got != line {
			t.Errorf("%s is on line %d, want %d", field, got, line)
		}
	}
}

func TestAFIFOIsRefusedRatherThanWaitedFor(t *testing.T) {
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := syscall.Mkfifo(path, 0o600); err != nil {
		t.Fatal(err)
	}
	if _, err := yamlfile.ReadFile(path); err == nil || !strings.Contains(err.Error(), "not a regular file") {
		t.Errorf("got %v", err)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add("kind: List\nitems: [&a {ids: [1], count: 2, env: {a: b}, when: 2026-01-01T00:00:00Z}, {<<: [*a], parts: [*a]}]")
	f.Fuzz(func(t *testing.T, content string) {
		if _, err := read(content); err != nil && !strings.HasPrefix(err.Error(), "f.yaml") {
			t.Errorf("the error does not name the file: %v", err)
		}
	})
}
