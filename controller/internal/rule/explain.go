package rule

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/suggest"
)

// This file tells a user why a rule did or did not set a key on a node, as in "cpu.cpuid has no AVX".

// Step is the outcome of one rule, with an explanation for the user.
type Step struct {
	Outcome
	Detail string
}

// Trace evaluates the rules on a node, and returns a Step for each rule that could set the key, in the order of evaluation.
func (s *Set) Trace(in Input, key node.Key) (steps []Step) {
	var setters []int // indexes into s.rules
	for i, r := range s.rules {
		// The frozenRule wrapper can tell from a rule's text alone which keys the rule could set.
		if newFrozenRule(r).sets(key.Kind, key.Name) {
			setters = append(setters, i)
		}
	}
	if len(setters) == 0 {
		return nil
	}
	details := map[Source]string{}
	// The callback gets each rule's outcome, with the features that the rule saw. Limits only filter the output, so the defaults will do.
	result := s.evaluate(in, Limits{}, func(r *rule, seen *scope, o Outcome) {
		if o.Verdict == Unmatched {
			details[r.source] = r.whyNot(seen, o.Field)
		}
	})
	for _, refusal := range slices.Backward(slices.Concat(s.defects, result.Refusals)) {
		// A refusal with no kind says why a whole rule failed. The loop runs backward, so that each rule keeps its first such refusal.
		if refusal.Kind == "" {
			details[refusal.Source] = refusal.Item + ": " + refusal.Reason
		}
	}
	for _, i := range setters {
		steps = append(steps, Step{result.Outcomes[i], details[s.rules[i].source]})
	}
	return steps
}

// whyNot explains why a rule did not match. field is the path of the term that failed, which is a condition on one feature. If that term is
// within matchAny, every entry of matchAny has failed, so each is explained.
func (r *rule) whyNot(s *scope, field string) string {
	matchers := []matcher{r.all} // This is the rule's matchFeatures.
	if strings.HasPrefix(field, "matchAny") {
		matchers = r.any
	}
	var reasons []string
	for _, m := range matchers {
		if failed, _ := m.match(s, nil); failed != nil { // With nil, match does not collect the elements that matched.
			reasons = append(reasons, failed.field+": "+failed.whyNot(s))
		}
	}
	return strings.Join(reasons, "; ")
}

// whyNot explains why a term did not match. It tries each expression alone, then all of them together, and blames matchName if
// they pass.
func (t *term) whyNot(s *scope) string {
	f, exists := s.feature(t.feature)
	if !exists {
		return "the node has no feature " + t.feature + hint(t.feature)
	}
	for _, e := range t.expressions {
		alone := term{hasExpressions: true, expressions: []namedExpression{e}}
		if ok, _ := alone.match(f, nil); !ok {
			return t.whyExpressionFails(e, f)
		}
	}
	withoutName := term{hasExpressions: t.hasExpressions, expressions: t.expressions}
	if ok, _ := withoutName.match(f, nil); !ok {
		return fmt.Sprintf("no single instance of %s passes all the expressions", t.feature)
	}
	return fmt.Sprintf("no name in %s passes matchName", t.feature)
}

func (t *term) whyExpressionFails(e namedExpression, f feature) string {
	value, isAttribute := f.attributes.Lookup(e.element)
	onlyInstances := f.flags.IsNil() && f.attributes.IsNil()
	switch {
	case isAttribute: // kernel.version has major="5", which fails Gt
		return fmt.Sprintf("%s has %s=%.64q, which fails %s", t.feature, e.element, value, e.op)
	case f.flags.Has(e.element): // cpu.cpuid has the flag AVX, which fails DoesNotExist
		return fmt.Sprintf("%s has the flag %s, which fails %s", t.feature, e.element, e.op)
	case onlyInstances: // no instance of pci.device passes In on vendor
		return fmt.Sprintf("no instance of %s passes %s on %s", t.feature, e.op, e.element)
	default: // cpu.cpuid has no AVX
		return fmt.Sprintf("%s has no %s", t.feature, e.element)
	}
}

// hint suggests a similar feature name. A built-in name gets no suggestion: it is spelled correctly,
// and the node just lacks the hardware.
func hint(feature string) string {
	if slices.Contains(discovery.FeatureNames(), feature) {
		return ""
	}
	return suggest.DidYouMean(feature, discovery.FeatureNames())
}

// FeatureNames returns the names of the features that a node reports.
func (in Input) FeatureNames() []string {
	names := make([]string, len(in.features))
	for i, f := range in.features {
		names[i] = f.name
	}
	return names
}

// Unreported returns a refusal for each term whose feature is not in reported. Such a term matches on no node.
func (s *Set) Unreported(reported []string) (all []Refusal) {
	for _, r := range s.rules {
		for _, t := range r.terms() {
			// No node reports backreferences (rule.matched): that feature holds the output of earlier rules.
			if t.feature != backreferences && !slices.Contains(reported, t.feature) {
				all = append(all, Refusal{Source: r.source, Item: t.field, Reason: "no node has the feature " + t.feature + hint(t.feature)})
			}
		}
	}
	return all
}

// terms returns every term of the rule's matchAny and matchFeatures.
func (r *rule) terms() (all []term) {
	for _, m := range r.any {
		all = append(all, m.terms...)
	}
	return append(all, r.all.terms...)
}
