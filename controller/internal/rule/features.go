package rule

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// feature is what a node reports under one name. Its elements are flags (names, as in cpu.cpuid), attributes (names with values, as in
// kernel.version) or instances (a map of attributes for each, as in pci.device). One feature may have all three types at once.
type feature struct {
	flags, attributes packed.Map
	instances         packed.List
}

// features are a node's features, sorted by name. Every node has such a list, and a map would take twice the memory.
type features []namedFeature

type namedFeature struct {
	name string // <domain>.<feature>
	feature
}

func sortFeatures(byName map[string]feature) features {
	all := make(features, len(byName))
	for i, name := range sortedKeys(byName) {
		all[i] = namedFeature{name, byName[name]}
	}
	return all
}

func (all features) lookup(name string) (feature, bool) {
	i, found := slices.BinarySearchFunc(all, name, func(f namedFeature, name string) int { return strings.Compare(f.name, name) })
	if !found {
		return feature{}, false
	}
	return all[i].feature, true
}

// mergeFeatures combines the features of several reports. It keeps the flags and instances of every report. If several reports have the
// same attribute, the last report wins.
func mergeFeatures(reports []*Report) features {
	type layers struct {
		flags, attributes []packed.Map
		instances         []packed.List
	}
	byName := map[string]layers{}
	for _, r := range reports {
		for _, f := range r.features {
			l := byName[f.name]
			l.flags = append(l.flags, f.flags)
			l.attributes = append(l.attributes, f.attributes)
			l.instances = append(l.instances, f.instances)
			byName[f.name] = l
		}
	}
	merged := make(map[string]feature, len(byName))
	for name, l := range byName {
		merged[name] = feature{packed.Union(l.flags...), packed.Union(l.attributes...), packed.Concat(l.instances...)}
	}
	return sortFeatures(merged)
}
