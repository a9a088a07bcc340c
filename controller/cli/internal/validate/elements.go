package validate

import (
	"fmt"
	"iter"
	"maps"
	"regexp"
	"slices"
	"strings"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/suggest"
)

// A valid NodeFeatureRule can still never match, because it asks for a name or a value that nodes spell differently: the PCI vendor
// 0x8086 for 8086, or the kernel option CONFIG_KVM for KVM. This file warns of such mistakes.

// An element is a flag or an attribute of a feature, such as vendor in pci.device.
type element struct{ feature, name string }

// idDigits maps each PCI and USB ID to the number of lower-case hex digits in which nodes report it.
var idDigits = map[element]int{
	{"pci.device", "class"}: 4, {"pci.device", "vendor"}: 4, {"pci.device", "device"}: 4,
	{"pci.device", "subsystem_vendor"}: 4, {"pci.device", "subsystem_device"}: 4,
	{"usb.device", "class"}: 2, {"usb.device", "vendor"}: 4, {"usb.device", "device"}: 4,
}

// cpuVendors maps the spellings that people try to the names that nodes report.
var cpuVendors = map[string]string{"genuineintel": "Intel", "intel": "Intel", "authenticamd": "AMD", "amd": "AMD"}

const hexDigits = "0123456789abcdef"

// checkTerm checks one item of a rule's matchFeatures, and warns of each name or value in it that no node reports.
func (c *checker) checkTerm(o *object, field string, term *nfd.FeatureMatcherTerm) {
	feature := strings.ToLower(term.Feature)
	if m := term.MatchName; m != nil && (m.Op == nfd.MatchIn || m.Op == nfd.MatchNotIn) {
		for i, name := range m.Value {
			c.warnIf(o, fmt.Sprintf("%s.matchName.value[%d]", field, i), c.nameFault(element{feature, name}))
		}
	}
	if term.MatchExpressions == nil {
		return
	}
	expressions := *term.MatchExpressions
	for _, name := range slices.Sorted(maps.Keys(expressions)) {
		c.checkExpression(o, field+".matchExpressions."+name, element{feature, name}, expressions[name])
	}
}

func (c *checker) checkExpression(o *object, field string, e element, m *nfd.MatchExpression) {
	c.warnIf(o, field, c.nameFault(e))
	if m == nil || c.isThirdParty(e.feature) {
		return
	}
	comparesValue := m.Op != nfd.MatchAny && m.Op != nfd.MatchExists && m.Op != nfd.MatchDoesNotExist
	if e.isFlag() && comparesValue {
		c.warnIf(o, field, "never matches: a flag has no value, so use Exists or DoesNotExist")
	}
	for i, value := range m.Value {
		c.warnIf(o, fmt.Sprintf("%s.value[%d]", field, i), e.valueFault(m.Op, value))
	}
}

// warnIf adds a warning, unless the reason is empty or the field has an error.
func (c *checker) warnIf(o *object, field, reason string) {
	if reason == "" {
		return
	}
	hasError := slices.ContainsFunc(o.refusedFields, func(refused string) bool { return within(field, refused) })
	if !hasError {
		c.add(o, Warning, field, "%s", reason)
	}
}

// isThirdParty reports whether the user has said that a third party supplies a feature, or adds to it. Any name or value may then occur.
func (c *checker) isThirdParty(feature string) bool {
	return discovery.MatchesAny(c.options.Features, feature)
}

// nameFault says why no node has an element, or returns "" if some node may have it.
func (c *checker) nameFault(e element) string {
	if c.declared[e] || // A NodeFeature among the user's files has the element.
		c.isThirdParty(e.feature) {
		return ""
	}
	if known := discovery.Elements(e.feature); len(known) > 0 && !slices.Contains(known, e.name) {
		hint := suggest.DidYouMean(e.name, known)
		if hint == "" {
			hint = "; it has " + strings.Join(known, ", ")
		}
		return fmt.Sprintf("%s never has %.64q%s", e.feature, e.name, hint)
	}
	if reported := e.asReported(); reported != e.name {
		return fmt.Sprintf("%s never has %.64q: write %.64q", e.feature, e.name, reported)
	}
	return ""
}

// asReported returns the element's name as a node would spell it. It is for the features that have no fixed list of elements.
func (e element) asReported() string {
	switch {
	case e.feature == "kernel.config":
		return strings.TrimPrefix(e.name, "CONFIG_")
	case e.feature == "kernel.loadedmodule":
		return strings.ReplaceAll(e.name, "-", "_")
	case e.feature == "cpu.cpuid" && e.name == strings.ToLower(e.name): // Leave mixed case alone: VFPv4 is a real flag.
		return strings.ToUpper(e.name)
	}
	return e.name
}

// isFlag reports whether the element is only present or absent, and has no value.
func (e element) isFlag() bool {
	switch e.feature {
	case "kernel.loadedmodule", "kernel.enabledmodule":
		return true
	case "cpu.cpuid":
		return e.name != "AVX10_VERSION" // This is the feature's only attribute.
	}
	return false
}

// valueFault says why the element never has one of an expression's values, or returns "" if it may.
func (e element) valueFault(op nfd.MatchOp, value string) string {
	comparesExactly := op == nfd.MatchIn || op == nfd.MatchNotIn
	if comparesExactly && e == (element{"cpu.model", "vendor_id"}) {
		return cpuVendorFault(value)
	}
	digits, isID := idDigits[e]
	if !isID {
		return ""
	}
	if comparesExactly && (len(value) != digits || !isHex(value)) {
		return fmt.Sprintf("%.64q is never reported: the %s is %d lower-case hex digits%s", value, e.name, digits, e.idHint(value, digits))
	}
	if op == nfd.MatchInRegexp && !isHex(literalPrefix(value)) {
		return fmt.Sprintf("%.64q never matches: the %s is %d lower-case hex digits", value, e.name, digits)
	}
	return ""
}

func cpuVendorFault(value string) string {
	if reported, found := cpuVendors[strings.ToLower(value)]; found && reported != value {
		return fmt.Sprintf("%q is never reported: write %q", value, reported)
	}
	return ""
}

// idHint says how to write an ID, where that is certain. A short class gets no hint: it may be the start of a longer class.
func (e element) idHint(value string, digits int) string {
	id := policy.HexID(value).Digits()
	isPartOfClass := e.name == "class" && len(id) < digits
	if id == "" || !isHex(id) || len(id) > digits || isPartOfClass {
		return ""
	}
	return fmt.Sprintf("; write %q", strings.Repeat("0", digits-len(id))+id)
}

// isHex reports whether s has only lower-case hex digits. It is true for "".
func isHex(s string) bool { return strings.Trim(s, hexDigits) == "" }

// literalPrefix returns the text with which any match of a regular expression starts: ^0x8[01] gives 0x8.
// It returns "" if that is not known.
func literalPrefix(pattern string) string {
	const longest = 64 // A pattern for an ID is short. A long one, or one with a count such as {1000}, may be costly to compile.
	if len(pattern) > longest || strings.Contains(pattern, "{") {
		return ""
	}
	compiled, err := regexp.Compile(strings.TrimPrefix(pattern, "^"))
	if err != nil {
		return ""
	}
	prefix, _ := compiled.LiteralPrefix()
	return prefix
}

// declare records the features and elements of a NodeFeature, which rules may then use.
func (c *checker) declare(f *nfd.Features) {
	add := func(feature string, names iter.Seq[string]) {
		for name := range names {
			c.declared[element{feature, name}] = true
		}
	}
	for feature, set := range f.Flags {
		add(feature, maps.Keys(set.Elements))
	}
	for feature, set := range f.Attributes {
		add(feature, maps.Keys(set.Elements))
	}
	for feature, set := range f.Instances {
		for _, instance := range set.Elements {
			add(feature, maps.Keys(instance.Attributes))
		}
	}
	c.features = slices.Concat(
		c.features,
		slices.Sorted(maps.Keys(f.Flags)),
		slices.Sorted(maps.Keys(f.Attributes)),
		slices.Sorted(maps.Keys(f.Instances)),
	)
}
