// Package helm works out the values that a GitOps tool gives to a Helm chart. It renders no chart.
package helm

import (
	"errors"
	"fmt"
	"path"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Release is one chart's values, merged from all their sources.
type Release struct {
	// Document is the object that declares the release. All line numbers in Values refer to this document's file.
	*yamlfile.Document
	// Chart is the chart's name or, if the object gives none, its path and repository. It may be empty.
	Chart string
	// Values is nil if there are none.
	Values *yaml.Node
	// Sources are the other documents that gave values.
	Sources []Source
	// Missing names each source of values, and each patch, that could not be read.
	Missing []*yamlfile.Error
	// Ignored names each source that was skipped with no harm expected, such as an optional ConfigMap that is absent.
	Ignored []*yamlfile.Error
	// Err joins the faults in the values.
	Err error
}

// Source is a document that gave values to a release.
type Source struct {
	*yamlfile.Document
	// Key is the ConfigMap's or Secret's key that was read. It is empty if the whole document was read.
	Key string
}

// Declares reports whether objects of a kind can declare Helm releases. These kinds belong to Flux, Argo CD, k3s and kustomize.
func Declares(kind string) bool {
	return slices.Contains([]string{"HelmRelease", "Application", "ApplicationSet", "HelmChart", "HelmChartConfig", "Kustomization"}, kind)
}

// Releases returns the releases that a document declares. inputs are all the documents that the user gave, among which it looks
// for the ConfigMaps, Secrets and values files that the document names.
func Releases(document *yamlfile.Document, inputs []*yamlfile.Document) []*Release {
	kind := document.Text("kind")
	if !Declares(kind) {
		return nil
	}
	tree, err := treeOf(document)
	if err != nil {
		return []*Release{{Document: document, Err: err}}
	}
	r := &Release{Document: document}
	spec := Member(tree, "spec")
	switch kind {
	case "HelmRelease":
		r.readFlux(spec, inputs)
	case "HelmChart", "HelmChartConfig":
		r.readK3s(spec, inputs)
	case "Kustomization":
		return kustomizeReleases(document, tree, inputs)
	default: // Argo CD's Application or ApplicationSet. The latter keeps the Application's spec in a template.
		if template := Member(spec, "template", "spec"); template != nil {
			spec = template
		}
		return argoReleases(document, spec, inputs)
	}
	return []*Release{r}
}

// ValuesFile treats a whole document, such as a values.yaml, as the values of a release.
func ValuesFile(document *yamlfile.Document) *Release {
	r := &Release{Document: document}
	r.Values = r.tree(document)
	return r
}

// Refers reports whether a reference by kind and name, in the document "from", means the document "to". Both must be in the same
// namespace, but a document with no namespace matches any.
func Refers(from *yamlfile.Document, kind, name string, to *yamlfile.Document) bool {
	ours, theirs := from.Text("metadata", "namespace"), to.Text("metadata", "namespace")
	sameNamespace := ours == theirs || ours == "" || theirs == ""
	return sameNamespace && to.Text("kind") == kind && to.Text("metadata", "name") == name
}

// valueFile returns the values in the file with the given name. It returns nil unless exactly one of the inputs fits that name best.
func (r *Release) valueFile(name *yaml.Node, inputs []*yamlfile.Document) *yaml.Node {
	best := filesLike(name.Value, inputs)
	if len(best) != 1 {
		r.noteMissing(name, "its values in %.80s are not read: %d of the files have that name", name.Value, len(best))
		return nil
	}
	r.Sources = append(r.Sources, Source{Document: best[0]})
	values := r.tree(best[0])
	setLines(values, name.Line) // Faults in these values are reported at the line that names their file.
	return values
}

// filesLike returns the values files whose paths share the longest ending with name. Paths cannot be compared exactly, because name
// is relative to an unknown directory. For prod/values.yaml, apps/prod/values.yaml beats dev/values.yaml.
func filesLike(name string, inputs []*yamlfile.Document) (best []*yamlfile.Document) {
	most := 1 // At least the file's own name must match.
	for _, document := range inputs {
		common := commonEnding(name, document.File())
		isValuesFile := document.Text("kind") == ""
		if !isValuesFile || common < most {
			continue
		}
		if common > most {
			best, most = nil, common
		}
		best = append(best, document)
	}
	return best
}

// commonEnding counts the trailing elements that two paths share: 2 for prod/values.yaml and apps/prod/values.yaml.
func commonEnding(a, b string) (n int) {
	for path.Base(a) == path.Base(b) && a != path.Dir(a) { // Only "." and "/" are their own directory.
		a, b = path.Dir(a), path.Dir(b)
		n++
	}
	return n
}

// parseText parses the values that a scalar holds as YAML text. It returns any other node unchanged.
func (r *Release) parseText(text *yaml.Node) (values *yaml.Node) {
	if text.Kind != yaml.ScalarNode {
		return text
	}
	// Embedded gives the parsed values the line numbers of the outer file. The field "" stands for the node that was passed to Part.
	documents, err := r.Document.Part(text).Embedded("", text.Value)
	r.Err = errors.Join(r.Err, err)
	for _, document := range documents {
		values = merge(values, r.tree(document))
	}
	return values
}

// tree returns a document's YAML nodes, and adds any fault to r.Err.
func (r *Release) tree(document *yamlfile.Document) *yaml.Node {
	tree, err := treeOf(document)
	r.Err = errors.Join(r.Err, err)
	return tree
}

// set stores a value under a name such as a.b[0].c, as helm --set does.
func (r *Release) set(name string, value *yaml.Node) {
	steps, err := parseName(name)
	if err != nil {
		r.Err = errors.Join(r.Err, r.Document.Part(value).Refuse("", err.Error()))
		return
	}
	r.Values = setAt(r.Values, steps, value)
}

// noteMissing records a source of values or a patch that the GitOps tool uses, and this package cannot.
func (r *Release) noteMissing(at *yaml.Node, format string, args ...any) {
	r.Missing = append(r.Missing, r.Document.Part(at).Refuse("", fmt.Sprintf(format, args...)))
}

// noteIgnored records a source that is skipped, but that the release may not need.
func (r *Release) noteIgnored(at *yaml.Node, format string, args ...any) {
	r.Ignored = append(r.Ignored, r.Document.Part(at).Refuse("", fmt.Sprintf(format, args...)))
}
