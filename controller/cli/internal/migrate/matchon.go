package migrate

import (
	"maps"
	"slices"
	"strings"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
)

// Old versions of Node Feature Discovery wrote nfd-worker's custom rules with matchOn. This file converts those to the current format:
//
//	{name: x, matchOn: [{loadedKMod: [kvm]}]}
//
// becomes a rule with the label custom-x, whose matchAny tests the feature kernel.loadedmodule for kvm.

// A writtenRule is a rule in either of nfd-worker's formats. The older format has only name, value and matchOn.
type writtenRule struct {
	customRule
	Value   *string    `json:"value"`
	MatchOn []oldMatch `json:"matchOn"`
}

// An oldMatch is an entry of matchOn. All of its parts must match.
type oldMatch struct {
	PCIID      expressionSet `json:"pciId"`
	USBID      expressionSet `json:"usbId"`
	LoadedKMod expressionSet `json:"loadedKMod"`
	CPUID      expressionSet `json:"cpuId"`
	KConfig    expressionSet `json:"kConfig"`
	NodeName   *expression   `json:"nodename"`
}

// inNewFormat converts a rule with matchOn to the newer format, and returns any other rule as it is.
func (m *nfdImport) inNewFormat(at location, written *writtenRule) customRule {
	if written.MatchOn == nil {
		if written.Value != nil {
			m.noteDifference(at.in(".value"), "is ignored, as nfd-worker ignores it in a rule with no matchOn")
		}
		return written.customRule
	}
	for _, field := range []string{"labels", "labelsTemplate", "vars", "varsTemplate", "matchFeatures", "matchAny"} {
		if fieldAt := at.in(".%s", field); fieldAt.isSet() {
			m.noteDifference(fieldAt, "is ignored, as nfd-worker ignores it beside matchOn")
		}
	}
	label := written.Name
	if !strings.Contains(label, "/") { // nfd-worker prefixed the label with its source's name, unless the label had a domain.
		label = "custom-" + label
	}
	value := "true"
	if written.Value != nil {
		value = *written.Value
	}
	converted := customRule{Name: written.Name, Labels: map[string]string{label: value}}
	for i := range written.MatchOn {
		terms := m.terms(at.in(".matchOn[%d]", i), &written.MatchOn[i])
		if len(terms) == 0 { // This entry matches every node, so the others make no difference.
			converted.MatchAny = nil
			break
		}
		converted.MatchAny = append(converted.MatchAny, customMatch{terms})
	}
	return converted
}

// terms converts an entry of matchOn to items for matchFeatures: one for each field that the entry sets.
func (m *nfdImport) terms(at location, old *oldMatch) []customTerm {
	var nodeName expressionSet
	if old.NodeName != nil {
		// In matchOn, node names are regular expressions.
		if old.NodeName.Op == nfd.MatchIn {
			old.NodeName.Op = nfd.MatchInRegexp
		}
		nodeName = expressionSet{"nodename": *old.NodeName}
	}
	for _, option := range slices.Sorted(maps.Keys(old.KConfig)) {
		old.KConfig[option] = m.kernelOption(at.in(".kConfig"), option, old.KConfig[option])
	}
	terms := []customTerm{
		{Feature: "pci.device", MatchExpressions: old.PCIID},
		{Feature: "usb.device", MatchExpressions: old.USBID},
		{Feature: "kernel.loadedmodule", MatchExpressions: old.LoadedKMod},
		{Feature: "cpu.cpuid", MatchExpressions: old.CPUID},
		{Feature: "kernel.config", MatchExpressions: old.KConfig},
		{Feature: "system.name", MatchExpressions: nodeName},
	}
	isUnset := func(t customTerm) bool { return t.MatchExpressions == nil }
	return slices.DeleteFunc(terms, isUnset)
}

// kernelOption converts a test of a kernel config option. For an option that is built in or is a module, matchOn compared with
// the value "true", whereas the current format compares with y or m.
func (m *nfdImport) kernelOption(at location, option string, e expression) expression {
	if e.Op == nfd.MatchIsTrue {
		return expression{nfd.MatchIn, values{"y", "m"}}
	}
	if e.Op == nfd.MatchInRegexp || slices.Contains(e.Value, "y") || slices.Contains(e.Value, "m") {
		m.noteDifference(at, `%s now has the value y or m where matchOn saw "true", so the rule may match other nodes`, option)
	}
	if i := slices.Index(e.Value, "true"); i >= 0 && e.Op != nfd.MatchInRegexp {
		e.Value = slices.Replace(e.Value, i, i+1, "y", "m")
	}
	return e
}
