// Package reconcile has the loops that write Nodes, and the status of DevicePolicies, NodeAgents and HostSetups. Each reads
// the caches, asks a pure function what should be there, and writes the difference.
package reconcile

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodefit/nodefit/controller/internal/decide"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/latest"
)

// Nodes reconciles every Node with its reports, the rules and the policies.
type Nodes struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Config and Log.

	writer   *node.Writer // patches Nodes
	braking  *braking     // blocks removals when changed reports would strip too many nodes at once
	refusals *refusals    // records Events for rules that fail, and for outputs that are dropped

	queue *loop.Queue[string]
	// cluster is the input that all nodes share: the rules, agents, policies and settings. When clusterChanged fires, cluster is built
	// again and every node is reconciled.
	cluster        atomic.Pointer[decide.Cluster]
	clusterChanged latest.Signal
	// restoreTurns says which nodes may undo a HostSetup now, since they take turns. It is nil until [Setups] has worked that out.
	restoreTurns atomic.Pointer[devices.RestoreTurns]

	// unreported has the names of the nodes whose NodeFeature is missing.
	unreported sync.Map
	// expected maps a node's name to the *node.State that our own write will produce. When the watch brings just that state, the node is
	// not queued again. See [Nodes.publish] for which writes are recorded.
	expected sync.Map
	// unpublished maps a node's name to the changes that were last logged for it under the dry-run setting noPublish.
	unpublished sync.Map
}

// NewNodes returns the loop, whose queue lives until ctx ends.
func NewNodes(ctx context.Context, env loop.Env) *Nodes {
	n := &Nodes{
		Env:            env,
		writer:         node.NewWriter(env.Clients.Core, env.Metrics),
		braking:        newBraking(env),
		refusals:       newRefusals(env),
		queue:          loop.NewQueue[string](ctx, env, "nodes"),
		clusterChanged: latest.NewSignal(),
	}
	gauge := func(name, help string, count func() int) {
		promauto.With(env.Metrics).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(count()) })
	}
	gauge("nodefit_nodes_without_report", "Nodes that are left as they are because their own NodeFeature is missing.",
		func() int { return size(&n.unreported) })
	gauge("nodefit_nodes_unpublished", "Nodes that would be changed, but for noPublish.", func() int { return size(&n.unpublished) })
	gauge("nodefit_nodes_braked", "Nodes on which the brake is holding removals.", n.braking.blocked)
	gauge("nodefit_rules_invalid", "Rules that have no effect on any node, since they or a rule that they read do not compile.",
		n.invalidRules)
	n.subscribe()
	n.subscribeToAgents()
	return n
}

// Run works until ctx ends. It can be called once.
func (n *Nodes) Run(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	// syncRecord stores the brake's state in a ConfigMap. It must start after the first refresh, or it would take the pass over all
	// nodes to be finished. When an operator releases the brake, it queues the nodes that were blocked.
	startBrakeRecord := sync.OnceFunc(func() {
		running.Go(func() { n.braking.syncRecord(ctx, n.queue.AddBehind) })
	})
	n.braking.restore() // Load the state that the last leader stored.
	n.queue.RunWithResync(ctx, n.Config.Get().Parallelism, n.reconcile, n.clusterChanged, func() {
		n.refresh()
		startBrakeRecord()
	})
}

// refresh starts a pass over all nodes, with the current rules and settings. A pass that finds no difference makes no request.
func (n *Nodes) refresh() {
	cluster := decide.ClusterOf(n.Fleet, n.Config.Get())
	var names []string
	for _, state := range n.Fleet.Nodes.List() {
		names = append(names, state.Name)
	}
	n.braking.beginPass(cluster, names)
	n.cluster.Store(cluster)
	n.refusals.report(cluster.Rules().Defects(), "") // Defects are rules that do not compile. They concern no single node, hence the "".
	n.queue.AddBehind(names...)                      // These get a low priority, so that a pass does not delay a node that has changed.
}

func (n *Nodes) reconcile(ctx context.Context, name string) (recheck time.Time, err error) {
	cluster := n.cluster.Load()
	state := n.Fleet.Nodes.Get(name)
	if state == nil { // The Node has been deleted.
		n.writer.Forget(name)
		n.braking.forget(cluster, name)
		n.unreported.Delete(name)
		n.unpublished.Delete(name)
		return time.Time{}, nil
	}
	n.refusals.reportUndecodable(name)
	snapshot := decide.SnapshotOf(n.Fleet, state)
	if cluster.Config.NoPublish {
		return n.logPlan(cluster, snapshot), nil
	}
	return n.publish(ctx, cluster, snapshot)
}

// publish writes a node's plan, without the removals that the brake blocks.
func (n *Nodes) publish(ctx context.Context, cluster *decide.Cluster, snapshot decide.Snapshot) (recheck time.Time, err error) {
	decision, markWritten := n.braking.decide(cluster, snapshot, time.Now())
	if turns := n.restoreTurns.Load(); turns != nil { // Add the annotation that tells the node which HostSetups it may undo now.
		decision.Plan.Add(time.Now(), turns.Desired(n.Fleet.Instance, snapshot.Node.Name))
	}
	n.reportRules(snapshot.Node.Name, decision.Rules)
	n.unpublished.Delete(snapshot.Node.Name)
	n.expected.Delete(snapshot.Node.Name)
	// A write changes the Node, which queues it again. That second reconcile can be skipped if:
	//   - the plan only adds rules' labels. Rules do not read the Node, whereas after a removal the brake must see the node again.
	//   - there is no NodeAgent. Their selectors could match the new labels.
	if decision.Plan.OnlyAddsLabels(cluster.RulesOwner()) && n.Fleet.Agents.Len() == 0 {
		n.expected.Store(snapshot.Node.Name, decision.Plan.Result())
	}
	if err := n.writer.Apply(ctx, decision.Plan); err != nil {
		n.expected.Delete(snapshot.Node.Name)
		return time.Time{}, err
	}
	markWritten() // The brake records the node's NodeFeature as applied.
	return decision.Plan.Recheck, nil
}

// logPlan replaces publish under noPublish. It logs the whole plan, unless that is what it logged last.
func (n *Nodes) logPlan(cluster *decide.Cluster, snapshot decide.Snapshot) (recheck time.Time) {
	name := snapshot.Node.Name
	decision := cluster.Decide(snapshot, time.Now())
	n.reportRules(name, decision.Rules)
	changes := decision.Plan.Changes().String()
	if changes == "" {
		n.unpublished.Delete(name)
	} else if previous, _ := n.unpublished.Swap(name, changes); previous != changes {
		n.Log.Info("Would change Node", "node", name, "changes", changes)
	}
	return decision.Plan.Recheck
}

// reportRules records Events for the refusals of rules on a node. A nil result means that the node's NodeFeature is missing.
func (n *Nodes) reportRules(name string, result *rule.Result) {
	if result != nil {
		n.unreported.Delete(name)
		n.refusals.report(result.Refusals, name)
	} else if n.Fleet.WithFeatures { // With features turned off, no NodeFeature is expected.
		n.unreported.Store(name, nil)
	}
}

func (n *Nodes) invalidRules() int {
	invalid := map[rule.Source]bool{}
	if cluster := n.cluster.Load(); cluster != nil {
		for _, defect := range cluster.Rules().Defects() {
			invalid[defect.Source] = true
		}
	}
	return len(invalid)
}

func size(m *sync.Map) (n int) {
	for range m.Range {
		n++
	}
	return n
}
