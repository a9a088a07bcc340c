package helm

import (
	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// argoReleases returns a release for each source of an Application that is a chart.
func argoReleases(document *yamlfile.Document, spec *yaml.Node, all []*yamlfile.Document) (releases []*Release) {
	sources := Items(Member(spec, "sources"))
	if len(sources) == 0 {
		sources = []*yaml.Node{Member(spec, "source")}
	}
	isChart := func(source *yaml.Node) bool { return Member(source, "helm") != nil || Member(source, "chart") != nil }
	for _, source := range sources {
		if !isChart(source) {
			continue
		}
		r := &Release{Document: document}
		r.argo(source, all)
		for _, other := range sources {
			if directory := Text(other, "path"); directory != "" && !isChart(other) {
				r.ignore(other, "its source %.80s is not a chart, and is read only if its manifests are among the files", directory)
			}
		}
		releases = append(releases, r)
	}
	return releases
}

// argo merges valueFiles in order, then valuesObject or else values, then parameters.
func (r *Release) argo(source *yaml.Node, all []*yamlfile.Document) {
	r.Chart = Text(source, "chart")
	if r.Chart == "" { // The chart is a directory in Git.
		r.Chart = Text(source, "path") + " " + Text(source, "repoURL")
	}
	settings := Member(source, "helm")
	for _, file := range Items(Member(settings, "valueFiles")) {
		r.Values = merge(r.Values, r.valueFile(file, all))
	}
	object, text := Member(settings, "valuesObject"), Member(settings, "values")
	if object == nil && text != nil {
		object = r.parse(text)
	} else if text != nil {
		r.ignore(text, "values is ignored, as Argo CD ignores it beside valuesObject")
	}
	r.Values = merge(r.Values, object)
	for _, p := range Items(Member(settings, "parameters")) {
		r.set(Text(p, "name"), parameter(Text(p, "value"), Text(p, "forceString") == "true", p.Line))
	}
	for _, p := range Items(Member(settings, "fileParameters")) {
		r.miss(p, "the file %.80s is not read", Text(p, "path"))
	}
}
