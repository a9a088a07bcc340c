package feature

import (
	"maps"
	"slices"
	"strings"
)

// Feature is the value of one feature, such as cpu.cpuid. A nil field does not exist, and rules treat that differently from an empty
// field. Once read, a Feature is never changed.
type Feature struct {
	Flags      []string            `json:"flags,omitzero"` // sorted
	Attributes map[string]string   `json:"attributes,omitzero"`
	Instances  []map[string]string `json:"instances,omitzero"`
}

// Set holds features by name.
type Set map[string]Feature

// sourceOf returns the source that a feature's name starts with.
func sourceOf(name string) string {
	source, _, _ := strings.Cut(name, ".")
	return source
}

// flagsOf returns the Feature that has names as its flags, even if there are none.
func flagsOf(names ...[]string) Feature {
	flags := append([]string{}, slices.Concat(names...)...)
	slices.Sort(flags)
	return Feature{Flags: slices.Compact(flags)}
}

// parts says which parts of a Feature exist.
type parts struct{ flags, attributes, instances bool }

func (f Feature) parts() parts {
	return parts{flags: f.Flags != nil, attributes: f.Attributes != nil, instances: f.Instances != nil}
}

func (f Feature) exists() bool { return f.Flags != nil || f.Attributes != nil || f.Instances != nil }

func (f Feature) equal(other Feature) bool {
	return f.parts() == other.parts() && slices.Equal(f.Flags, other.Flags) && maps.Equal(f.Attributes, other.Attributes) &&
		slices.EqualFunc(f.Instances, other.Instances, maps.Equal)
}

// completedFrom completes a feature that could be read only in part, or not at all, from its last value.
func (f Feature) completedFrom(last Feature) Feature {
	if !f.exists() {
		return last
	}
	if f.Flags != nil {
		f.Flags = flagsOf(f.Flags, last.Flags).Flags
	}
	fill(f.Attributes, last.Attributes)
	byName := make(map[string]map[string]string, len(last.Instances))
	for _, instance := range last.Instances {
		if name, named := instance["name"]; named {
			byName[name] = instance
		}
	}
	for _, instance := range f.Instances {
		fill(instance, byName[instance["name"]])
	}
	return f
}

// fill copies the attributes that are missing, unless attributes is nil.
func fill(attributes, from map[string]string) {
	if attributes == nil {
		return
	}
	for name, value := range from {
		if _, read := attributes[name]; !read {
			attributes[name] = value
		}
	}
}
