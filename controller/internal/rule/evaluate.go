package rule

import (
	"maps"
	"slices"
)

// Evaluate runs the rules once, in order, on one node's reports. It collects the labels, annotations, resources and taints that the
// reports and the matching rules ask for, and then checks each against the limits.
func (s *Set) Evaluate(in Input, limits Limits) *Result {
	return s.evaluate(in, limits, func(*rule, *scope, Outcome) {})
}

// evaluate is Evaluate with a callback. It calls observe for each rule that it runs, with the scope: the features that the rule saw.
//
// A rule sees the labels and vars of earlier rules as the feature rule.matched. That feature exists from the first call of remember, and
// until then every term on it fails, even DoesNotExist. So a rule that does not match, or is frozen, is remembered too, with no output.
// Only a rule that ends in an error is not.
func (s *Set) evaluate(in Input, limits Limits, observe func(*rule, *scope, Outcome)) *Result {
	result := &Result{Outcomes: make([]Outcome, len(s.rules))}
	visible := &scope{reported: in.features}
	wanted := newRequests(in.reports)
	for _, report := range in.reports {
		// A NodeFeature can ask for labels directly. DenyNodeFeatureLabels forbids that to all but the node's own.
		wanted.addReport(report, report != in.own && limits.DenyNodeFeatureLabels)
	}
	for i, r := range s.rules {
		if f := s.frozen[i]; f != nil { // The rule cannot be evaluated, for example because it does not compile.
			result.Outcomes[i] = Outcome{Source: r.source, Verdict: Frozen}
			result.frozen = append(result.frozen, f)
			visible.remember(output{})
			continue
		}
		out, outcome, err := r.evaluate(visible)
		result.Outcomes[i] = outcome
		observe(r, visible, outcome)
		if err != nil {
			result.Refusals = append(result.Refusals, Refusal{Source: r.source, Item: outcome.Field, Reason: err.Error()})
			continue
		}
		visible.remember(out)
		if outcome.Verdict == Matched {
			wanted.addRule(r, out.labels)
		}
	}
	result.admit(wanted, visible, &limits) // Each request becomes an output or a refusal.
	return result
}

// output is a rule's labels and vars. Templates can add to them, and later rules can match on them.
type output struct{ labels, vars map[string]string }

// evaluate matches one rule against the features in a scope, and returns its output if it matches.
func (r *rule) evaluate(s *scope) (output, Outcome, error) {
	run := evaluation{rule: r, scope: s, templated: r.labelsTemplate != nil || r.varsTemplate != nil}
	if run.templated {
		run.out = output{map[string]string{}, map[string]string{}}
	}
	matchedField, matched := run.matchRule()
	if !matched {
		verdict := Unmatched
		if run.err != nil {
			verdict = Failed
		}
		return output{}, Outcome{r.source, verdict, run.failedField, run.failedFeature}, run.err
	}
	outcome := Outcome{Source: r.source, Verdict: Matched, Field: matchedField}
	if !run.templated {
		return output{r.labels, r.vars}, outcome, nil
	}
	// The rule's fixed labels and vars override what its templates have yielded.
	maps.Copy(run.out.labels, r.labels)
	maps.Copy(run.out.vars, r.vars)
	return run.out, outcome, nil
}

// evaluation is the state of evaluating one rule on one node.
type evaluation struct {
	rule      *rule
	scope     *scope
	templated bool   // The rule has a labelsTemplate or a varsTemplate.
	out       output // what its templates have yielded so far
	spent     spent  // how much work and output its templates have used up

	// failedField is the path of the last term that did not match, such as matchFeatures[0], or of the term or template that gave err.
	// failedFeature is the feature that such a term tests.
	failedField, failedFeature string
	err                        error // nil if the term merely did not match
}

// matchRule reports whether the rule matches: one entry of its matchAny must match, if it has any, and so must its matchFeatures.
// field names the first entry of matchAny that matched, or else matchFeatures. A rule with neither always matches, and field is "".
func (e *evaluation) matchRule() (field string, ok bool) {
	hasMatchAny := len(e.rule.any) > 0
	if hasMatchAny {
		field, ok = e.matchAny()
		if !ok {
			return "", false
		}
	}
	matchFeatures := &e.rule.all
	if len(matchFeatures.terms) == 0 {
		return field, true
	}
	if !hasMatchAny {
		field = matchFeatures.field
	}
	return field, e.match(matchFeatures)
}

// matchAny names the first entry of the rule's matchAny that matches. ok is false if none does, or if an entry that is tried gives an
// error. Templates run once for each entry that matches, so a rule with templates tries them all. Any other stops at its first match.
func (e *evaluation) matchAny() (first string, ok bool) {
	for i := range e.rule.any {
		entry := &e.rule.any[i]
		matched := e.match(entry)
		if e.err != nil {
			return "", false
		}
		if matched && !ok {
			first, ok = entry.field, true
		}
		if ok && !e.templated {
			break
		}
	}
	return first, ok
}

// match evaluates one matchFeatures list and, if it matches, runs the rule's templates on the matched elements. If match returns false, it
// has set e.failedField, e.failedFeature and e.err to say why.
func (e *evaluation) match(m *matcher) bool {
	var found matches // It stays nil without templates, and nothing is then collected.
	if e.templated {
		found = matches{}
	}
	if failed, err := m.match(e.scope, found); failed != nil {
		e.failedField, e.failedFeature, e.err = failed.field, failed.feature, err
		return false
	}
	if !e.expand(e.rule.labelsTemplate, found, e.out.labels) {
		return false
	}
	return e.expand(e.rule.varsTemplate, found, e.out.vars)
}

// expand runs a template, which may be nil, and adds its keys and values to into. If the template fails, it sets e.err and returns false.
func (e *evaluation) expand(t *lineTemplate, found matches, into map[string]string) bool {
	if t == nil {
		return true
	}
	e.err = t.expand(found, into, &e.spent)
	if e.err != nil {
		e.failedField, e.failedFeature = t.field, ""
	}
	return e.err == nil
}

func sortedKeys[V any](m map[string]V) []string {
	keys := make([]string, 0, len(m))
	for key := range m {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return keys
}
