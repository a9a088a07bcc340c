package helm

import (
	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// readK3s merges values in k3s's order: the HelmChart's own, then those of the HelmChartConfig of the same name, then spec.set.
// The release's document may also be a HelmChartConfig by itself. inputs are all of the user's documents.
func (r *Release) readK3s(spec *yaml.Node, inputs []*yamlfile.Document) {
	r.Chart = Text(spec, "chart")
	r.mergeK3sValues(spec)
	isChart := r.Text("kind") == "HelmChart" && spec != nil
	ownName := r.Text("metadata", "name")
	for _, config := range inputs {
		if isChart && Refers(r.Document, "HelmChartConfig", ownName, config) {
			tree := r.tree(config)
			setLines(tree, spec.Line) // Line numbers in r.Values must refer to the HelmChart's own file.
			r.mergeK3sValues(Member(tree, "spec"))
			r.Sources = append(r.Sources, Source{Document: config})
		}
	}
	for name, value := range Members(Member(spec, "set")) {
		r.set(name, parameter(value.Value, false /* forceString */, value.Line))
	}
}

func (r *Release) mergeK3sValues(spec *yaml.Node) {
	if content := Member(spec, "valuesContent"); content != nil {
		r.Values = merge(r.Values, r.parseText(content))
	}
	r.Values = merge(r.Values, Member(spec, "values"))
	for _, secret := range Items(Member(spec, "valuesSecrets")) {
		r.noteMissing(secret, "its values in the Secret %.80s are not read", Text(secret, "name"))
	}
}
