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

type node = yaml.Node

// A release is a chart's values. Each chart has its own layout, so containers and config files are found by their shape.
type release struct {
	*helm.Release
	id string
	// objects are whole manifests among the values.
	objects []*yamlfile.Document
	// read marks the values that the import has taken. A note names the rest.
	read map[*node]bool
	// used is true if some of the values are the old tool's settings.
	used bool
}

// isBare reports whether the values are a file of their own.
func (r *release) isBare() bool { return r.Text("kind") == "" }

// isNamed reports whether one of some names is part of the release's name or its chart's.
func (r *release) isNamed(names []string) bool {
	return containsAny(r.Text("metadata", "name")+" "+r.Chart, names)
}

// A place is a node of the values, with its key and the mappings around it, nearest first.
type place struct {
	*node
	key    string
	around []*node
}

// walk visits the values that are neither read nor switched off. It descends into the values for which visit returns true.
func (r *release) walk(visit func(place) bool) { r.walkFrom(place{node: r.Values}, visit) }

func (r *release) walkFrom(p place, visit func(place) bool) {
	if p.node == nil || r.read[p.node] || isSwitchedOff(p.node) {
		return
	}
	if !visit(p) {
		return
	}
	around := append([]*node{p.node}, p.around...)
	for key, value := range helm.Members(p.node) {
		r.walkFrom(place{value, key, around}, visit)
	}
	for _, item := range helm.Items(p.node) {
		r.walkFrom(place{item, p.key, p.around}, visit)
	}
}

func isSwitchedOff(value *node) bool {
	return cmp.Or(helm.Text(value, "enabled"), helm.Text(value, "enable")) == "false"
}

// take returns the value under a key, or nil, and marks it as read.
func (r *release) take(mapping *node, key string) *node {
	value := helm.Member(mapping, key)
	if value != nil {
		r.read[value] = true
	}
	return value
}

// takeObjects returns the manifests in values such as extraObjects, whether they are written as YAML or as text.
func (r *release) takeObjects() (objects []*yamlfile.Document) {
	r.walk(func(p place) bool {
		found := []*yamlfile.Document{r.Part(p.node)}
		if strings.Contains(p.Value, "apiVersion") {
			found, _ = found[0].Embedded("", p.Value) // Text that is not YAML stays among the skipped values.
		}
		if len(found) > 0 && isManifest(found[0]) {
			objects = append(objects, found...)
			r.read[p.node] = true
		}
		return !r.read[p.node]
	})
	return objects
}

// unread returns the paths of the largest parts of a value in which nothing has been read.
func (r *release) unread(value *node, path string) (paths []string) {
	if r.read[value] {
		return nil
	}
	if path != "" && !r.hasRead(value) {
		return []string{strings.TrimPrefix(path, ".")}
	}
	for key, member := range helm.Members(value) {
		paths = append(paths, r.unread(member, path+"."+key)...)
	}
	for i, item := range helm.Items(value) {
		paths = append(paths, r.unread(item, fmt.Sprintf("%s[%d]", path, i))...)
	}
	return paths
}

// hasRead reports whether a value, or anything in it, has been read.
func (r *release) hasRead(value *node) bool {
	return r.read[value] || slices.ContainsFunc(value.Content, r.hasRead)
}

// allText returns every key and scalar in a value.
func allText(value *node) string {
	if value == nil {
		return ""
	}
	parts := []string{value.Value}
	for _, inner := range value.Content {
		parts = append(parts, allText(inner))
	}
	return strings.Join(parts, " ")
}
