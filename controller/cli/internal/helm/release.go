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
	// Chart is as much of the chart's name as the object gives.
	Chart string
	// Values is nil if there are none.
	Values *yaml.Node
	// Sources are the other documents that gave values.
	Sources []Source
	// Missing names each source of values, and each patch, that could not be read.
	Missing []*yamlfile.Error
	// Ignored names each source of values that the tool itself does without.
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

// Declares reports whether objects of a kind can declare releases: Flux's, Argo CD's, k3s's and kustomize's.
func Declares(kind string) bool {
	return slices.Contains([]string{"HelmRelease", "Application", "ApplicationSet", "HelmChart", "HelmChartConfig", "Kustomization"}, kind)
}

// Releases returns the releases that a document declares. It looks in all for the objects and files that the document names.
func Releases(document *yamlfile.Document, all []*yamlfile.Document) []*Release {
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
		r.flux(spec, all)
	case "HelmChart", "HelmChartConfig":
		r.k3s(spec, all)
	case "Kustomization":
		return kustomizeReleases(document, tree, all)
	default:
		if template := Member(spec, "template", "spec"); template != nil { // An ApplicationSet keeps the Application's spec in a template.
			spec = template
		}
		return argoReleases(document, spec, all)
	}
	return []*Release{r}
}

// ValuesFile returns the release whose values are all of a document.
func ValuesFile(document *yamlfile.Document) *Release {
	r := &Release{Document: document}
	r.Values = r.tree(document)
	return r
}

// Refers reports whether a reference by kind and name, made in the object from, means the object to.
// An object with no namespace matches any namespace.
func Refers(from *yamlfile.Document, kind, name string, to *yamlfile.Document) bool {
	ours, theirs := from.Text("metadata", "namespace"), to.Text("metadata", "namespace")
	sameNamespace := ours == theirs || ours == "" || theirs == ""
	return sameNamespace && to.Text("kind") == kind && to.Text("metadata", "name") == name
}

// valueFile returns the values in the file that a node names, or nil if the name does not tell which file it is.
func (r *Release) valueFile(name *yaml.Node, all []*yamlfile.Document) *yaml.Node {
	best := filesLike(name.Value, all)
	if len(best) != 1 {
		r.miss(name, "its values in %.80s are not read: %d of the files have that name", name.Value, len(best))
		return nil
	}
	r.Sources = append(r.Sources, Source{Document: best[0]})
	values := r.tree(best[0])
	moveTo(values, name.Line)
	return values
}

// filesLike returns the values files whose paths end most like a name. The name is relative to a directory that is not known.
// For prod/values.yaml, apps/prod/values.yaml beats dev/values.yaml.
func filesLike(name string, all []*yamlfile.Document) (best []*yamlfile.Document) {
	most := 1 // At least the file's own name must match.
	for _, document := range all {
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

// commonEnding counts the last parts that two paths share.
func commonEnding(a, b string) (n int) {
	for path.Base(a) == path.Base(b) && a != path.Dir(a) {
		a, b = path.Dir(a), path.Dir(b)
		n++
	}
	return n
}

// parse parses the values that a scalar holds as YAML text. It returns any other node unchanged.
func (r *Release) parse(text *yaml.Node) (values *yaml.Node) {
	if text.Kind != yaml.ScalarNode {
		return text
	}
	documents, err := r.Part(text).Embedded("", text.Value)
	r.Err = errors.Join(r.Err, err)
	for _, document := range documents {
		values = merge(values, r.tree(document))
	}
	return values
}

func (r *Release) tree(document *yamlfile.Document) *yaml.Node {
	tree, err := treeOf(document)
	r.Err = errors.Join(r.Err, err)
	return tree
}

// set puts a value at a parameter's name, such as a.b[0].c.
func (r *Release) set(name string, value *yaml.Node) {
	steps, err := parseName(name)
	if err != nil {
		r.Err = errors.Join(r.Err, r.Part(value).Refuse("", err.Error()))
		return
	}
	r.Values = setAt(r.Values, steps, value)
}

// miss records something that the GitOps tool reads or applies, and this package cannot.
func (r *Release) miss(at *yaml.Node, format string, args ...any) {
	r.Missing = append(r.Missing, r.Part(at).Refuse("", fmt.Sprintf(format, args...)))
}

// ignore records something that the GitOps tool does without.
func (r *Release) ignore(at *yaml.Node, format string, args ...any) {
	r.Ignored = append(r.Ignored, r.Part(at).Refuse("", fmt.Sprintf(format, args...)))
}
