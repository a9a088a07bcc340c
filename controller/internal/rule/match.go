package rule

import (
	"fmt"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// matcher is a list of terms that must all match.
type matcher struct {
	field string // such as matchAny[1].matchFeatures
	terms []term
}

// term is a condition on one feature. A feature's elements are its flags, its attributes and its instances.
type term struct {
	field   string
	feature string // lower case, for look-up
	// Templates find the matched elements under .<domain>.<name>, spelled as in the rule.
	domain, name string

	hasExpressions bool              // an empty set is not the same as none
	expressions    []namedExpression // sorted by element, so that the first failure is always the same
	matchName      *expression
}

type namedExpression struct {
	element string
	expression
}

// matches is what templates see: the elements that matched, by domain and feature.
type matches map[string]map[string][]map[string]string

// match returns the first term that does not match or cannot be evaluated, or nil if all terms match.
// It adds the matched elements to found, unless found is nil.
func (m *matcher) match(s *scope, found matches) (failed *term, _ error) {
	for i := range m.terms {
		t := &m.terms[i]
		f, exists, err := s.featureFor(t, found != nil)
		if err != nil || !exists {
			return t, err // A missing feature fails the term, even for DoesNotExist.
		}
		var h *hits
		if found != nil {
			h = new(hits)
		}
		if ok, err := t.match(f, h); !ok {
			return t, err
		}
		if found != nil {
			h.escape(t.feature == backreferences)
			if found[t.domain] == nil {
				found[t.domain] = map[string][]map[string]string{}
			}
			found[t.domain][t.name] = append(found[t.domain][t.name], h.elements...)
		}
	}
	return nil, nil
}

// match reports whether a feature satisfies the term's expressions and its matchName. It adds the matched elements to h, which may be nil.
func (t *term) match(f feature, h *hits) (bool, error) {
	if t.hasExpressions {
		inFlagsOrAttributes, err := t.matchFlagsAndAttributes(f, h)
		if err != nil {
			return false, err
		}
		inInstances, err := t.matchInstances(f.instances, h)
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
	return matchNames(*t.matchName, f, h)
}

// matchFlagsAndAttributes tests flags and attributes as one set: either may satisfy an expression, but DoesNotExist must
// be true of both. It must be called while h is empty, because it clears h if it fails.
func (t *term) matchFlagsAndAttributes(f feature, h *hits) (bool, error) {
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
			h.clear()
			return false, nil
		}
		if satisfiedByFlag {
			h.flag(e.element)
		}
		if satisfiedByAttribute {
			h.attribute(e.element, value)
		}
	}
	return true, nil
}

// matchInstances looks for instances that satisfy every expression. It visits all
// of them, since an error in any is an error of the rule.
func (t *term) matchInstances(instances packed.List, h *hits) (bool, error) {
	found := false
	for instance := range instances.All() {
		ok, err := t.matchInstance(instance)
		if err != nil {
			return false, err
		}
		if ok {
			found = true
			h.instance(instance)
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

// matchNames tests the names of flags, attributes and instances' attributes.
func matchNames(e expression, f feature, h *hits) (bool, error) {
	flags, err := e.matchingNames(f.flags)
	if err != nil {
		return false, err
	}
	attributes, err := e.matchingNames(f.attributes)
	if err != nil {
		return false, err
	}
	h.byName(flags, attributes, f.attributes)

	found := len(flags) > 0 || len(attributes) > 0
	for instance := range f.instances.All() {
		names, err := e.matchingNames(instance)
		if err != nil {
			return false, err
		}
		if len(names) > 0 {
			found = true
			h.instance(instance)
		}
	}
	return found, nil
}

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
