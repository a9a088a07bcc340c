package forecast

import (
	"slices"
	"time"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/decide"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/text"
)

// ClusterState is a cluster's objects and the controller's config at one moment.
type ClusterState struct {
	// Fleet is the CLI's copy of the controller's caches: Nodes, reports, rules, policies and agents.
	Fleet  *fleet.Fleet
	Config *config.Config
	// Pods is nil if the pods have not been read.
	Pods encoded.Pods
	Now  time.Time
	// Asked names the nodes that a Preview has asked what the changed DevicePolicies and HostSetups would do there. answers maps a node's
	// name to its answer.
	Asked   []string
	answers map[string]*answer
}

// Nodes returns the nodes in natural order: node-2 comes before node-10.
func (cs *ClusterState) Nodes() []*node.State {
	nodes := cs.Fleet.Nodes.List()
	slices.SortFunc(nodes, func(a, b *node.State) int { return text.CompareNatural(a.Name, b.Name) })
	return nodes
}

// Cluster returns the inputs of the controller's decision that all nodes share, such as the rules, as the Fleet has them now.
func (cs *ClusterState) Cluster() *decide.Cluster { return decide.ClusterOf(cs.Fleet, cs.Config) }

// Snapshot returns the inputs of the controller's decision for one node, whose Node is in the given state.
func (cs *ClusterState) Snapshot(state *node.State) decide.Snapshot {
	s := decide.SnapshotOf(cs.Fleet, state)
	// The controller watches each NodeAgent's pods. The CLI does not, so look them up in cs.Pods.
	s.AgentPods = func(a *agent.Agent) (pods []*agent.Pod, known bool) {
		if d := cs.Fleet.DaemonSets.Get(a.DaemonSetKey()); d != nil {
			for _, pod := range cs.Pods.OfDaemonSet(state.Name, d.UID) {
				pods = append(pods, agent.NewPod(pod))
			}
		}
		return pods, cs.Pods != nil
	}
	return s
}
