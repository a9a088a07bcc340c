package helm

import (
	"path"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// kustomizeReleases returns a release for each of a Kustomization's helmCharts. tree is the document's content, and inputs are all the
// documents that the user has given, among which the values files are looked for.
func kustomizeReleases(document *yamlfile.Document, tree *yaml.Node, inputs []*yamlfile.Document) (releases []*Release) {
	for _, chart := range Items(Member(tree, "helmCharts")) {
		r := &Release{Document: document}
		r.readKustomize(chart, inputs)
		for _, key := range []string{"patches", "patchesStrategicMerge", "patchesJson6902", "replacements", "components"} {
			if edits := Member(tree, key); len(Items(edits)) > 0 {
				r.noteMissing(edits, "%s are not applied: import the output of kustomize build", key)
			}
		}
		releases = append(releases, r)
	}
	return releases
}

// readKustomize merges valuesFile and valuesInline as valuesMerge says, and then additionalValuesFiles in order.
func (r *Release) readKustomize(chart *yaml.Node, inputs []*yamlfile.Document) {
	r.Chart = Text(chart, "name")
	read := func(name *yaml.Node) *yaml.Node {
		// A file is named relative to the kustomization.yaml.
		file := path.Join(path.Dir(r.File()), name.Value)
		return r.valueFile(quoted(file, name.Line), inputs) // valueFile takes the name as a YAML node, which gives errors their line.
	}
	if name := Member(chart, "valuesFile"); name != nil {
		r.Values = read(name)
	}
	inline := Member(chart, "valuesInline")
	switch Text(chart, "valuesMerge") {
	case "merge": // The file wins.
		r.Values = merge(inline, r.Values)
	case "replace":
		if inline != nil {
			r.Values = inline
		}
	default: // "override": the inline values win.
		r.Values = merge(r.Values, inline)
	}
	for _, name := range Items(Member(chart, "additionalValuesFiles")) {
		r.Values = merge(r.Values, read(name))
	}
}
