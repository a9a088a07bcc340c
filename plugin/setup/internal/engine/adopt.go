package engine

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/setupfiles"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// adopted is the version of a HostSetup that the node has taken up.
type adopted struct {
	setupfiles.Version
	// File is empty for a HostSetup from the cluster.
	File string     `json:"file,omitempty"`
	Spec setup.Spec `json:"spec"`
	// Leaving is true for a deleted HostSetup whose work is being undone.
	Leaving bool `json:"leaving,omitempty"`
	// Queued is true for a deleted HostSetup whose work stays until the node's turn to undo it.
	Queued bool `json:"queued,omitempty"`
}

// An origin is where a HostSetup comes from.
type origin int

const (
	inCluster origin = iota
	inFiles
)

func (a *adopted) origin() origin {
	if a.File != "" {
		return inFiles
	}
	return inCluster
}

// is compares two versions as they are stored, where an empty list is the same as none.
func (a *adopted) is(other *adopted) bool {
	mine, _ := json.Marshal(a) // Plain data cannot fail.
	theirs, _ := json.Marshal(other)
	return bytes.Equal(mine, theirs)
}

// readSetups takes up the versions whose turn has come, and notes deletions. A turn is the node's permission, in a roll-out, to change
// its host. A source that cannot be read deletes nothing.
func (e *engine) readSetups() {
	watches := []fswatch.Dir{{Path: e.StateDir, Names: []string{
		string(setupfiles.DesiredFile), string(setupfiles.StatusFile), string(setupfiles.RequestFile), string(setupfiles.AnswerFile),
	}}}
	if e.Setups != "" {
		watches = append(watches, fswatch.Content(e.Setups)...)
		offers, err := fromFiles(e.Setups)
		e.setProblem("--setups", err)
		e.adopt(offers)
		if err == nil {
			e.noteDeletions(offers, inFiles, nil)
		}
	}
	e.files.Set(watches...)

	offers, restore, err := fromCluster(e.StateDir)
	e.setProblem("the cluster's HostSetups", err)
	if offers != nil {
		e.offers = offers
		e.adopt(offers)
		e.noteDeletions(offers, inCluster, restore)
	}
}

// adopt takes up each offer whose turn has come. It sets the error of an offer that is over the limit, or whose name is taken.
func (e *engine) adopt(offers map[string]offer) {
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		o, current := offers[name], e.Adopted[name]
		if current != nil {
			current.Queued = false
		}
		if o.err != nil {
			continue
		}
		switch {
		case current == nil && len(e.Adopted) >= maxSetups:
			o.err = fmt.Errorf("the node has %d HostSetups already, which is the limit", maxSetups)
			e.setProblem("the HostSetup "+name, o.err)
		case current != nil && current.origin() == inFiles && o.origin() == inCluster:
			o.err = hostplan.NameTaken(current.File)
		case o.turn && (current == nil || !current.is(&o.adopted)):
			e.Log.Info("taking up a HostSetup", "name", name, "generation", o.Generation, "file", o.File)
			e.Adopted[name] = &o.adopted
			e.setProblem("the HostSetup "+name, nil)
			e.noteUnblocked(name)
			e.startAfresh()
		case current != nil && !current.Leaving: // These change nothing on the host, so they need no turn.
			current.Spec.OnDelete, current.Spec.MaxConcurrent = o.Spec.OnDelete, o.Spec.MaxConcurrent
		}
		offers[name] = o
	}
}

// noteDeletions begins to undo the HostSetups that their origin no longer offers. If a HostSetup is from the cluster and its removal
// may change the host, it is queued until turns names it.
func (e *engine) noteDeletions(offers map[string]offer, from origin, turns []string) {
	recorded := e.Record.Setups()
	for name, a := range e.Adopted {
		if _, offered := offers[name]; offered || a.Leaving || a.origin() != from {
			continue
		}
		keep := a.Spec.OnDelete == setup.Keep
		e.noteUnblocked(name)
		hasWorkToUndo := !keep && slices.Contains(recorded, name)
		mayChangeHost := hasWorkToUndo || len(e.Unblocked[name]) > 0
		a.Queued = from == inCluster && mayChangeHost && !slices.Contains(turns, name)
		if !a.Queued {
			e.Log.Info("a HostSetup has gone", "name", name, "keep", keep)
			a.Leaving = true
			clear(e.Attempts) // Unlike an edit, a deletion keeps e.Used: nobody has said that those functions can be spared.
		}
	}
}

// isCalledOff reports whether a change is only for HostSetups that are deleted, and have nothing half done.
func (e *engine) isCalledOff(c hostplan.Change) bool {
	for _, name := range c.Setups {
		if a := e.Adopted[name]; a == nil || !a.Queued || e.Record.Unfinished(name) {
			return false
		}
	}
	return true
}

// startAfresh forgets past attempts and past uses. It follows an edit, which is how a person asks for another try.
func (e *engine) startAfresh() {
	clear(e.Attempts)
	if !e.Boot { // At boot the host may not use its links and disks yet.
		e.Used = hostplan.Uses{}
	}
}

// inForce returns the HostSetups to plan for. A deleted HostSetup with onDelete: Keep stays among them until none of its work is half
// done.
func (e *engine) inForce() (setups []hostplan.Setup) {
	for _, name := range slices.Sorted(maps.Keys(e.Adopted)) {
		a := e.Adopted[name]
		keep := a.Leaving && a.Spec.OnDelete == setup.Keep
		if !a.Leaving || (keep && e.Record.Unfinished(name)) {
			setups = append(setups, hostplan.Setup{Name: name, Spec: a.Spec})
		} else if keep {
			e.Record.Forget(name)
		}
	}
	return setups
}

// dropLeft forgets the deleted HostSetups of which nothing is left to do.
func (e *engine) dropLeft() {
	recorded := e.Record.Setups()
	for name, a := range e.Adopted {
		if a.Leaving && !slices.Contains(recorded, name) && len(e.Unblocked[name]) == 0 {
			delete(e.Adopted, name)
		}
	}
}
