package devices

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// When a HostSetup is deleted or stops selecting a node, the node undoes its changes, which restores the host. As in a roll-out, only a
// few nodes may do so at once, and each waits for the controller to give it a turn. A deleted HostSetup has no status in which to list the
// turns, so they are kept in an annotation on each Node.

// RestoreTurns maps each node's name to the names of the HostSetups that the node may undo now.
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

// Desired returns the annotation that tells a node of its turns. instance names this installation, if the cluster has several.
func (t RestoreTurns) Desired(instance, nodeName string) node.Desired {
	desired := node.Desired{Owner: node.NewOwner("restore").In(instance)}
	if names := t[nodeName]; len(names) > 0 {
		desired.Annotations = map[string]string{v1alpha1.RestoreAnnotation: strings.Join(names, " ")}
	}
	return desired
}

// Next returns the turns that the Nodes should have now, given the current turns t. A node that has finished loses its turn, and waiting
// nodes get one up to the limit. reportOf returns nil for a node whose NodeDevices is missing.
func (t RestoreTurns) Next(nodes []*node.State, reportOf func(*node.State) *Report) RestoreTurns {
	next := RestoreTurns{}
	for setupName, r := range t.removals(nodes, reportOf) {
		var withTurn []string
		for _, n := range r.nodes {
			if slices.Contains(t[n.Name], setupName) {
				withTurn = append(withTurn, n.Name)
			}
		}
		sortByName(r.nodes)
		// nextTurns is the roll-out's rule. The nil is for the nodes that failed earlier and so go first, which a removal does not record.
		for _, nodeName := range nextTurns(r.nodes, withTurn, nil, r.limit()) {
			next[nodeName] = append(next[nodeName], setupName)
			slices.Sort(next[nodeName])
		}
	}
	return next
}

// removal lists the nodes that are undoing one HostSetup, or waiting to.
type removal struct {
	nodes []SetupNode
	// limits lists the HostSetup's maxConcurrent as each node saw it last, since the object may be gone. The lowest applies.
	limits []setup.Concurrency
}

// limit returns how many nodes may have a turn at once.
func (r removal) limit() int {
	lowest := setup.MaxConcurrentNodes
	for _, limit := range r.limits {
		lowest = min(lowest, limit.Of(len(r.nodes)))
	}
	return lowest
}

// removals returns the removals that are under way, by the name of the HostSetup. A node whose report is missing keeps its turns.
func (t RestoreTurns) removals(nodes []*node.State, reportOf func(*node.State) *Report) map[string]removal {
	removals := map[string]removal{}
	add := func(name string, n SetupNode, limit setup.Concurrency) {
		r := removals[name]
		r.nodes = append(r.nodes, n)
		r.limits = append(r.limits, limit)
		removals[name] = r
	}
	for _, state := range nodes {
		report := reportOf(state)
		if report == nil {
			for _, name := range t[state.Name] {
				// This node's limit is unknown, and 100% does not lower the others'.
				add(name, SetupNode{Name: state.Name, State: Unreported}, "100%")
			}
		}
		for _, reported := range report.Setups() { // A nil report has none.
			if reported.Leaving { // The node has yet to finish undoing this HostSetup.
				n := SetupNode{Name: state.Name, Offline: state.Offline, State: reported.State}
				add(reported.Name, n, setup.Concurrency(reported.MaxConcurrent))
			}
		}
	}
	return removals
}
