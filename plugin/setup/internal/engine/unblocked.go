package engine

import (
	"slices"

	"github.com/nodefit/nodefit/api/setup"
)

// In a roll-out, only a few nodes at a time have their turn to apply a HostSetup. A turn ends when the node reports Applied or Refused.
//
// One HostSetup can start another's changes. Suppose that A and B ask for different drivers on one PCI function. Both are refused, so both
// roll-outs end. If A is then edited or deleted, B is "unblocked": it now changes the host, although it has no turn. B's changes must not
// reach all nodes at once. So the node counts them as A's changes too, and keeps its turn in A's roll-out until they are made.
//
// e.stored.Unblocked maps the name of A to those of all such B.

// noteUnblocked records that a HostSetup is being edited or deleted. That may unblock any refused HostSetup, so all of them are recorded.
func (e *engine) noteUnblocked(unblocker string) {
	for name, s := range e.statuses {
		if name != unblocker && s.State == setup.Refused && !slices.Contains(e.stored.Unblocked[unblocker], name) {
			e.stored.Unblocked[unblocker] = append(e.stored.Unblocked[unblocker], name)
		}
	}
}

// shareProgress adds A to the HostSetups of each of B's unfinished changes. Once B has no such change left, it forgets A's entry.
func (e *engine) shareProgress(changes []progress) {
	original := slices.Clone(changes) // Decide from these, so that the order of the map does not matter.
	for unblocker, unblocked := range e.stored.Unblocked {
		current := e.stored.Adopted[unblocker] // This is the version of A that the node follows.
		deletionAwaitsTurn := current != nil && current.Queued
		if deletionAwaitsTurn { // B is still blocked.
			continue
		}
		hasWork := false
		for i, change := range original {
			isOver := change.state == setup.Refused || change.state == setup.Applied
			if !isOver && change.isForAny(unblocked) {
				changes[i].setups = append(slices.Clone(changes[i].setups), unblocker)
				hasWork = true
			}
		}
		if !hasWork {
			delete(e.stored.Unblocked, unblocker)
		}
	}
}

func (p progress) isForAny(setups []string) bool {
	for _, name := range p.setups {
		if slices.Contains(setups, name) {
			return true
		}
	}
	return false
}
