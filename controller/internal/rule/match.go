package rule

import (
	"fmt"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// matcher is a compiled matchFeatures: a list of terms that must all match.
type matcher struct {
	field string // such as matchAny[1].matchFeatures
	terms []term
}

// term is a condition on one feature. A feature's elements are flags (names, as in cpu.cpuid), attributes (names with values, as in
// kernel.version) and instances (a map of attributes for each, as in pci.device).
type term struct {
	field   string // such as matchFeatures[0]
	feature string // such as cpu.cpuid, in lower case for look-up
	// Templates find the matched elements under .<domain>.<name>, spelled as in the rule.
	domain, name string

	// hasExpressions is true if the term has matchExpressions, even an empty one. "matchExpressions: {}" matches every instance, so
	// templates see them all, and it fails on a pci.device with no instance. Without matchExpressions, no such test is made.
	hasExpressions bool
	expressions    []namedExpression // sorted by element, so that the first failure is always the same
	matchName      *expression       // nil if there is none
}

// namedExpression is one entry of matchExpressions: the name of an element, and the test of that element.
type namedExpression struct {
	element string
	expression
}

// matches is what templates see: the elements that matched, by domain and feature, as in matches["cpu"]["cpuid"].
type matches map[string]map[string][]map[string]string

// match tests the terms on the features in s. It returns the first term that does not match or gives an error, and nil if all match.
// If the rule has templates, match adds the matched elements to forTemplates. Otherwise forTemplates is nil.
func (m *matcher) match(s *scope, forTemplates matches) (failed *term, _ error) {
	for i := range m.terms {
		t := &m.terms[i]
		// featureFor may leave out elements that cannot change the answer, unless templates need them.
		f, exists, err := s.featureFor(t, forTemplates != nil)
		if err != nil || !exists {
			return t, err // A missing feature fails the term, even for DoesNotExist.
		}
		var matched *hits // this term's matched elements
		if forTemplates != nil {
			matched = new(hits)
		}
		if ok, err := t.match(f, matched); !ok {
			return t, err
		}
		if forTemplates != nil {
			// A device chooses its own strings. In a template's output, a line break would start another label, and a leading @ would
			// refer to a feature. So escape both, but keep the @ in backreferences (earlier rules' output), which a rule's author wrote.
			matched.escape(t.feature == backreferences)
			if forTemplates[t.domain] == nil {
				forTemplates[t.domain] = map[string][]map[string]string{}
			}
			forTemplates[t.domain][t.name] = append(forTemplates[t.domain][t.name], matched.elements...)
		}
	}
	return nil, nil
}

// match reports whether a feature satisfies both the term's expressions and its matchName. The expressions must all hold among the flags
// and attributes, or all hold in one instance. It adds the matched elements to matched, whose methods do nothing if it is nil.
func (t *term) match(f feature, matched *hits) (bool, error) {
	if t.hasExpressions {
		inFlagsOrAttributes, err := t.matchFlagsAndAttributes(f, matched)
		if err != nil {
			return false, err
		}
		inInstances, err := t.matchInstances(f.instances, matched)
		if err != nil {
			return false, err
		}
		if !inFlagsOrAttributes && !inInstances {
			return false, nil
		}
	}
	if t.matchName == nil {
		return true, nil
	}
	return matchNames(*t.matchName, f, matched)
}

// matchFlagsAndAttributes reports whether every expression holds among a feature's flags and attributes. A feature may have both kinds,
// and an expression needs to hold for only one of those that it has. DoesNotExist is the exception: with a flag AVX and no attribute of
// that name, it holds for the attributes, and yet AVX exists.
//
// The caller must pass an empty matched, because a failed expression clears the whole list.
func (t *term) matchFlagsAndAttributes(f feature, matched *hits) (bool, error) {
	hasFlags, hasAttributes := !f.flags.IsNil(), !f.attributes.IsNil()
	if !hasFlags && !hasAttributes {
		return false, nil
	}
	for _, e := range t.expressions {
		isFlag := f.flags.Has(e.element)
		value, isAttribute := f.attributes.Lookup(e.element)
		valuePasses, err := e.onValue(value, isAttribute)
		if err != nil {
			return false, fmt.Errorf("%s: %w", e.element, err)
		}
		satisfiedByFlag := hasFlags && e.onFlag(isFlag)
		satisfiedByAttribute := hasAttributes && valuePasses
		satisfied := satisfiedByFlag || satisfiedByAttribute
		wronglyExists := e.op == nfd.MatchDoesNotExist && (isFlag || isAttribute)
		if wronglyExists || !satisfied {
			matched.clear()
			return false, nil
		}
		if satisfiedByFlag {
			matched.addFlag(e.element)
		}
		if satisfiedByAttribute {
			matched.addAttribute(e.element, value)
		}
	}
	return true, nil
}

// matchInstances reports whether some instance satisfies every expression. It goes on after the first such instance, since an error in any
// instance is an error of the rule.
func (t *term) matchInstances(instances packed.List, matched *hits) (bool, error) {
	found := false
	for instance := range instances.All() {
		ok, err := t.matchInstance(instance)
		if err != nil {
			return false, err
		}
		if ok {
			found = true
			matched.addInstance(instance)
		}
	}
	return found, nil
}

func (t *term) matchInstance(instance packed.Map) (bool, error) {
	for _, e := range t.expressions {
		ok, err := e.onValue(instance.Lookup(e.element))
		if err != nil {
			return false, fmt.Errorf("%s: %w", e.element, err)
		}
		if !ok {
			return false, nil
		}
	}
	return true, nil
}

// matchNames evaluates a matchName: it reports whether the name of some flag, attribute, or attribute of an instance satisfies e.
func matchNames(e expression, f feature, matched *hits) (bool, error) {
	flags, err := e.matchingNames(f.flags)
	if err != nil {
		return false, err
	}
	attributes, err := e.matchingNames(f.attributes)
	if err != nil {
		return false, err
	}
	matched.addSortedByName(flags, attributes, f.attributes)

	found := len(flags) > 0 || len(attributes) > 0
	for instance := range f.instances.All() {
		names, err := e.matchingNames(instance)
		if err != nil {
			return false, err
		}
		if len(names) > 0 {
			found = true
			matched.addInstance(instance)
		}
	}
	return found, nil
}

// matchingNames returns the names that pass e. It tests each name as if that were the value of an element that exists.
func (e expression) matchingNames(elements packed.Map) (names []string, err error) {
	for name := range elements.All() {
		ok, err := e.onValue(name, true)
		if err != nil {
			return nil, fmt.Errorf("matchName: %w", err)
		}
		if ok {
			names = append(names, name)
		}
	}
	return names, nil
}
