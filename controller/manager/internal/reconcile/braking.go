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
	// changed fires when the record may be out of date.
	changed latest.Signal

	mu    sync.Mutex
	brake brake.Brake
	// accepted maps each node to the last reports whose outcome was written in full.
	accepted map[string][]*rule.Report
	// rulesEdited is true if the rules have changed since the last finished pass. For a node with no accepted reports, as after a
	// restart, it alone decides whether the rules caused a removal.
	rulesEdited bool

	// current and finished are the [decide.Cluster.Fingerprint] of this pass over all nodes, and of the last that was finished.
	current, finished string
	// pending lists the nodes that this pass has yet to visit.
	pending sets.Set[string]
	// dryRun is true under noPublish. Such a pass never counts as finished.
	dryRun bool
}

func newBraking(env loop.Env) *braking {
	return &braking{Env: env, changed: latest.NewSignal(), accepted: map[string][]*rule.Report{}}
}

// beginPass starts a pass over nodes.
func (b *braking) beginPass(c *decide.Cluster, nodes []string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	changed := b.finished != "" && b.finished != c.Fingerprint
	b.rulesEdited = changed && !b.brake.Engaged
	b.current = c.Fingerprint
	b.pending = sets.New(nodes...)
	b.dryRun = c.Config.NoPublish
	b.changed.Fire()
}

// decide is [decide.Cluster.Decide] without the removals that the brake blocks. The caller must call written once the plan has
// been applied.
func (b *braking) decide(c *decide.Cluster, s decide.Snapshot, now time.Time) (d decide.Decision, written func()) {
	name := s.Node.Name
	d = c.Decide(s, now)
	losses, settings := b.losses(c, s, d), c.Config.Brake

	b.mu.Lock()
	defer b.mu.Unlock()
	b.markVisited(c, name)
	switch {
	case d.Rules == nil && settings.Enabled: // The report is missing, which is no recovery, so a blocked node stays blocked.
	case len(losses) == 0:
		b.brake.Clear(name)
	case !b.brake.Allow(name, b.Fleet.Nodes.Len(), settings, now):
		s.Keep = losses
		return c.Decide(s, now), func() {}
	default:
		b.changed.Fire() // The node has been counted.
	}
	return d, func() {
		if d.Rules != nil {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.accepted[name] = s.Features
		}
	}
}

// losses returns the decision's removals that changed reports have caused.
func (b *braking) losses(c *decide.Cluster, s decide.Snapshot, d decide.Decision) sets.Set[node.Key] {
	losses := sets.New(d.Plan.Removed[c.RulesOwner()]...)
	if len(losses) == 0 {
		return nil
	}
	b.mu.Lock()
	earlier, known := b.accepted[s.Node.Name]
	edited := b.rulesEdited
	b.mu.Unlock()
	switch {
	case known:
		// A key that the current rules would still set from the earlier reports was lost through the reports.
		s.Features = earlier
		return losses.Intersection(sets.KeySet(c.Evaluate(s).Sources))
	case edited:
		return nil
	}
	return losses
}

// forget drops the state of a node that has been deleted.
func (b *braking) forget(c *decide.Cluster, name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.markVisited(c, name)
	b.brake.Clear(name)
	delete(b.accepted, name)
}

func (b *braking) markVisited(c *decide.Cluster, name string) {
	if c.Fingerprint == b.current {
		b.pending.Delete(name)
	}
	if len(b.pending) == 0 || b.brake.Engaged {
		b.changed.Fire()
	}
}

// blocked returns the number of nodes with blocked removals.
func (b *braking) blocked() int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.brake.Len()
}
