package rule

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/node"
)

// A rule that cannot be evaluated, for example because of a typo, is frozen: the keys that it could set stay on every Node as they are.
// This file finds the frozen rules, and works out from their text which keys those are.

// maxRules bounds the rules that are evaluated, over all objects.
const maxRules = 5000

// frozenRule is a rule that cannot be evaluated, with the keys that it could set.
type frozenRule struct {
	*rule
	// labelKeys and varKeys match the keys that the rule's labelsTemplate and varsTemplate could yield. Each is nil without that template.
	labelKeys, varKeys *regexp.Regexp
}

func newFrozenRule(r *rule) *frozenRule {
	return &frozenRule{r, r.labelsTemplate.keyPattern(), r.varsTemplate.keyPattern()}
}

// freeze finds the rules that are past the limit or do not compile, and the rules that depend on them. If the dependent rules were
// evaluated, a typo in one rule would remove another rule's labels from every node, or trigger a taint that is conditional on a var being
// absent.
//
// It sets s.frozen[i] for each such s.rules[i], and leaves the others nil. It adds the reasons to s.defects.
func (s *Set) freeze() {
	s.frozen = make([]*frozenRule, len(s.rules))
	var earlier []*frozenRule // the rules that have been frozen so far
	for i, r := range s.rules {
		if i >= maxRules {
			s.frozen[i] = newFrozenRule(r)
			if i == maxRules || r.source.Index == 0 { // Report the limit once for each NodeFeatureRule. Index is the rule's place in it.
				reason := fmt.Sprintf("only the cluster's first %d rules are evaluated", maxRules)
				s.defects = append(s.defects, Refusal{Source: r.source, Item: "spec.rules", Reason: reason})
			}
			continue
		}
		defects := r.defects // These say why the rule does not compile.
		if len(defects) == 0 {
			defects = r.dependsOn(earlier)
		}
		if len(defects) > 0 {
			s.defects = append(s.defects, defects...)
			s.frozen[i] = newFrozenRule(r)
			earlier = append(earlier, s.frozen[i])
		}
	}
}

// dependsOn returns a defect if r matches on something that a frozen rule could set. A rule reads the labels and vars of earlier rules,
// its backreferences, through the feature rule.matched.
func (r *rule) dependsOn(frozen []*frozenRule) []Refusal {
	for _, t := range r.terms() {
		if t.feature != backreferences {
			continue
		}
		for _, f := range frozen {
			if f.couldAffect(&t) {
				reason := fmt.Sprintf("reads the output of %s, which cannot be evaluated", f.source)
				return []Refusal{{Source: r.source, Item: t.field, Reason: reason}}
			}
		}
	}
	return nil
}

// couldAffect reports whether f's labels or vars could change the result of t, a term on the feature rule.matched. A term can name the
// keys that it tests, in its expressions, and it can test the names of all keys, with matchName.
func (f *frozenRule) couldAffect(t *term) bool {
	if slices.ContainsFunc(t.expressions, func(e namedExpression) bool { return f.setsBackreference(e.element) }) {
		return true
	}
	if t.matchName == nil {
		return false
	}
	for _, keys := range []map[string]string{f.labels, f.vars} {
		for key := range keys {
			// matchName tests a key's name as if that were a value, and true says that the value exists. An error changes the result too.
			if ok, err := t.matchName.onValue(key, true); ok || err != nil {
				return true
			}
		}
	}
	return f.labelKeys != nil || f.varKeys != nil // A template's keys cannot be listed, so assume that one passes matchName.
}

// setsBackreference reports whether f could give rule.matched an element with this key.
func (f *frozenRule) setsBackreference(key string) bool {
	return hasKey(f.labels, f.labelKeys, key) || hasKey(f.vars, f.varKeys, key)
}

// sets reports whether f could set a key on a Node. The key is given in full, but a rule may write it without the default prefix,
// feature.node.kubernetes.io/.
func (f *frozenRule) sets(kind node.Kind, key string) bool {
	hasEitherSpelling := func(static map[string]string, pattern *regexp.Regexp) bool {
		return hasKey(static, pattern, key) || hasKey(static, pattern, strings.TrimPrefix(key, defaultPrefix))
	}
	switch kind {
	case node.Label:
		return hasEitherSpelling(f.labels, f.labelKeys)
	case node.Annotation:
		return hasEitherSpelling(f.annotations, nil)
	case node.Resource:
		return hasEitherSpelling(f.resources, nil)
	default: // node.Taint
		return slices.ContainsFunc(f.taints, func(t corev1.Taint) bool { return node.TaintKey(t).Name == key })
	}
}

// hasKey reports whether key is among a rule's literal keys, or matches the pattern of its template's keys. pattern may be nil.
func hasKey(static map[string]string, pattern *regexp.Regexp, key string) bool {
	_, ok := static[key]
	return ok || (pattern != nil && pattern.MatchString(key))
}
