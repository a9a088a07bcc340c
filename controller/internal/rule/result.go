package rule

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/nodefit/nodefit/controller/internal/node"
)

// An output is a label, annotation, resource or taint for a Node.

// Source is what asked for an output: a rule, or a NodeFeature's spec.labels.
type Source struct {
	// Object is the name of the NodeFeatureRule. Index is the rule's place in its spec.rules, and Rule is the rule's name.
	Object string
	Index  int
	Rule   string

	// Report is the NodeFeature as <namespace>/<name>. If it is set, the other fields are empty.
	Report string
}

func (s Source) String() string {
	if s.Report != "" {
		return "NodeFeature " + s.Report
	}
	return fmt.Sprintf("rule %q of %s", s.Rule, s.Object)
}

// comesAfter reports whether s is evaluated after other. NodeFeatureRules are evaluated in the order of their names. A NodeFeature has no
// Object, so it comes before every rule.
func (s Source) comesAfter(other Source) bool {
	if s.Object != other.Object {
		return s.Object > other.Object
	}
	return s.Index > other.Index
}

// Refusal is an output that was dropped, or a part of a rule that failed.
type Refusal struct {
	Source Source
	// For a dropped output, Kind and Item are its kind and key. If the whole rule failed, Kind is empty and Item is the field at fault.
	Kind   node.Kind
	Item   string
	Reason string
}

func (r Refusal) String() string {
	if r.Kind == "" {
		return fmt.Sprintf("%s: %s: %s", r.Source, r.Item, r.Reason)
	}
	return fmt.Sprintf("%s: %s %q: %s", r.Source, r.Kind, r.Item, r.Reason)
}

// Verdict is the result of evaluating a rule on a node.
type Verdict string

// The verdicts.
const (
	Matched   Verdict = "matched"
	Unmatched Verdict = "unmatched"
	// Failed rules met an error, which is in [Result.Refusals]. They yield nothing.
	Failed Verdict = "failed"
	// Frozen rules were not evaluated, for a reason in [Set.Defects], such as that they do not compile. Nodes keep their earlier outputs.
	Frozen Verdict = "frozen"
)

// Outcome explains one rule on one node.
type Outcome struct {
	Source  Source
	Verdict Verdict
	// Field is the part of the rule that decided the verdict:
	//   - for a match, the first matchAny entry that matched, or else matchFeatures;
	//   - otherwise the term that did not match, or the term or template with an error. If no matchAny entry matched, the term
	//     is from the last entry.
	//
	// Feature is the feature of that term.
	Field, Feature string
}

// Result is what the rules ask of one node.
type Result struct {
	Labels      map[string]string
	Annotations map[string]string
	Resources   map[string]resource.Quantity
	Taints      []corev1.Taint // in rule order

	// Sources tells where each of the above came from.
	Sources map[node.Key]Source
	// Outcomes has an entry for each rule, in order.
	Outcomes []Outcome
	// Refusals are the rules that failed here, then the outputs that were dropped.
	Refusals []Refusal

	frozen     []*frozenRule     // the rules with the verdict Frozen
	unresolved map[node.Key]bool // the keys whose value refers to a frozen rule's output
}

// IsFrozen reports whether a frozen rule could decide the value of key. A node that has the key should
// then keep it unchanged.
func (r *Result) IsFrozen(key node.Key) bool {
	if r.unresolved[key] {
		return true
	}
	setter, isSet := r.Sources[key]
	for _, f := range r.frozen {
		// The last rule to set a key wins.
		wouldWin := !isSet || f.source.comesAfter(setter)
		if wouldWin && f.sets(key.Kind, key.Name) {
			return true
		}
	}
	return false
}
