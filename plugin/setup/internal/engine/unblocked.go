package engine

import (
	"slices"

	"github.com/nodefit/nodefit/api/setup"
)

// In a roll-out, only a few nodes at a time have their turn to apply a HostSetup. A turn ends when the node reports Applied or Refused.
//
// Suppose that the HostSetups A and B ask for different drivers on one PCI function. Both are refused, so both roll-outs end. If A is then
// edited or deleted, B is "unblocked": it changes the host although it has no turn. To keep B's changes from reaching all nodes at once,
// the node also reports them in A's status. A's turn then lasts until they are made. e.stored.Unblocked maps A to B.

// noteUnblocked records each refused HostSetup as unblocked by the named HostSetup, which is being edited or deleted.
func (e *engine) noteUnblocked(unblocker string) {
	for name, s := range e.statuses {
		if name != unblocker && s.State == setup.Refused && !slices.Contains(e.stored.Unblocked[unblocker], name) {
			e.stored.Unblocked[unblocker] = append(e.stored.Unblocked[unblocker], name)
		}
	}
}

// shareProgress makes each unfinished change of an unblocked HostSetup (B) count for the HostSetup that unblocked it (A) too. It edits all
// in place. Once B has no such change left, it drops A's entry from Unblocked.
func (e *engine) shareProgress(all []progress) {
	for unblocker, unblocked := range e.stored.Unblocked {
		if a := e.stored.Adopted[unblocker]; a != nil && a.Queued { // A's deletion still waits for its turn, so B is still blocked.
			continue
		}
		hasWork := false
		for i, p := range all {
			isOver := p.state == setup.Refused || p.state == setup.Applied
			if !isOver && p.isForAny(unblocked) {
				all[i].setups = append(slices.Clone(p.setups), unblocker)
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
