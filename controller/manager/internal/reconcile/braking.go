package reconcile

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/internal/decide"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/controller/manager/internal/brake"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/latest"
)

// braking protects the cluster from a fault that is common to many nodes' reports, such as a bad release, which would take the rules'
// labels and other outputs off every Node. Its [brake.Brake] counts the nodes that lose something, and blocks removals past a limit.
//
// Removals that an edit of the rules causes are intended, and are not counted. braking tells the two causes apart by running the current
// rules on a node's earlier reports. If those still give the label, the new reports are to blame, and the removal is a loss.
//
// A pass is one reconcile of every node with the same rules and settings.
type braking struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Clients, Config, Events and Log.

	// changed wakes syncRecord, which finishes the pass once no node is unvisited, and stores the brake's state in a ConfigMap.
	changed latest.Signal

	mu    sync.Mutex
	brake brake.Brake
	// appliedReports maps each node to its earlier reports: the last ones for which the Node was written, with no removal blocked.
	appliedReports map[string][]*rule.Report
	// rulesEdited is true if the rules have changed since the last finished pass. For a node with no applied reports, as after a
	// restart, it alone decides whether the rules caused a removal.
	rulesEdited bool

	// currentRules is the [decide.Cluster.Fingerprint] of the current pass, and finishedRules that of the last finished pass.
	// The ConfigMap keeps finishedRules across restarts. It is empty if no pass has ever finished.
	currentRules, finishedRules string
	// unvisited lists the nodes that this pass has yet to visit.
	unvisited sets.Set[string]
	// dryRun is true under noPublish. Such a pass never counts as finished.
	dryRun bool
}

func newBraking(env loop.Env) *braking {
	return &braking{Env: env, changed: latest.NewSignal(), appliedReports: map[string][]*rule.Report{}}
}

// beginPass starts a pass over nodes.
func (b *braking) beginPass(cluster *decide.Cluster, nodes []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rulesDiffer := b.finishedRules != "" && b.finishedRules != cluster.Fingerprint
	// A new leader has no earlier reports, so rulesEdited would let through even the removals that an engaged brake was blocking.
	b.rulesEdited = rulesDiffer && !b.brake.Engaged
	b.currentRules = cluster.Fingerprint
	b.unvisited = sets.New(nodes...)
	b.dryRun = cluster.Config.NoPublish
	b.changed.Fire()
}

// decide works out what to change on one Node, as [decide.Cluster.Decide] does, but without the removals that the brake blocks. The caller
// must call markWritten once the plan has been applied.
func (b *braking) decide(
	cluster *decide.Cluster, snapshot decide.Snapshot, now time.Time,
) (decision decide.Decision, markWritten func()) {
	name := snapshot.Node.Name
	decision = cluster.Decide(snapshot, now)
	losses := b.losses(cluster, snapshot, decision)
	settings := cluster.Config.Brake
	reportMissing := decision.Rules == nil

	b.mu.Lock()
	defer b.mu.Unlock()
	b.markVisited(cluster, name)
	switch {
	case reportMissing && settings.Enabled:
		// A missing NodeFeature does not show that the fault is over. A blocked node stays blocked, unless the brake is turned off.
	case len(losses) == 0:
		b.brake.Clear(name)
	default:
		allowed := b.brake.Allow(name, b.Fleet.Nodes.Len(), settings, now)
		if !allowed { // Decide again, and keep what the node would have lost.
			snapshot.Keep = losses
			return cluster.Decide(snapshot, now), func() {}
		}
		b.changed.Fire() // Allow has counted the node, and the ConfigMap stores that count.
	}
	markWritten = func() {
		if !reportMissing {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.appliedReports[name] = snapshot.Features
		}
	}
	return decision, markWritten
}

// losses returns the rules' outputs, such as labels, that the decision removes because the node's reports have changed.
func (b *braking) losses(cluster *decide.Cluster, snapshot decide.Snapshot, decision decide.Decision) sets.Set[node.Key] {
	losses := sets.New(decision.Plan.Removed[cluster.RulesOwner()]...)
	if len(losses) == 0 {
		return nil
	}
	b.mu.Lock()
	earlier, hasEarlier := b.appliedReports[snapshot.Node.Name]
	rulesEdited := b.rulesEdited
	b.mu.Unlock()
	switch {
	case hasEarlier:
		// Sources has each key that the current rules would still set from the earlier reports.
		snapshot.Features = earlier
		return losses.Intersection(sets.KeySet(cluster.Evaluate(snapshot).Sources))
	case rulesEdited:
		return nil // With no reports to compare, assume that the edit caused the removals.
	default:
		return losses
	}
}

// forget drops the state of a node that has been deleted.
func (b *braking) forget(cluster *decide.Cluster, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.markVisited(cluster, name)
	b.brake.Clear(name)
	delete(b.appliedReports, name)
}

// markVisited counts a node towards the current pass, unless cluster has the rules of another pass. The caller holds mu.
func (b *braking) markVisited(cluster *decide.Cluster, name string) {
	if cluster.Fingerprint == b.currentRules {
		b.unvisited.Delete(name)
	}
	if len(b.unvisited) == 0 || // The pass can finish.
		b.brake.Engaged { // This visit may change which nodes are blocked.
		b.changed.Fire()
	}
}

// blocked returns the number of nodes with blocked removals.
func (b *braking) blocked() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.brake.Len()
}
