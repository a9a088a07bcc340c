package helm

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
)

func TestAParameterIsSetAsHelmSetsIt(t *testing.T) {
	for _, c := range []struct{ values, name, value, want string }{
		{"{a: {b: 1}}", "a.c", "2", "{a: {b: 1, c: 2}}"},
		{"{a: {b: 1}}", "a.b", "010", `{a: {b: "010"}}`},
		{"{a: text}", "a[1].b", "true", "{a: [null, {b: true}]}"},
		{"{a: [x, y]}", "a[0]", "z", "{a: [z, y]}"},
		{"{a: [x]}", `a.b\.c`, `{1,x\,y}`, `{a: {b.c: [1, "x,y"]}}`},
	} {
		var document yaml.Node
		if err := yaml.Unmarshal([]byte(c.values), &document); err != nil {
			t.Fatal(err)
		}
		steps, err := parseName(c.name)
		if err != nil {
			t.Fatal(err)
		}
		var got, want any
		if err := setAt(document.Content[0], steps, parameter(c.value, false, 1)).Decode(&got); err != nil {
			t.Fatal(err)
		}
		if err := yaml.Unmarshal([]byte(c.want), &want); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s=%s over %s (-want +got):\n%s", c.name, c.value, c.values, diff)
		}
	}
}

func TestABadParameterNameIsRefused(t *testing.T) {
	for name, want := range map[string]string{
		"":                             "is not a name",
		"a[x]":                         "is not a name",
		"a[256]":                       "above the limit of 255",
		strings.Repeat("a.", 64) + "a": "at most 64 parts",
	} {
		if _, err := parseName(name); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", name, err, want)
		}
	}
}
