// Package brake keeps a fault that is common to many nodes' reports, such as a
// bad release or a missing mount, from stripping the fleet of its labels.
package brake

import (
	"maps"
	"slices"
	"time"

	"github.com/nodefit/nodefit/controller/internal/config"
)

// Brake counts the nodes that have lost something, such as a label, because their report changed. When too many have within a window of
// time, the brake engages, and blocks further removals until an operator releases it or the reports recover.
//
// It does no I/O, and is not safe for concurrent use. The zero Brake is ready.
type Brake struct {
	// Engaged is true while removals are blocked. The caller clears it once the reports have recovered, and no node is blocked any more.
	Engaged bool
	// OpenUntil is the time until which all removals are allowed, after an operator has released the brake.
	OpenUntil time.Time
	// Lost maps each node to the time of its last loss. Entries that are older than the window do not count.
	Lost map[string]time.Time

	// blocked is the set of nodes on which a removal is being held back.
	blocked map[string]bool
}

// Allow reports whether a removal from a node may go ahead, in a cluster of clusterSize nodes. It counts the node as
// having lost something, or as blocked.
func (b *Brake) Allow(node string, clusterSize int, settings config.Brake, now time.Time) bool {
	if b.Lost == nil {
		b.Lost = map[string]time.Time{}
	}
	if b.blocked == nil {
		b.blocked = map[string]bool{}
	}
	if !settings.Enabled || now.Before(b.OpenUntil) {
		delete(b.blocked, node)
		return true
	}
	if !b.Engaged {
		maps.DeleteFunc(b.Lost, func(_ string, at time.Time) bool { return now.Sub(at) >= settings.Window.Duration })
		// Engage if this node would be one more than the limit. A node that is already counted adds nothing.
		_, counted := b.Lost[node]
		b.Engaged = !counted && len(b.Lost) >= max(settings.MinNodes, clusterSize*settings.Percent/100)
	}
	if b.Engaged {
		b.blocked[node] = true
	} else {
		b.Lost[node] = now
	}
	return !b.Engaged
}

// Clear records that a node has no blocked removal any more.
func (b *Brake) Clear(node string) { delete(b.blocked, node) }

// Blocked returns the names of the nodes with blocked removals, sorted.
func (b *Brake) Blocked() []string { return slices.Sorted(maps.Keys(b.blocked)) }

// Len returns the number of nodes with blocked removals.
func (b *Brake) Len() int { return len(b.blocked) }

// Release lets every loss through for one window, so that a roll-out which is
// still going on is not stopped again at once.
func (b *Brake) Release(settings config.Brake, now time.Time) {
	b.Engaged, b.OpenUntil = false, now.Add(settings.Window.Duration)
	clear(b.Lost)
	clear(b.blocked)
}
