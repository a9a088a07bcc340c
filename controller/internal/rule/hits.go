package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// hits collects the elements of a feature that have matched a term of a rule, in the form in which the rule's templates see them. A flag
// becomes {"Name": "AVX"}, an attribute {"Name": "major", "Value": "6"}, and an instance the map of all its attributes.
//
// A rule without templates uses a nil *hits, which discards what is added.
type hits struct{ elements []map[string]string }

func (h *hits) addFlag(name string) {
	if h != nil {
		h.elements = append(h.elements, map[string]string{"Name": name})
	}
}

func (h *hits) addAttribute(name, value string) {
	if h != nil {
		h.elements = append(h.elements, map[string]string{"Name": name, "Value": value})
	}
}

func (h *hits) addInstance(attributes packed.Map) {
	if h != nil {
		h.elements = append(h.elements, maps.Collect(attributes.All()))
	}
}

// addSortedByName adds the named flags and attributes as one list, in the order of their names. values has the attributes' values.
func (h *hits) addSortedByName(flags, attributes []string, values packed.Map) {
	if h == nil {
		return
	}
	start := len(h.elements)
	for _, name := range flags {
		h.addFlag(name)
	}
	for _, name := range attributes {
		h.addAttribute(name, values.Get(name))
	}
	slices.SortStableFunc(h.elements[start:], func(a, b map[string]string) int { return strings.Compare(a["Name"], b["Name"]) })
}

func (h *hits) clear() {
	if h != nil {
		h.elements = nil
	}
}

// escape makes the elements' strings harmless, since a device or a report has chosen them. In a template's output, a line break would start
// another label, and a leading @ would make a reference such as @kernel.version.major. Both get a backslash, which is invalid in a label.
//
// fromRules is true if the elements are the output of earlier rules. A leading @ is then left alone, since rules may use references.
// Unlike the other methods, escape needs an h that is not nil.
func (h *hits) escape(fromRules bool) {
	escaped := func(s string) string {
		if !fromRules && strings.HasPrefix(s, "@") {
			s = `\` + s
		}
		return strings.ReplaceAll(s, "\n", `\n`)
	}
	for _, element := range h.elements {
		for key, value := range element {
			if k, v := escaped(key), escaped(value); k != key || v != value {
				delete(element, key)
				element[k] = v
			}
		}
	}
}
