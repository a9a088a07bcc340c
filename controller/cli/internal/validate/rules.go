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

func ruleField(index int) string { return fmt.Sprintf("spec.rules[%d]", index) }

func (c *checker) rules(o *object, value *nfd.NodeFeatureRule) {
	compiled := rule.Compile(value)
	for _, defect := range rule.NewSet(compiled).Defects() {
		c.add(o, Error, ruleField(defect.Source.Index)+"."+defect.Item, "%s", defect.Reason)
	}

	limits := rule.Limits{EnableTaints: true}
	if c.Config != nil {
		limits = c.Config.Limits()
	}
	limits.Advertiser = func(resource string) (string, bool) {
		name, ok := c.advertisers[resource]
		return name, ok
	}
	for _, refusal := range compiled.Forbidden(limits) {
		c.add(o, Error, outputField(o, &value.Spec.Rules[refusal.Source.Index], refusal), "%s", refusal.Reason)
	}

	for i := range value.Spec.Rules {
		c.rule(o, ruleField(i), &value.Spec.Rules[i])
	}
}

// outputField returns the field in which a refused output was written. The rule may have left out the default prefix.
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
	if o.Has(field + refusal.Item) {
		return field + refusal.Item
	}
	return field + strings.TrimPrefix(refusal.Item, nfd.FeatureLabelNs+"/")
}

func (c *checker) rule(o *object, field string, r *nfd.Rule) {
	c.terms(o, field+".matchFeatures", r.MatchFeatures)
	for i, entry := range r.MatchAny {
		c.terms(o, fmt.Sprintf("%s.matchAny[%d].matchFeatures", field, i), entry.MatchFeatures)
	}
	c.references(o, field+".labels.", r.Labels)
	c.references(o, field+".extendedResources.", r.ExtendedResources)
	if len(r.Taints) > 0 && c.Config == nil {
		c.add(o, Warning, field+".taints", "are set only if the controller has enableTaints; give --config to check that")
	}
}

func (c *checker) terms(o *object, field string, terms nfd.FeatureMatcher) {
	for i, term := range terms {
		if term.Feature != "" {
			c.feature(o, fmt.Sprintf("%s[%d].feature", field, i), strings.ToLower(term.Feature))
			c.term(o, fmt.Sprintf("%s[%d]", field, i), &term)
		}
	}
}

// references checks the values of the form @<domain>.<feature>.<element>.
func (c *checker) references(o *object, prefix string, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		reference, isReference := strings.CutPrefix(values[key], "@")
		parts := strings.SplitN(reference, ".", 3)
		if !isReference || len(parts) != 3 {
			continue
		}
		e := element{feature: parts[0] + "." + parts[1], name: parts[2]}
		c.feature(o, prefix+key, e.feature)
		c.warnIf(o, prefix+key, c.nameFault(e))
	}
}

// feature checks a feature name. A misspelled built-in name is an error. Any other unknown name is
// only a warning, because a third party may supply it.
func (c *checker) feature(o *object, field, name string) {
	if discovery.MatchesAny(c.features, name) {
		return
	}
	source, _, _ := strings.Cut(name, ".")
	if hint := suggest.DidYouMean(name, c.features); hint != "" && isOurs(source) {
		c.add(o, Error, field, "unknown feature %.80q%s", name, hint)
	} else {
		c.add(o, Warning, field, "%.80q is not built in, so it needs a third party's NodeFeature, which --feature declares%s", name, hint)
	}
}

// isOurs reports whether source is a built-in source or a misspelling of one. A short name counts only if
// it has the same letters: pic is a misspelling of pci, but gpu is not a misspelling of cpu.
func isOurs(source string) bool {
	const short = 3
	for _, ours := range append(discovery.SourceNames(), "rule") {
		if sortedLetters(source) == sortedLetters(ours) {
			return true
		}
		if len(source) > short && suggest.DidYouMean(source, []string{ours}) != "" {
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
