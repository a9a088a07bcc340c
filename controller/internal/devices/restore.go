package devices

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// RestoreTurns maps each node to the HostSetups that it may undo now. A deleted HostSetup has no status, so these turns are kept on the
// Nodes.
type RestoreTurns map[string][]string

// RestoreTurnsOn returns the turns that are recorded on the Nodes.
func RestoreTurnsOn(nodes []*node.State) RestoreTurns {
	turns := RestoreTurns{}
	for _, state := range nodes {
		if names := strings.Fields(state.Annotations.Get(v1alpha1.RestoreAnnotation)); len(names) > 0 {
			turns[state.Name] = names
		}
	}
	return turns
}

// Desired returns the annotation that tells a node of its turns.
func (t RestoreTurns) Desired(instance, nodeName string) node.Desired {
	desired := node.Desired{Owner: node.NewOwner("restore").In(instance)}
	if names := t[nodeName]; len(names) > 0 {
		desired.Annotations = map[string]string{v1alpha1.RestoreAnnotation: strings.Join(names, " ")}
	}
	return desired
}

// removal lists the nodes that are undoing one HostSetup, or waiting to.
type removal struct {
	nodes []SetupNode
	// limits lists the maxConcurrent that each node saw last, in the order of nodes. The lowest applies.
	limits []setup.Concurrency
}

// Next returns the turns that follow t. reportOf returns nil for a report that is missing.
func (t RestoreTurns) Next(nodes []*node.State, reportOf func(*node.State) *Report) RestoreTurns {
	next := RestoreTurns{}
	for name, r := range t.removals(nodes, reportOf) {
		var withTurn []string
		limit := setup.MaxConcurrentNodes
		for i, n := range r.nodes {
			limit = min(limit, r.limits[i].Of(len(r.nodes)))
			if slices.Contains(t[n.Name], name) {
				withTurn = append(withTurn, n.Name)
			}
		}
		sortByName(r.nodes)
		for _, nodeName := range nextTurns(r.nodes, withTurn, nil, limit) {
			next[nodeName] = append(next[nodeName], name)
			slices.Sort(next[nodeName])
		}
	}
	return next
}

// removals returns the removals that are under way, by the name of the HostSetup. A node whose report is missing keeps its turns.
func (t RestoreTurns) removals(nodes []*node.State, reportOf func(*node.State) *Report) map[string]removal {
	removals := map[string]removal{}
	add := func(name string, n SetupNode, limit setup.Concurrency) {
		r := removals[name]
		removals[name] = removal{append(r.nodes, n), append(r.limits, limit)}
	}
	for _, state := range nodes {
		report := reportOf(state)
		if report == nil {
			for _, name := range t[state.Name] {
				// This node's limit is unknown, and 100% does not lower the others'.
				add(name, SetupNode{Name: state.Name, State: Unreported}, "100%")
			}
		}
		for _, reported := range report.Setups() {
			if reported.Leaving {
				n := SetupNode{Name: state.Name, Offline: state.Offline, State: reported.State}
				add(reported.Name, n, setup.Concurrency(reported.MaxConcurrent))
			}
		}
	}
	return removals
}
