package reconcile

import (
	"context"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

// agentInterval is the least time between writes of one NodeAgent's status.
const agentInterval = 2 * time.Second

// Agents keeps the status of NodeAgents. A NodeAgent names a DaemonSet, and its status says on how many nodes that is wanted and ready. The
// embedded [statuses] has the caches (Fleet), the signal that starts a pass (changed), and the methods run and write.
type Agents struct{ *statuses }

// NewAgents returns the loop.
func NewAgents(env loop.Env) *Agents {
	a := &Agents{newStatuses(env, "nodeagents", agentInterval)}
	env.Fleet.Agents.OnChange(func(fleet.Change[agent.Agent]) { a.changed.Fire() })
	env.Fleet.OnAgentPods(func(...string) { a.changed.Fire() })
	env.Fleet.DaemonSets.OnChange(func(c fleet.Change[appsv1.DaemonSet]) {
		if c.Differs(sameSpec) {
			a.changed.Fire()
		}
	})
	env.Fleet.Nodes.OnChange(func(c fleet.Change[node.State]) {
		if c.Differs((*node.State).Equal) {
			a.changed.Fire()
		}
	})
	return a
}

// Run works until ctx ends.
func (a *Agents) Run(ctx context.Context) {
	a.run(ctx, func() { // This function is one pass.
		for _, nodeAgent := range a.Fleet.Agents.List() {
			// Wait until the agent's pods have been listed. Any node name will do for that test.
			if _, known := a.Fleet.PodsOf(nodeAgent, ""); !known {
				continue
			}
			podsOn := func(node string) []*agent.Pod {
				pods, _ := a.Fleet.PodsOf(nodeAgent, node)
				return pods
			}
			daemonSet := a.Fleet.DaemonSets.Get(nodeAgent.DaemonSetKey())
			status := nodeAgent.StatusOn(daemonSet, a.Fleet.Nodes.List(), podsOn, time.Now())
			if !equality.Semantic.DeepEqual(status, nodeAgent.Status) {
				a.write(ctx, nodeAgent, status)
			}
		}
	})
}
