package rule

import (
	"fmt"
	"maps"

	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

const (
	// backreferences is the feature through which rules see earlier rules' output.
	backreferences = "rule.matched"
	// maxNamesTested bounds how many names in rule.matched are tested on one node, by the matchName terms of all rules together. Each such
	// term tests every name that earlier rules have set, so many such rules take quadratic time.
	maxNamesTested = 1_000_000
)

var errTooManyNames = fmt.Errorf("matchName: rules have tested more than %d names of %s on this node; the operator In has no such limit",
	maxNamesTested, backreferences)

// scope is the features that a rule sees on one node: those that the node reports, and rule.matched, whose attributes are the labels and
// vars of the rules that have matched so far.
type scope struct {
	reported features

	// matched holds the attributes of rule.matched. It is nil until the first call of remember, which makes that feature exist.
	matched map[string]string
	// packedMatched caches matched as a packed.Map, which is how a feature holds attributes. It is nil if matched has changed since.
	packedMatched packed.Map
	// namesTested counts towards maxNamesTested.
	namesTested int
}

// feature returns a feature that the node reports or, for rule.matched, all of earlier rules' output.
func (s *scope) feature(name string) (feature, bool) {
	f, ok := s.reported.lookup(name)
	if name != backreferences || s.matched == nil {
		return f, ok
	}
	if s.packedMatched.IsNil() {
		s.packedMatched = packed.Pack(s.matched)
	}
	f.attributes = s.packedMatched
	return f, true
}

// featureFor returns the feature that a term tests. For rule.matched, it returns only the attributes that are needed to decide the term,
// because packing all of them again for each rule would take quadratic time. needAllMatches is true for a rule with templates, which must
// see every attribute that the term matches.
func (s *scope) featureFor(t *term, needAllMatches bool) (f feature, exists bool, err error) {
	f, exists = s.reported.lookup(t.feature)
	if t.feature != backreferences || s.matched == nil {
		return f, exists, nil
	}
	names, err := s.namesFor(t, needAllMatches)
	if err != nil {
		return f, true, err
	}
	needed := map[string]string{}
	for _, name := range names {
		if value, ok := s.matched[name]; ok {
			needed[name] = value
		}
	}
	f.attributes = packed.Pack(needed)
	return f, true, nil
}

// namesFor returns the names to look up in earlier rules' output for t: those in its expressions, and those that pass its matchName.
func (s *scope) namesFor(t *term, needAllMatches bool) (names []string, err error) {
	for _, e := range t.expressions {
		names = append(names, e.element)
	}
	if t.matchName == nil {
		return names, nil
	}
	if t.matchName.op == nfd.MatchIn { // The operator In lists the names that pass, so none has to be tested.
		return append(names, t.matchName.values...), nil
	}
	if s.namesTested+len(s.matched) > maxNamesTested {
		return nil, errTooManyNames
	}
	s.namesTested += len(s.matched)
	// One name that passes decides the term, so only a rule with templates needs the rest.
	hasEnough := false
	for name := range s.matched {
		passes, err := t.matchName.onValue(name, true) // true says that the element exists.
		// Include a name that causes an error, so that the term meets that error and reports it.
		if err != nil || (passes && !hasEnough) {
			names = append(names, name)
			hasEnough = !needAllMatches
		}
	}
	return names, nil
}

// remember adds a rule's output to rule.matched as it was written: keys get no default prefix, and @references are not resolved.
func (s *scope) remember(out output) {
	if s.matched == nil { // Start from what the node itself reports under that name, which is usually nothing.
		reported, _ := s.reported.lookup(backreferences)
		s.matched = maps.Collect(reported.attributes.All())
	}
	if len(out.labels)+len(out.vars) > 0 {
		maps.Copy(s.matched, out.labels)
		maps.Copy(s.matched, out.vars)
		s.packedMatched = packed.Map{}
	}
}
