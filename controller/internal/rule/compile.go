package rule

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/node"
)

// Object is a compiled NodeFeatureRule.
type Object struct {
	Name       string
	UID        types.UID
	Generation int64

	rules []*rule
}

// rule is one entry of a NodeFeatureRule's spec.rules, compiled.
type rule struct {
	source Source

	any []matcher // matchAny
	all matcher   // matchFeatures

	labels, vars, annotations, resources map[string]string
	taints                               []corev1.Taint
	labelsTemplate, varsTemplate         *lineTemplate // nil if there is none

	// defects say why the rule does not compile.
	defects []Refusal
}

// Compile compiles object, which must not be changed afterwards. It never fails: a rule that does not compile keeps its errors as defects,
// and [NewSet] freezes it.
func Compile(object *nfd.NodeFeatureRule) *Object {
	o := &Object{Name: object.Name, UID: object.UID, Generation: object.Generation}
	var patterns patternBudget // It limits the total size of the object's regular expressions.
	for i := range object.Spec.Rules {
		spec := &object.Spec.Rules[i]
		r := &rule{
			source:      Source{Object: object.Name, Index: i, Rule: spec.Name},
			labels:      spec.Labels,
			vars:        spec.Vars,
			annotations: spec.Annotations,
			resources:   spec.ExtendedResources,
			taints:      spec.Taints,
		}
		for j, entry := range spec.MatchAny {
			r.any = append(r.any, r.compileMatcher(fmt.Sprintf("matchAny[%d].matchFeatures", j), entry.MatchFeatures, &patterns))
		}
		r.all = r.compileMatcher("matchFeatures", spec.MatchFeatures, &patterns)
		r.labelsTemplate = r.compileTemplate("labelsTemplate", spec.LabelsTemplate)
		r.varsTemplate = r.compileTemplate("varsTemplate", spec.VarsTemplate)
		o.rules = append(o.rules, r)
	}
	return o
}

// noteDefect records err, unless it is nil, as a reason why the rule does not compile.
func (r *rule) noteDefect(field string, err error) {
	if err != nil {
		r.defects = append(r.defects, Refusal{Source: r.source, Item: field, Reason: err.Error()})
	}
}

// compileMatcher compiles one matchFeatures list. field is the path of the list within the rule, for error messages.
func (r *rule) compileMatcher(field string, terms nfd.FeatureMatcher, patterns *patternBudget) matcher {
	m := matcher{field: field}
	for i, spec := range terms {
		t := term{field: fmt.Sprintf("%s[%d]", field, i), feature: strings.ToLower(spec.Feature)}
		// Templates find the matches of cpu.cpuid under the domain cpu and the name cpuid. A feature with no dot has the name "".
		var dotted bool
		t.domain, t.name, dotted = strings.Cut(spec.Feature, ".")
		if !dotted {
			t.domain = t.feature
		}
		if set := spec.MatchExpressions; set != nil {
			t.hasExpressions = true // Even an empty matchExpressions is a test: see [term].
			for _, element := range slices.Sorted(maps.Keys(*set)) {
				e, err := compileExpression((*set)[element], patterns)
				r.noteDefect(t.field+".matchExpressions."+element, err)
				t.expressions = append(t.expressions, namedExpression{element, e})
			}
		}
		if spec.MatchName != nil {
			e, err := compileExpression(spec.MatchName, patterns)
			r.noteDefect(t.field+".matchName", err)
			t.matchName = &e
		}
		m.terms = append(m.terms, t)
	}
	return m
}

func (r *rule) compileTemplate(field, text string) *lineTemplate {
	if text == "" {
		return nil
	}
	t := &lineTemplate{field: field, text: text}
	r.noteDefect(field, t.compile())
	return t
}

// Set is a cluster's rules in the order of evaluation. [NewSet] makes one.
//
// A rule is frozen if it does not compile, reads the output of a frozen rule, or is past the limit on rules. It is not evaluated, and the
// keys that it could set are neither added to Nodes nor removed. So a typo in a rule does not take its labels off every Node.
type Set struct {
	rules []*rule
	// frozen[i] is nil unless rules[i] is frozen. defects say why rules are frozen.
	frozen  []*frozenRule
	defects []Refusal
	// allAsFrozen returns every rule as if it were frozen, since a frozenRule can tell from its text which keys it could set. The list is
	// made on first use, by MaySetLabel.
	allAsFrozen func() []*frozenRule
}

// NewSet returns the rules of all the objects, in the order of the objects' names.
func NewSet(objects ...*Object) *Set {
	s := new(Set)
	byName := func(a, b *Object) int { return cmp.Compare(a.Name, b.Name) }
	for _, o := range slices.SortedFunc(slices.Values(objects), byName) {
		s.rules = append(s.rules, o.rules...)
	}
	s.freeze() // This fills in s.frozen and s.defects.
	s.allAsFrozen = sync.OnceValue(func() (all []*frozenRule) {
		for _, r := range s.rules {
			all = append(all, newFrozenRule(r))
		}
		return all
	})
	return s
}

// MaySetLabel reports whether some rule could set a label, judging by the rules' text alone. It is for a node with no NodeFeature yet.
func (s *Set) MaySetLabel(key string) bool {
	return slices.ContainsFunc(s.allAsFrozen(), func(r *frozenRule) bool { return r.sets(node.Label, key) })
}

// Defects returns the reasons why rules are frozen. They are the same for every node.
func (s *Set) Defects() []Refusal { return s.defects }
