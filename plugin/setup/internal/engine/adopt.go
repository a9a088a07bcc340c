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
// A deleted HostSetup is Queued until the node's turn, then Leaving until its work is undone, and then forgotten. Its "work" is the
// changes that it has made to the host, which are listed in e.stored.Record.
//
// Editing or deleting a HostSetup A may unblock a HostSetup B that was refused because of A. B then changes the host with no turn of its
// own, so its changes count as A's. noteUnblocked(A) lists each such B in e.stored.Unblocked[A], until B's changes are made.

// adopted is the version of a HostSetup that the node has adopted.
type adopted struct {
	setupfiles.Version
	// File is the file that the HostSetup was read from. It is empty for a HostSetup from the cluster.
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

// readSetups reads the offers of the files and of the cluster, adopts those whose turn has come, and notes deletions. A source that cannot
// be read deletes nothing. readSetups also renews the watches on the files that start the next sync.
func (e *engine) readSetups() {
	sharedFiles := []string{ // nodefit-setup talks to the companion and the plugin through these.
		string(setupfiles.DesiredFile), string(setupfiles.StatusFile), string(setupfiles.RequestFile), string(setupfiles.AnswerFile),
	}
	watches := []fswatch.Dir{{Path: e.options.StateDir, Names: sharedFiles}}
	if e.options.Setups != "" {
		watches = append(watches, fswatch.Content(e.options.Setups)...)
		offers, err := fromFiles(e.options.Setups)
		e.setProblem("--setups", err)
		e.adopt(offers)
		if err == nil {
			e.noteDeletions(offers, inFiles, nil) // A HostSetup from a file needs no turn to be undone.
		}
	}
	e.files.Set(watches...)

	offers, mayUndo, err := fromCluster(e.options.StateDir)
	e.setProblem("the cluster's HostSetups", err)
	if offers != nil { // A nil map means that the offers are unknown, and an empty one that there are none.
		e.offers = offers
		e.adopt(offers)
		e.noteDeletions(offers, inCluster, mayUndo)
	}
}

// adopt adopts each offer whose turn has come. If an offer cannot be adopted, because the node has too many HostSetups or a file has taken
// the name, adopt sets that offer's err in the map.
func (e *engine) adopt(offers map[string]offer) {
	for _, name := range slices.Sorted(maps.Keys(offers)) {
		o := offers[name]
		current := e.stored.Adopted[name]
		if current != nil {
			current.Queued = false // The HostSetup is offered, so any deletion that waited for its turn is off.
		}
		if o.err != nil { // The offered version is invalid, so the node keeps the one that it has.
			continue
		}
		isNewVersion := current == nil || !current.equal(&o.candidate)
		switch {
		case current == nil && len(e.stored.Adopted) >= maxSetups:
			o.err = fmt.Errorf("the node has %d HostSetups already, which is the limit", maxSetups)
			e.setProblem("the HostSetup "+name, o.err)
		case current != nil && current.origin() == inFiles && o.candidate.origin() == inCluster:
			o.err = hostplan.NameTaken(current.File)
		case o.turn && isNewVersion:
			e.options.Log.Info("taking up a HostSetup", "name", name, "generation", o.candidate.Generation, "file", o.candidate.File)
			e.stored.Adopted[name] = &o.candidate
			e.setProblem("the HostSetup "+name, nil)
			e.noteUnblocked(name)
			e.startAfresh()
		case current != nil && !current.Leaving: // An edit of the two fields below changes nothing on the host, so it needs no turn.
			current.Spec.OnDelete = o.candidate.Spec.OnDelete
			current.Spec.MaxConcurrent = o.candidate.Spec.MaxConcurrent
		}
		offers[name] = o
	}
}

// noteDeletions finds the adopted HostSetups that their origin no longer offers, and marks each as Leaving or Queued. A HostSetup is Queued
// if it is from the cluster, its removal may change the host, and the node's turn to undo it has not come. mayUndo names the HostSetups for
// which that turn has come.
func (e *engine) noteDeletions(offers map[string]offer, from origin, mayUndo []string) {
	recorded := e.stored.Record.Setups()
	for name, a := range e.stored.Adopted {
		_, offered := offers[name]
		isDeleted := a.origin() == from && !offered
		if !isDeleted || a.Leaving {
			continue
		}
		keep := a.Spec.OnDelete == setup.Keep
		hasWorkToUndo := !keep && slices.Contains(recorded, name)
		e.noteUnblocked(name)
		mayChangeHost := hasWorkToUndo || len(e.stored.Unblocked[name]) > 0
		a.Queued = from == inCluster && mayChangeHost && !slices.Contains(mayUndo, name)
		if !a.Queued {
			e.options.Log.Info("a HostSetup has gone", "name", name, "keep", keep)
			a.Leaving = true
			clear(e.stored.Attempts) // Changes that had been given up on get another try.
		}
	}
}

// isCalledOff reports whether a planned change should be dropped. A Queued HostSetup is still planned for, so that its work stays, but it
// should start no new work. So a change is dropped if all its HostSetups are Queued, and none has half-done work to finish.
func (e *engine) isCalledOff(c hostplan.Change) bool {
	for _, name := range c.Setups {
		a := e.stored.Adopted[name]
		isQueued := a != nil && a.Queued
		if !isQueued || e.stored.Record.Unfinished(name) {
			return false
		}
	}
	return true
}

// startAfresh follows an edit of a HostSetup, which is how a person asks for another try. It forgets past attempts, and e.stored.Used.
// Used protects the network interfaces and disks that the host has used, even after that use has ended. A deletion does not start afresh,
// since it does not mean that the host can spare them.
func (e *engine) startAfresh() {
	clear(e.stored.Attempts)
	if !e.options.Boot { // A run at boot keeps Used, since the host may not have begun to use its interfaces and disks again.
		e.stored.Used = hostplan.Uses{}
	}
}

// leavesItsWork reports whether the HostSetup has been deleted with onDelete: Keep.
func (a *adopted) leavesItsWork() bool { return a.Leaving && a.Spec.OnDelete == setup.Keep }

// disownKeptWork handles the HostSetups that were deleted with onDelete: Keep. It takes their work out of the record of changes once that
// work is finished, so that no plan undoes it.
func (e *engine) disownKeptWork() {
	for name, a := range e.stored.Adopted {
		if a.leavesItsWork() && !e.stored.Record.Unfinished(name) {
			e.stored.Record.Forget(name)
		}
	}
}

// inForce returns the HostSetups to plan for. A HostSetup that was deleted with onDelete: Keep stays among them while one of its changes is
// half done.
func (e *engine) inForce() (setups []hostplan.Setup) {
	for _, name := range slices.Sorted(maps.Keys(e.stored.Adopted)) {
		a := e.stored.Adopted[name]
		isFinishing := a.leavesItsWork() && e.stored.Record.Unfinished(name)
		if !a.Leaving || isFinishing {
			setups = append(setups, hostplan.Setup{Name: name, Spec: a.Spec})
		}
	}
	return setups
}

// forgetUndone forgets the deleted HostSetups of which nothing is left to do.
func (e *engine) forgetUndone() {
	recorded := e.stored.Record.Setups()
	for name, a := range e.stored.Adopted {
		hasWorkLeft := slices.Contains(recorded, name) || len(e.stored.Unblocked[name]) > 0
		if a.Leaving && !hasWorkLeft {
			delete(e.stored.Adopted, name)
		}
	}
}
