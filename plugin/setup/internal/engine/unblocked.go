package engine

import (
	"slices"

	"github.com/nodefit/nodefit/api/setup"
)

// Two HostSetups that disagree are both refused, and a refusal ends a node's turn in a roll-out. When one of them is then
// edited or deleted, the other is unblocked: it can go ahead, although it has no turn. So its changes count as part of the
// turn of the one that unblocked it. Otherwise they would reach all nodes at once.

// noteUnblocked records each refused HostSetup as unblocked by the named HostSetup, which is being edited or deleted.
func (e *engine) noteUnblocked(by string) {
	for name, s := range e.statuses {
		if name != by && s.State == setup.Refused && !slices.Contains(e.Unblocked[by], name) {
			e.Unblocked[by] = append(e.Unblocked[by], name)
		}
	}
}

// shareProgress adds the unblocking HostSetup to the owners of each change that an unblocked HostSetup has yet to make. Once no such
// change is left, it drops the entry from Unblocked.
func (e *engine) shareProgress(all []progress) {
	for by, names := range e.Unblocked {
		if a := e.Adopted[by]; a != nil && a.Queued {
			continue
		}
		hasWork := false
		for i, p := range all {
			isOver := p.state == setup.Refused || p.state == setup.Applied
			if !isOver && p.isForAny(names) {
				all[i].setups = append(slices.Clone(p.setups), by)
				hasWork = true
			}
		}
		if !hasWork {
			delete(e.Unblocked, by)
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
