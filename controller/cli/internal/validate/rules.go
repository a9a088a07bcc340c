package validate

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/suggest"
)

// checkRules checks a NodeFeatureRule in three steps: its rules must compile, the controller must allow the labels and other outputs
// that they ask for, and they should name only features that nodes report.
func (c *checker) checkRules(o *object, value *nfd.NodeFeatureRule) {
	compiled := rule.Compile(value)
	for _, defect := range rule.NewSet(compiled).Defects() {
		c.add(o, Error, ruleField(defect.Source.Index)+"."+defect.Item, "%s", defect.Reason)
	}

	// Without the controller's config, assume that taints are allowed. checkRule warns about them instead.
	limits := rule.Limits{EnableTaints: true}
	if c.options.Config != nil {
		limits = c.options.Config.Limits()
	}
	// A rule may not set a resource that a DevicePolicy advertises. Advertiser names that policy, if it is among the files.
	limits.Advertiser = func(resource string) (string, bool) {
		name, ok := c.advertisers[resource]
		return name, ok
	}
	for _, refusal := range compiled.Forbidden(limits) {
		field := outputField(o, &value.Spec.Rules[refusal.Source.Index], refusal)
		c.add(o, Error, field, "%s", refusal.Reason)
	}

	for i := range value.Spec.Rules {
		c.checkRule(o, ruleField(i), &value.Spec.Rules[i])
	}
}

func (c *checker) checkRule(o *object, field string, r *nfd.Rule) {
	c.checkTerms(o, field+".matchFeatures", r.MatchFeatures)
	for i, entry := range r.MatchAny {
		c.checkTerms(o, fmt.Sprintf("%s.matchAny[%d].matchFeatures", field, i), entry.MatchFeatures)
	}
	c.checkReferences(o, field+".labels.", r.Labels)
	c.checkReferences(o, field+".extendedResources.", r.ExtendedResources)
	if len(r.Taints) > 0 && c.options.Config == nil {
		c.add(o, Warning, field+".taints", "are set only if the controller has enableTaints; give --config to check that")
	}
}

func (c *checker) checkTerms(o *object, field string, terms nfd.FeatureMatcher) {
	for i, term := range terms {
		if term.Feature != "" {
			c.checkFeatureName(o, fmt.Sprintf("%s[%d].feature", field, i), strings.ToLower(term.Feature))
			c.checkTerm(o, fmt.Sprintf("%s[%d]", field, i), &term)
		}
	}
}

// checkReferences checks the values that are copied from a feature, such as @kernel.version.major. prefix is the path of the map.
func (c *checker) checkReferences(o *object, prefix string, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		reference, isReference := strings.CutPrefix(values[key], "@")
		parts := strings.SplitN(reference, ".", 3)
		if !isReference || len(parts) != 3 {
			continue
		}
		e := element{feature: parts[0] + "." + parts[1], name: parts[2]} // kernel.version, and major
		c.checkFeatureName(o, prefix+key, e.feature)
		c.warnIf(o, prefix+key, c.nameFault(e)) // nameFault says why no node has that element, or is empty.
	}
}

// outputField returns the path of the field that holds a refused label, annotation, resource or taint, such as spec.rules[0].labels.gpu.
// The refusal names a key in full, but the rule may have left out the default prefix, feature.node.kubernetes.io/.
func outputField(o *object, r *nfd.Rule, refusal rule.Refusal) string {
	field := ruleField(refusal.Source.Index)
	for i, taint := range r.Taints {
		if refusal.Kind == node.Taint && refusal.Item == node.TaintKey(taint).Name {
			return fmt.Sprintf("%s.taints[%d]", field, i)
		}
	}
	switch refusal.Kind {
	case node.Label:
		field += ".labels."
	case node.Annotation:
		field += ".annotations."
	case node.Resource:
		field += ".extendedResources."
	default:
	}
	if o.document.Has(field + refusal.Item) {
		return field + refusal.Item
	}
	return field + strings.TrimPrefix(refusal.Item, nfd.FeatureLabelNs+"/")
}

func ruleField(index int) string { return fmt.Sprintf("spec.rules[%d]", index) }

// checkFeatureName checks a feature name. A misspelled built-in name is an error. Any other unknown name is
// only a warning, because a third party may supply it.
func (c *checker) checkFeatureName(o *object, field, name string) {
	if discovery.MatchesAny(c.features, name) { // c.features lists every feature that rules may name.
		return
	}
	source, _, _ := strings.Cut(name, ".")
	hint := suggest.DidYouMean(name, c.features)
	if hint != "" && isLikeBuiltInSource(source) {
		c.add(o, Error, field, "unknown feature %.80q%s", name, hint)
	} else {
		c.add(o, Warning, field, "%.80q is not built in, so it needs a third party's NodeFeature, which --feature declares%s", name, hint)
	}
}

// isLikeBuiltInSource reports whether source, the first part of a feature's name, is built in or is a misspelling of a built-in source.
// A short name counts only if it has the same letters: pic is a misspelling of pci, but gpu is not a misspelling of cpu.
func isLikeBuiltInSource(source string) bool {
	const short = 3
	for _, builtIn := range append(discovery.SourceNames(), "rule") { // The feature rule.matched has the outputs of earlier rules.
		if sortedLetters(source) == sortedLetters(builtIn) {
			return true
		}
		if len(source) > short && suggest.DidYouMean(source, []string{builtIn}) != "" {
			return true
		}
	}
	return false
}

func sortedLetters(word string) string {
	letters := []byte(strings.ToLower(word))
	slices.Sort(letters)
	return string(letters)
}
