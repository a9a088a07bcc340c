package rule

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// hits collects the elements that match a term. A nil *hits discards them.
type hits struct{ elements []map[string]string }

func (h *hits) flag(name string) {
	if h != nil {
		h.elements = append(h.elements, map[string]string{"Name": name})
	}
}

func (h *hits) attribute(name, value string) {
	if h != nil {
		h.elements = append(h.elements, map[string]string{"Name": name, "Value": value})
	}
}

func (h *hits) instance(attributes packed.Map) {
	if h != nil {
		h.elements = append(h.elements, maps.Collect(attributes.All()))
	}
}

// byName adds flags and attributes together, in the order of their names.
func (h *hits) byName(flags, attributes []string, values packed.Map) {
	if h == nil {
		return
	}
	start := len(h.elements)
	for _, name := range flags {
		h.flag(name)
	}
	for _, name := range attributes {
		h.attribute(name, values.Get(name))
	}
	slices.SortStableFunc(h.elements[start:], func(a, b map[string]string) int { return strings.Compare(a["Name"], b["Name"]) })
}

func (h *hits) clear() {
	if h != nil {
		h.elements = nil
	}
}

// escape keeps strings from a device or a report from being interpreted in a template's output, where a line break would
// start another label and a leading @ would make a reference. Both get a backslash, which is invalid in a label. A
// leading @ in the output of earlier rules is left alone, since rules may use references.
func (h *hits) escape(fromRules bool) {
	plain := func(s string) string {
		if !fromRules && strings.HasPrefix(s, "@") {
			s = `\` + s
		}
		return strings.ReplaceAll(s, "\n", `\n`)
	}
	for _, element := range h.elements {
		for key, value := range element {
			if k, v := plain(key), plain(value); k != key || v != value {
				delete(element, key)
				element[k] = v
			}
		}
	}
}
