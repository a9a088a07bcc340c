package helm

import (
	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// k3s merges a HelmChart's values, then those of the HelmChartConfig of the same name, then spec.set.
func (r *Release) k3s(spec *yaml.Node, all []*yamlfile.Document) {
	r.Chart = Text(spec, "chart")
	r.k3sValues(spec)
	isChart := r.Text("kind") == "HelmChart" && spec != nil
	for _, config := range all {
		if isChart && Refers(r.Document, "HelmChartConfig", r.Text("metadata", "name"), config) {
			tree := r.tree(config)
			moveTo(tree, spec.Line)
			r.k3sValues(Member(tree, "spec"))
			r.Sources = append(r.Sources, Source{Document: config})
		}
	}
	for name, value := range Members(Member(spec, "set")) {
		r.set(name, parameter(value.Value, false, value.Line))
	}
}

func (r *Release) k3sValues(spec *yaml.Node) {
	if content := Member(spec, "valuesContent"); content != nil {
		r.Values = merge(r.Values, r.parse(content))
	}
	r.Values = merge(r.Values, Member(spec, "values"))
	for _, secret := range Items(Member(spec, "valuesSecrets")) {
		r.miss(secret, "its values in the Secret %.80s are not read", Text(secret, "name"))
	}
}
