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
	// maxNamesTested bounds the names of that feature that all rules' matchName terms test on one node. Each term
	// has its own test, so many such rules take quadratic time.
	maxNamesTested = 1_000_000
)

var errTooManyNames = fmt.Errorf("matchName: rules have tested more than %d names of %s on this node; the operator In has no such limit",
	maxNamesTested, backreferences)

// scope is the features that a rule sees.
type scope struct {
	reported features

	// matched holds the attributes of rule.matched. It is nil until a rule has been evaluated without error, or skipped as frozen.
	matched map[string]string
	// packed caches matched in packed form. It is nil if matched has changed since.
	packed      packed.Map
	namesTested int
}

// feature returns a feature that the node reports or, for rule.matched, all of earlier rules' output.
func (s *scope) feature(name string) (feature, bool) {
	f, ok := s.reported.lookup(name)
	if name != backreferences || s.matched == nil {
		return f, ok
	}
	if s.packed.IsNil() {
		s.packed = packed.Pack(s.matched)
	}
	f.attributes = s.packed
	return f, true
}

// featureFor is like feature, but includes only enough of earlier rules' output to decide t. With allHits, it includes everything that t
// matches. Packing all of that output for each rule in a chain would take quadratic time.
func (s *scope) featureFor(t *term, allHits bool) (f feature, exists bool, err error) {
	f, exists = s.reported.lookup(t.feature)
	if t.feature != backreferences || s.matched == nil {
		return f, exists, nil
	}
	names, err := s.namesFor(t, allHits)
	if err != nil {
		return f, true, err
	}
	part := map[string]string{}
	for _, name := range names {
		if value, ok := s.matched[name]; ok {
			part[name] = value
		}
	}
	f.attributes = packed.Pack(part)
	return f, true, nil
}

// namesFor returns the names to look up in earlier rules' output for t: those in its expressions, and those that pass its matchName.
func (s *scope) namesFor(t *term, allHits bool) (names []string, err error) {
	for _, e := range t.expressions {
		names = append(names, e.element)
	}
	if t.matchName == nil {
		return names, nil
	}
	if t.matchName.op == nfd.MatchIn {
		return append(names, t.matchName.values...), nil
	}
	if s.namesTested+len(s.matched) > maxNamesTested {
		return nil, errTooManyNames
	}
	s.namesTested += len(s.matched)
	hasEnoughHits := false
	for name := range s.matched {
		hit, err := t.matchName.onValue(name, true)
		// Include a name that causes an error, so that the term meets that error and reports it.
		if err != nil || (hit && !hasEnoughHits) {
			names = append(names, name)
			hasEnoughHits = !allHits // One name decides the term. Only templates need the rest.
		}
	}
	return names, nil
}

// remember adds a rule's output to rule.matched as it was written: keys get no default prefix, and @references are not resolved.
func (s *scope) remember(out output) {
	if s.matched == nil {
		reported, _ := s.reported.lookup(backreferences)
		s.matched = maps.Collect(reported.attributes.All())
	}
	if len(out.labels)+len(out.vars) > 0 {
		maps.Copy(s.matched, out.labels)
		maps.Copy(s.matched, out.vars)
		s.packed = packed.Map{}
	}
}
