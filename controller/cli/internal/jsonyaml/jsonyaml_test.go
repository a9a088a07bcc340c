package jsonyaml_test

import (
	"encoding/json"
	"testing"

	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/controller/cli/internal/jsonyaml"
	"github.com/nodefit/nodefit/internal/text"
)

var scalars = rapid.OneOf(
	rapid.SampledFrom([]any{
		nil, true, false, "", "y", "No", "ON", "nULL", "~", "-", "a-", "a:", "<<", ".inf", "0x1f", "0b11", "0o7", "0_x1", "1e5", "1e-5", "1_000",
		"0000:41:00.0", "8086", "10c4", "2026-01-02", "2026-01-02T03:04:05Z", "2026-01-02t03:04:05Z", "2026-13-02T03:04:05Z", "a\n\n", "a\n\u2028",
	}),
	rapid.StringMatching(`[0-9][0-9abeotxZ._:/-]{0,6}`).AsAny(),
	rapid.StringMatching(`[a-zA-Z/][a-z0-9._:/-]{0,8}`).AsAny(),
	rapid.StringMatching(`([a-z'"#:-]{0,12}[ \n]){1,20}`).AsAny(),
	rapid.StringMatching(`([a-z]{1,12} ){5,30}x`).AsAny(),
	rapid.String().AsAny(), rapid.Int64().AsAny(), rapid.Uint64().AsAny(), rapid.Float64Range(-1e30, 1e30).AsAny(),
)

func values(keys *rapid.Generator[string], depth int) *rapid.Generator[any] {
	if depth == 0 {
		return scalars
	}
	inner := values(keys, depth-1)
	return rapid.OneOf(scalars, rapid.SliceOfN(inner, 0, 4).AsAny(), rapid.MapOfN(keys, inner, 0, 4).AsAny())
}

func TestTheYAMLIsTheLibrarys(t *testing.T) {
	var converter jsonyaml.Converter
	documents := rapid.OneOf(values(rapid.StringMatching(`[a-cA-C]{1,12}`), 4), values(rapid.StringMatching(`[any0-9./ ]{0,3}`), 2))
	rapid.Check(t, func(t *rapid.T) {
		for _, document := range rapid.SliceOfN(documents, 20, 20).Draw(t, "documents") {
			data, err := json.Marshal(document)
			if err != nil {
				t.Fatal(err)
			}
			data = text.PrintableJSON(data)
			want, wantErr := yaml.JSONToYAML(data)
			if got, err := converter.Convert(data); string(got) != string(want) || (err == nil) != (wantErr == nil) {
				t.Fatalf("%s gave %v and\n%s\nwant %v and\n%s", data, err, got, wantErr, want)
			}
		}
	})
}

func TestUsualValuesAreSortedWithoutTheLibrary(t *testing.T) {
	const want = "- at: \"2026-01-02T03:04:05Z\"\n  files:\n  - /dev/tty0\n  serial: 12ab\n  shares: 1\n"
	document := []byte(`[{"shares":1,"serial":"12ab","files":["/dev/tty0"],"at":"2026-01-02T03:04:05Z"}]`)
	ours := testing.AllocsPerRun(10, func() {
		if got, err := new(jsonyaml.Converter).Convert(document); err != nil || string(got) != want {
			t.Fatalf("got %v and\n%s", err, got)
		}
	})
	if theirs := testing.AllocsPerRun(10, func() { _, _ = yaml.JSONToYAML(document) }); ours > theirs/3 {
		t.Errorf("%v allocations, and the library makes %v", ours, theirs)
	}
}
