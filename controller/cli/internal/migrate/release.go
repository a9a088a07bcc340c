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

// A release is the values of one Helm release. Each chart has its own layout, so the import walks through all the values, and
// recognises containers and config files by their shape.
type release struct {
	*helm.Release
	// id is unique within the import. It ties a container to the config files in the same values.
	id string
	// objects are whole manifests among the values.
	objects []*yamlfile.Document
	// read marks the values that the import has used. The rest are skipped, and a note names them.
	read map[*yamlNode]bool
	// hasToolSettings is true if some of the values are the old tool's settings.
	hasToolSettings bool
}

// isValuesFile reports whether the values are a file of their own, and not part of an object such as a HelmRelease.
// r.Text reads a field of the document that declares the release, and gives "" if there is no such field.
func (r *release) isValuesFile() bool { return r.Text("kind") == "" }

// isNamed reports whether the release's name or its chart's name contains any of the given names.
func (r *release) isNamed(names []string) bool {
	return containsAny(r.Text("metadata", "name")+" "+r.Chart, names)
}

// A nestedValue is one node of a release's values, with its surroundings.
type nestedValue struct {
	node *yamlNode
	// key is the node's key in its mapping. A list's item has the list's key.
	key string
	// parents are the mappings that enclose the node, nearest first.
	parents []*yamlNode
}

// walk visits the values from the top down. It skips those that are read already, and sections with enabled: false.
// It descends into a value only if visit returns true.
func (r *release) walk(visit func(nestedValue) bool) { r.walkFrom(nestedValue{node: r.Values}, visit) }

func (r *release) walkFrom(current nestedValue, visit func(nestedValue) bool) {
	if current.node == nil || r.read[current.node] || isSwitchedOff(current.node) {
		return
	}
	if !visit(current) {
		return
	}
	parents := append([]*yamlNode{current.node}, current.parents...)
	for key, value := range helm.Members(current.node) {
		r.walkFrom(nestedValue{node: value, key: key, parents: parents}, visit)
	}
	for _, item := range helm.Items(current.node) {
		r.walkFrom(nestedValue{node: item, key: current.key, parents: current.parents}, visit)
	}
}

func isSwitchedOff(value *yamlNode) bool {
	return cmp.Or(helm.Text(value, "enabled"), helm.Text(value, "enable")) == "false"
}

// readMember returns the value under a key, or nil, and marks it as read.
func (r *release) readMember(mapping *yamlNode, key string) *yamlNode {
	value := helm.Member(mapping, key)
	if value != nil {
		r.read[value] = true
	}
	return value
}

// readObjects returns the manifests in values such as extraObjects, and marks them as read.
func (r *release) readObjects() (objects []*yamlfile.Document) {
	r.walk(func(value nestedValue) (descend bool) {
		documents := r.documentsIn(value.node)
		if len(documents) == 0 || !isManifest(documents[0]) {
			return true
		}
		objects = append(objects, documents...)
		r.read[value.node] = true
		return false
	})
	return objects
}

// documentsIn returns a value as a document. If the value is text that may hold manifests, it returns the documents in that text.
func (r *release) documentsIn(value *yamlNode) []*yamlfile.Document {
	whole := r.Part(value)
	if !strings.Contains(value.Value, "apiVersion") { // A mapping or a list has no Value.
		return []*yamlfile.Document{whole}
	}
	// The field's path is "", since the text is the whole document. Text that is not YAML stays among the skipped values.
	embedded, _ := whole.Embedded("", value.Value)
	return embedded
}

// skippedPaths returns the paths, such as image.tag or args[0], of the values that have not been read.
// A section from which nothing has been read is named as a whole.
func (r *release) skippedPaths() []string {
	if r.read[r.Values] {
		return nil
	}
	return r.skippedInside(r.Values, "")
}

// skippedInside returns the skipped paths among the members or items of a value. path is the value's own path.
func (r *release) skippedInside(value *yamlNode, path string) (paths []string) {
	for key, member := range helm.Members(value) {
		paths = append(paths, r.skippedAt(member, path+"."+key)...)
	}
	for i, item := range helm.Items(value) {
		paths = append(paths, r.skippedAt(item, fmt.Sprintf("%s[%d]", path, i))...)
	}
	return paths
}

// skippedAt returns a value's own path if nothing in it has been read, and otherwise the skipped paths inside it.
func (r *release) skippedAt(value *yamlNode, path string) []string {
	switch {
	case r.read[value]:
		return nil
	case r.isAnyRead(value):
		return r.skippedInside(value, path)
	}
	return []string{strings.TrimPrefix(path, ".")}
}

// isAnyRead reports whether a value, or anything in it, has been read.
func (r *release) isAnyRead(value *yamlNode) bool {
	return r.read[value] || slices.ContainsFunc(value.Content, r.isAnyRead)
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
