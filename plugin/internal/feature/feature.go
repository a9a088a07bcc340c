package feature

import (
	"maps"
	"slices"
	"strings"
)

// Feature is the value of one feature, such as cpu.cpuid, in the three forms that Node Feature Discovery has. A NodeFeatureRule treats a
// nil field, which does not exist, differently from an empty field. Once read, a Feature is never changed.
type Feature struct {
	// Flags are sorted names, such as those of the loaded modules.
	Flags []string `json:"flags,omitzero"`
	// Attributes are names with values, such as the kernel's major and minor version.
	Attributes map[string]string `json:"attributes,omitzero"`
	// Instances has one set of attributes for each device, such as each PCI function.
	Instances []map[string]string `json:"instances,omitzero"`
}

// Set holds features by name.
type Set map[string]Feature

// sourceOf returns the first part of a feature's name: cpu for cpu.cpuid.
func sourceOf(name string) string {
	source, _, _ := strings.Cut(name, ".")
	return source
}

// flagsOf returns a Feature whose flags are the names in all the lists. Its Flags is not nil, even if there are no names.
func flagsOf(names ...[]string) Feature {
	flags := append([]string{}, slices.Concat(names...)...)
	slices.Sort(flags)
	return Feature{Flags: slices.Compact(flags)}
}

// parts says which fields of a Feature are not nil.
type parts struct{ flags, attributes, instances bool }

func (f Feature) parts() parts {
	return parts{flags: f.Flags != nil, attributes: f.Attributes != nil, instances: f.Instances != nil}
}

func (f Feature) exists() bool { return f.Flags != nil || f.Attributes != nil || f.Instances != nil }

func (f Feature) equal(other Feature) bool {
	return f.parts() == other.parts() &&
		slices.Equal(f.Flags, other.Flags) &&
		maps.Equal(f.Attributes, other.Attributes) &&
		slices.EqualFunc(f.Instances, other.Instances, maps.Equal)
}

// completedFrom fills the gaps in a feature that could be read only in part, or not at all, from the feature's last value. It adds the last
// flags and the missing attributes. An instance gets its missing attributes from the last instance with the same name. It changes f's maps
// in place, so f must be newly read.
func (f Feature) completedFrom(last Feature) Feature {
	if !f.exists() {
		return last
	}
	if f.Flags != nil {
		f.Flags = flagsOf(f.Flags, last.Flags).Flags
	}
	addMissing(f.Attributes, last.Attributes)
	byName := make(map[string]map[string]string, len(last.Instances))
	for _, instance := range last.Instances {
		if name, named := instance["name"]; named {
			byName[name] = instance
		}
	}
	for _, instance := range f.Instances {
		addMissing(instance, byName[instance["name"]])
	}
	return f
}

// addMissing copies into attributes each entry of from that attributes lacks. It does nothing if attributes is nil.
func addMissing(attributes, from map[string]string) {
	if attributes == nil {
		return
	}
	for name, value := range from {
		if _, read := attributes[name]; !read {
			attributes[name] = value
		}
	}
}
