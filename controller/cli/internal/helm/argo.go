package helm

import (
	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// argoReleases returns a release for each Helm chart among the sources of an Argo CD Application. inputs are all of the user's documents.
func argoReleases(document *yamlfile.Document, spec *yaml.Node, inputs []*yamlfile.Document) (releases []*Release) {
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
		r.readArgo(source, inputs)
		for _, other := range sources {
			if directory := Text(other, "path"); directory != "" && !isChart(other) {
				r.noteIgnored(other, "its source %.80s is not a chart, and is read only if its manifests are among the files", directory)
			}
		}
		releases = append(releases, r)
	}
	return releases
}

// readArgo merges the values of one source in Argo CD's order: valueFiles, then valuesObject or else values, then parameters.
func (r *Release) readArgo(source *yaml.Node, inputs []*yamlfile.Document) {
	r.Chart = Text(source, "chart")
	if r.Chart == "" { // The chart is a directory in Git.
		r.Chart = Text(source, "path") + " " + Text(source, "repoURL")
	}
	settings := Member(source, "helm")
	for _, file := range Items(Member(settings, "valueFiles")) {
		r.Values = merge(r.Values, r.valueFile(file, inputs))
	}
	inline := Member(settings, "valuesObject")
	if text := Member(settings, "values"); text != nil {
		if inline == nil {
			inline = r.parseText(text)
		} else {
			r.noteIgnored(text, "values is ignored, as Argo CD ignores it beside valuesObject")
		}
	}
	r.Values = merge(r.Values, inline)
	for _, p := range Items(Member(settings, "parameters")) {
		forceString := Text(p, "forceString") == "true"
		r.set(Text(p, "name"), parameter(Text(p, "value"), forceString, p.Line))
	}
	for _, p := range Items(Member(settings, "fileParameters")) {
		r.noteMissing(p, "the file %.80s is not read", Text(p, "path"))
	}
}
