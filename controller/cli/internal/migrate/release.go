package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/nodefit/nodefit/controller/cli/internal/helm"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

type yamlNode = yaml.Node

// A release is a chart's values. Each chart has its own layout, so containers and config files are found by their shape.
type release struct {
	*helm.Release
	id string
	// objects are whole manifests among the values.
	objects []*yamlfile.Document
	// taken marks the values that the import has dealt with. The rest are skipped, and a note names them.
	taken map[*yamlNode]bool
	// hasToolSettings is true if some of the values are the old tool's settings.
	hasToolSettings bool
}

// isBare reports whether the values are a file of their own.
func (r *release) isBare() bool { return r.Text("kind") == "" }

// isNamed reports whether one of some names is part of the release's name or its chart's.
func (r *release) isNamed(names []string) bool {
	return containsAny(r.Text("metadata", "name")+" "+r.Chart, names)
}

// A place is one of the values, with its key and the mappings around it, nearest first.
type place struct {
	*yamlNode
	key    string
	around []*yamlNode
}

// walk visits the values that are neither taken nor switched off. It descends into the values for which visit returns true.
func (r *release) walk(visit func(place) bool) { r.walkFrom(place{yamlNode: r.Values}, visit) }

func (r *release) walkFrom(p place, visit func(place) bool) {
	if p.yamlNode == nil || r.taken[p.yamlNode] || isSwitchedOff(p.yamlNode) {
		return
	}
	if !visit(p) {
		return
	}
	around := append([]*yamlNode{p.yamlNode}, p.around...)
	for key, value := range helm.Members(p.yamlNode) {
		r.walkFrom(place{yamlNode: value, key: key, around: around}, visit)
	}
	for _, item := range helm.Items(p.yamlNode) {
		r.walkFrom(place{yamlNode: item, key: p.key, around: p.around}, visit)
	}
}

func isSwitchedOff(value *yamlNode) bool {
	return cmp.Or(helm.Text(value, "enabled"), helm.Text(value, "enable")) == "false"
}

// take returns the value under a key, or nil, and marks it as taken.
func (r *release) take(mapping *yamlNode, key string) *yamlNode {
	value := helm.Member(mapping, key)
	if value != nil {
		r.taken[value] = true
	}
	return value
}

// takeObjects returns the manifests in values such as extraObjects, and marks them as taken.
func (r *release) takeObjects() (objects []*yamlfile.Document) {
	r.walk(func(p place) (descend bool) {
		documents := r.documentsIn(p.yamlNode)
		if len(documents) == 0 || !isManifest(documents[0]) {
			return true
		}
		objects = append(objects, documents...)
		r.taken[p.yamlNode] = true
		return false
	})
	return objects
}

// documentsIn returns a value as a document. If the value is text that may hold manifests, it returns the documents in that text.
func (r *release) documentsIn(value *yamlNode) []*yamlfile.Document {
	whole := r.Part(value)
	if !strings.Contains(value.Value, "apiVersion") {
		return []*yamlfile.Document{whole}
	}
	embedded, _ := whole.Embedded("", value.Value) // Text that is not YAML stays among the skipped values.
	return embedded
}

// skippedPaths returns the paths, such as image.tag or args[0], of the largest parts of the values from which nothing has been taken.
func (r *release) skippedPaths() []string {
	if r.taken[r.Values] {
		return nil
	}
	return r.skippedInside(r.Values, "")
}

// skippedInside is skippedPaths for the members or items of the value at a path.
func (r *release) skippedInside(value *yamlNode, path string) (paths []string) {
	for key, member := range helm.Members(value) {
		paths = append(paths, r.skippedAt(member, path+"."+key)...)
	}
	for i, item := range helm.Items(value) {
		paths = append(paths, r.skippedAt(item, fmt.Sprintf("%s[%d]", path, i))...)
	}
	return paths
}

// skippedAt is skippedPaths for one member or item, which may be skipped as a whole.
func (r *release) skippedAt(value *yamlNode, path string) []string {
	switch {
	case r.taken[value]:
		return nil
	case r.isAnyTaken(value):
		return r.skippedInside(value, path)
	}
	return []string{strings.TrimPrefix(path, ".")}
}

// isAnyTaken reports whether a value, or anything in it, has been taken.
func (r *release) isAnyTaken(value *yamlNode) bool {
	return r.taken[value] || slices.ContainsFunc(value.Content, r.isAnyTaken)
}

// allText returns every key and scalar in a value.
func allText(value *yamlNode) string {
	if value == nil {
		return ""
	}
	parts := []string{value.Value}
	for _, inner := range value.Content {
		parts = append(parts, allText(inner))
	}
	return strings.Join(parts, " ")
}
