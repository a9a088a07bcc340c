package forecast

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/cli/internal/parallel"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// RuleSummary is the current result of every rule in the cluster's NodeFeatureRules. The CLI prints it as JSON.
type RuleSummary struct {
	Rules    []Rule    `json:"rules"`
	Refusals []Message `json:"refusals"`
	// Notes point out where a rule tests a feature that no node reports.
	Notes []string `json:"notes"`
	// Unreported are the nodes on which no rule is evaluated, for lack of a NodeFeature.
	Unreported []string `json:"unreported"`
}

// Rule lists the nodes on which one entry of an object's spec.rules matches, and those on which it fails.
type Rule struct {
	Object string `json:"object"`
	Name   string `json:"name"`
	// Frozen is true if the rule is not evaluated, for a reason that is among the refusals.
	Frozen  bool     `json:"held"`
	Matched []string `json:"matched"`
	Failed  []string `json:"failed"`
}

// SummarizeRules evaluates the rules on every node.
func SummarizeRules(cs *ClusterState) *RuleSummary {
	cluster := cs.Cluster()
	s := &RuleSummary{Rules: []Rule{}, Notes: []string{}, Unreported: []string{}} // JSON shows an empty list as [], but a nil one as null.
	// Evaluate an empty input just to list the rules in order.
	for _, outcome := range cluster.Rules().Evaluate(rule.Input{}, rule.Limits{}).Outcomes {
		s.Rules = append(s.Rules, Rule{
			Object: outcome.Source.Object, Name: outcome.Source.Rule, Frozen: outcome.Verdict == rule.Frozen,
			Matched: []string{}, Failed: []string{},
		})
	}
	reportedFeatures := sets.New[string]()
	refusals := newMessageSet()
	refusals.addRefusals("", cluster.Rules().Defects()) // A defect, such as a rule that does not compile, is of no particular node.
	// Work in chunks to save memory: each node's result holds an outcome for every rule.
	const nodesAtOnce = 100
	evaluate := func(state *node.State) *rule.Result { return cluster.Decide(cs.Snapshot(state), cs.Now).Rules }
	for nodes := range slices.Chunk(cs.Nodes(), nodesAtOnce) {
		results := parallel.Map(nodes, evaluate)
		for i, state := range nodes {
			if results[i] == nil { // The node has no NodeFeature.
				s.Unreported = append(s.Unreported, state.Name)
				continue
			}
			input, _ := cluster.Input(cs.Snapshot(state))
			reportedFeatures.Insert(input.FeatureNames()...)
			refusals.addRefusals(state.Name, results[i].Refusals)
			s.addNode(state.Name, results[i].Outcomes)
		}
	}
	s.Refusals = refusals.all
	// Note the features that rules test and no node reports. If no node has reported at all, that would be every feature.
	if len(reportedFeatures) > 0 {
		for _, note := range cluster.Rules().Unreported(sets.List(reportedFeatures)) {
			s.Notes = append(s.Notes, note.String())
		}
	}
	return s
}

// addNode adds a node to the rules that match or fail there. The outcomes are in the order of s.Rules.
func (s *RuleSummary) addNode(name string, outcomes []rule.Outcome) {
	for i, outcome := range outcomes {
		r := &s.Rules[i]
		switch outcome.Verdict {
		case rule.Matched:
			r.Matched = append(r.Matched, name)
		case rule.Failed:
			r.Failed = append(r.Failed, name)
		default:
		}
	}
}
