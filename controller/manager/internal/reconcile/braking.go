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

// braking applies the brake to removals that changed reports cause, but not to those that edited rules cause. It tells them
// apart by running the current rules on a node's earlier reports.
type braking struct {
	loop.Env
	// changed fires when the ConfigMap that records the brake's state may be out of date.
	changed latest.Signal

	mu    sync.Mutex
	brake brake.Brake
	// appliedReports maps each node to the last reports whose outcome was written with no removal blocked.
	appliedReports map[string][]*rule.Report
	// rulesEdited is true if the rules have changed since the last finished pass. For a node with no applied reports, as after a
	// restart, it alone decides whether the rules caused a removal.
	rulesEdited bool

	// These are the [decide.Cluster.Fingerprint] of the rules and settings in this pass over all nodes, and in the last finished pass.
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
func (b *braking) beginPass(c *decide.Cluster, nodes []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rulesDiffer := b.finishedRules != "" && b.finishedRules != c.Fingerprint
	b.rulesEdited = rulesDiffer && !b.brake.Engaged
	b.currentRules = c.Fingerprint
	b.unvisited = sets.New(nodes...)
	b.dryRun = c.Config.NoPublish
	b.changed.Fire()
}

// decide is [decide.Cluster.Decide] without the removals that the brake blocks. The caller must call written once the plan has
// been applied.
func (b *braking) decide(c *decide.Cluster, s decide.Snapshot, now time.Time) (d decide.Decision, written func()) {
	name := s.Node.Name
	d = c.Decide(s, now)
	losses := b.losses(c, s, d)
	settings := c.Config.Brake
	reportMissing := d.Rules == nil

	b.mu.Lock()
	defer b.mu.Unlock()
	b.markVisited(c, name)
	switch {
	case reportMissing && settings.Enabled:
		// A missing report is no recovery, so a blocked node stays blocked.
	case len(losses) == 0:
		b.brake.Clear(name)
	default:
		allowed := b.brake.Allow(name, b.Fleet.Nodes.Len(), settings, now)
		if !allowed { // Decide again, and keep what the node would have lost.
			s.Keep = losses
			return c.Decide(s, now), func() {}
		}
		b.changed.Fire() // Allow has counted the node, and the ConfigMap stores that count.
	}
	written = func() {
		if !reportMissing {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.appliedReports[name] = s.Features
		}
	}
	return d, written
}

// losses returns the decision's removals that changed reports have caused.
func (b *braking) losses(c *decide.Cluster, s decide.Snapshot, d decide.Decision) sets.Set[node.Key] {
	losses := sets.New(d.Plan.Removed[c.RulesOwner()]...)
	if len(losses) == 0 {
		return nil
	}
	b.mu.Lock()
	earlier, hasEarlier := b.appliedReports[s.Node.Name]
	rulesEdited := b.rulesEdited
	b.mu.Unlock()
	switch {
	case hasEarlier:
		// A key that the current rules would still set from the earlier reports was lost through the reports.
		s.Features = earlier
		return losses.Intersection(sets.KeySet(c.Evaluate(s).Sources))
	case rulesEdited:
		return nil // With no reports to compare, assume that the edit caused the removals.
	default:
		return losses
	}
}

// forget drops the state of a node that has been deleted.
func (b *braking) forget(c *decide.Cluster, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.markVisited(c, name)
	b.brake.Clear(name)
	delete(b.appliedReports, name)
}

// markVisited counts a node towards the current pass, unless c has the rules of another pass. The caller holds mu.
func (b *braking) markVisited(c *decide.Cluster, name string) {
	if c.Fingerprint == b.currentRules {
		b.unvisited.Delete(name)
	}
	if len(b.unvisited) == 0 || b.brake.Engaged {
		b.changed.Fire()
	}
}

// blocked returns the number of nodes with blocked removals.
func (b *braking) blocked() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.brake.Len()
}
