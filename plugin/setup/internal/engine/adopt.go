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

// A HostSetup reaches the host in two steps. The cluster or a file first offers a version of it. The node then adopts that version,
// which means that it stores it and plans for it. In a roll-out, a node must wait for its turn: its permission to change its host.
//
// A deleted HostSetup is Queued until the node's turn, then Leaving until its work is undone, and then forgotten.

// adopted is the version of a HostSetup that the node has adopted.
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

// equal compares two versions as they are stored, where an empty list is the same as none.
func (a *adopted) equal(other *adopted) bool {
	mine, _ := json.Marshal(a) // Plain data cannot fail.
	theirs, _ := json.Marshal(other)
	return bytes.Equal(mine, theirs)
}

// readSetups reads the offers of the files and of the cluster, adopts those whose turn has come, and notes deletions.
// A source that cannot be read deletes nothing.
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

	offers, mayUndo, err := fromCluster(e.StateDir)
	e.setProblem("the cluster's HostSetups", err)
	if offers != nil {
		e.offers = offers
		e.adopt(offers)
		e.noteDeletions(offers, inCluster, mayUndo)
	}
}

// adopt adopts each offer whose turn has come. In offers, it sets the error of one that is over the limit, or whose name a file has taken.
func (e *engine) adopt(offers map[string]offer) {
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		o := offers[name]
		current := e.Adopted[name]
		if current != nil {
			current.Queued = false // The HostSetup is offered, so any deletion that waited for its turn is off.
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
		case o.turn && (current == nil || !current.equal(&o.adopted)):
			e.Log.Info("taking up a HostSetup", "name", name, "generation", o.Generation, "file", o.File)
			e.Adopted[name] = &o.adopted
			e.setProblem("the HostSetup "+name, nil)
			e.noteUnblocked(name)
			e.startAfresh()
		case current != nil && !current.Leaving: // These two fields change nothing on the host, so they need no turn.
			current.Spec.OnDelete, current.Spec.MaxConcurrent = o.Spec.OnDelete, o.Spec.MaxConcurrent
		}
		offers[name] = o
	}
}

// noteDeletions begins to undo the HostSetups that their origin no longer offers. If a HostSetup is from the cluster and its removal
// may change the host, it stays queued until mayUndo, the names whose turn has come, includes it.
func (e *engine) noteDeletions(offers map[string]offer, from origin, mayUndo []string) {
	recorded := e.Record.Setups()
	for name, a := range e.Adopted {
		_, offered := offers[name]
		isDeleted := a.origin() == from && !offered
		if !isDeleted || a.Leaving {
			continue
		}
		keep := a.Spec.OnDelete == setup.Keep
		hasWorkToUndo := !keep && slices.Contains(recorded, name)
		// The deletion may also unblock a HostSetup that was refused because of this one, and that changes the host too.
		e.noteUnblocked(name)
		mayChangeHost := hasWorkToUndo || len(e.Unblocked[name]) > 0
		a.Queued = from == inCluster && mayChangeHost && !slices.Contains(mayUndo, name)
		if !a.Queued {
			e.Log.Info("a HostSetup has gone", "name", name, "keep", keep)
			a.Leaving = true
			clear(e.Attempts)
		}
	}
}

// isCalledOff reports whether a change need not be made, because all its HostSetups are queued for deletion with nothing half done.
func (e *engine) isCalledOff(c hostplan.Change) bool {
	for _, name := range c.Setups {
		a := e.Adopted[name]
		isQueued := a != nil && a.Queued
		if !isQueued || e.Record.Unfinished(name) {
			return false
		}
	}
	return true
}

// startAfresh forgets past attempts, and which links and disks the host has used. It follows an edit, which is how a person asks
// for another try. It must not follow a deletion, which does not say that the host can spare what it has used.
func (e *engine) startAfresh() {
	clear(e.Attempts)
	if !e.Boot { // At boot the host may not use its links and disks yet.
		e.Used = hostplan.Uses{}
	}
}

// leavesItsWork reports whether the HostSetup has been deleted with onDelete: Keep.
func (a *adopted) leavesItsWork() bool { return a.Leaving && a.Spec.OnDelete == setup.Keep }

// disownKeptWork takes the finished work of each HostSetup that leaves its work out of the record of changes, so that it is never undone.
func (e *engine) disownKeptWork() {
	for name, a := range e.Adopted {
		if a.leavesItsWork() && !e.Record.Unfinished(name) {
			e.Record.Forget(name)
		}
	}
}

// inForce returns the HostSetups to plan for. One that leaves its work stays among them until none of that work is half done.
func (e *engine) inForce() (setups []hostplan.Setup) {
	for _, name := range slices.Sorted(maps.Keys(e.Adopted)) {
		a := e.Adopted[name]
		isFinishing := a.leavesItsWork() && e.Record.Unfinished(name)
		if !a.Leaving || isFinishing {
			setups = append(setups, hostplan.Setup{Name: name, Spec: a.Spec})
		}
	}
	return setups
}

// forgetUndone forgets the deleted HostSetups of which nothing is left to do.
func (e *engine) forgetUndone() {
	recorded := e.Record.Setups()
	for name, a := range e.Adopted {
		hasWorkLeft := slices.Contains(recorded, name) || len(e.Unblocked[name]) > 0
		if a.Leaving && !hasWorkLeft {
			delete(e.Adopted, name)
		}
	}
}
