// Package forecast predicts what the controller would do after a change, using the controller's own
// decision functions. It does no I/O.
package forecast

import (
	"slices"

	"github.com/nodefit/nodefit/controller/cli/internal/parallel"
	"github.com/nodefit/nodefit/controller/internal/decide"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/kubename"
)

// Forecast is the effect of a change. The CLI prints it as JSON.
type Forecast struct {
	// Nodes lists the nodes that would change.
	Nodes []Node `json:"nodes"`
	Pods  []Pod  `json:"pods"`
	// Refusals are the refusals that the change would add.
	Refusals []Message `json:"refusals"`
	// Unreported nodes have no NodeFeature, so rules leave them as they are.
	Unreported []string `json:"unreported"`
	// Unsettled nodes have changes that the controller has yet to write, whatever is planned. Nodes leaves those changes out.
	Unsettled []string `json:"unsettled"`

	// The rest comes from the nodes' answers to a Preview, which asks them what the planned DevicePolicies and HostSetups would do.

	// Devices lists the devices that would change, and Steps what nodefit-setup would do to the hosts.
	Devices []Device `json:"devices,omitempty"`
	Steps   []Step   `json:"steps,omitempty"`
	// Notes say why something would have no effect, or why a node cannot tell.
	Notes []Message `json:"notes,omitempty"`
	// Unanswered nodes were asked, but have not told what would happen there.
	Unanswered []string `json:"unanswered,omitempty"`
}

// Node is a node that would change.
type Node struct {
	Name    string       `json:"name"`
	Changes node.Changes `json:"changes"`
}

// Of returns the effect of a change. It calls change, which must apply or delete the planned objects in cs.Fleet, the CLI's copy of
// the controller's caches. It then compares what the controller would decide for each node before and after.
func Of(cs *ClusterState, change func() error) (*Forecast, error) {
	c := comparison{state: cs}
	c.before = cs.Cluster()
	c.restrictedBefore = devices.Restricting(cs.Fleet.Policies.List())
	if err := change(); err != nil {
		return nil, err
	}
	c.after = cs.Cluster()
	c.restrictedAfter = devices.Restricting(cs.Fleet.Policies.List())

	f := &Forecast{Nodes: []Node{}, Pods: []Pod{}, Unreported: []string{}, Unsettled: []string{}}
	refusals, notes := newMessageSet(), newMessageSet()
	// A defect, such as a rule that does not compile, is a refusal that does not depend on the node.
	newDefects := without(c.after.Rules().Defects(), c.before.Rules().Defects())
	const noNode = ""
	refusals.addRefusals(noNode, newDefects)
	for _, e := range parallel.Map(cs.Nodes(), c.effectOn) {
		if answer := cs.answers[e.node]; answer != nil {
			f.Devices = append(f.Devices, answer.devices...)
			for _, step := range answer.steps {
				f.Steps = append(f.Steps, Step{e.node, step})
			}
			refusals.addTexts(e.node, answer.refusals...)
			notes.addTexts(e.node, answer.notes...)
		}
		refusals.addRefusals(e.node, e.refusals)
		f.add(e)
	}
	f.Refusals, f.Notes = refusals.all, notes.all
	for _, name := range cs.Asked {
		if answer := cs.answers[name]; answer == nil || answer.cannotTell {
			f.Unanswered = append(f.Unanswered, name)
		}
	}
	return f, nil
}

func (f *Forecast) add(e effect) {
	if e.unsettled {
		f.Unsettled = append(f.Unsettled, e.node)
	}
	if e.unreported {
		f.Unreported = append(f.Unreported, e.node)
	}
	if len(e.changes) > 0 {
		f.Nodes = append(f.Nodes, Node{e.node, e.changes})
	}
	f.Pods = append(f.Pods, worstFatePerPod(e.pods)...)
}

// comparison is a cluster before and after a change.
type comparison struct {
	state *ClusterState
	// before and after are the rules, agents and policies that the controller would decide by.
	before, after *decide.Cluster
	// These say which namespaces may use each resource.
	restrictedBefore, restrictedAfter restrictions
}

// effect is one node's part of a [Forecast].
type effect struct {
	node                  string
	changes               node.Changes
	pods                  []Pod
	refusals              []rule.Refusal
	unsettled, unreported bool
}

// effectOn decides twice for a node: first without the change, and then with the change, starting from the first decision's result.
// Changes that are already due therefore stay out of the effect. It may run concurrently.
func (c *comparison) effectOn(current *node.State) effect {
	e := effect{node: current.Name}
	snapshot := c.state.Snapshot(current)
	answer := c.state.answers[current.Name] // nil unless the node has answered a Preview
	if answer != nil {
		snapshot.Devices = answer.before // Prefer the answer's report, which is newer than the loaded one.
	}
	old := c.before.Decide(snapshot, c.state.Now)
	e.unsettled = len(visible(old.Plan)) > 0
	hasDueChanges := !old.Plan.Status.Empty() || !old.Plan.Metadata.Empty()
	if hasDueChanges {
		snapshot.Node = old.Plan.Result() // Go on as if the controller had written them.
	}

	if answer != nil {
		snapshot.Devices = answer.after
		e.pods = answer.deprivedHolders(current.Name, c.restrictedBefore, c.restrictedAfter)
	}
	next := c.after.Decide(snapshot, c.state.Now)
	if next.Rules != nil { // Both decisions have the same NodeFeatures, so old.Rules is set too.
		e.refusals = without(next.Rules.Refusals, old.Rules.Refusals)
	} else { // No rules were evaluated. If rules are on, the node has no NodeFeature.
		e.unreported = c.state.Fleet.WithFeatures
	}
	e.changes = visible(next.Plan)
	if len(e.changes) > 0 {
		e.pods = append(e.pods, c.state.affected(snapshot.Node, next.Plan, e.changes)...)
	}
	return e
}

// visible returns a plan's changes, without the annotations that nodefit uses for its own bookkeeping.
func visible(plan *node.Plan) node.Changes {
	return slices.DeleteFunc(plan.Changes(), func(c node.Change) bool {
		return c.Kind == node.Annotation && kubename.IsOwnKey(c.Name)
	})
}

// without returns the refusals in all that are not in old.
func without(all, old []rule.Refusal) []rule.Refusal {
	return slices.DeleteFunc(slices.Clone(all), func(r rule.Refusal) bool { return slices.Contains(old, r) })
}
