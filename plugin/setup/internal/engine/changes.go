package engine

import (
	"fmt"
	"time"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	"github.com/nodefit/nodefit/plugin/internal/state"
	"github.com/nodefit/nodefit/plugin/setup/internal/apply"
)

// This file makes the changes of a plan, such as "bind 0000:3b:02.1 to vfio-pci". Each change runs on its own goroutine, since a write to
// sysfs can block for ever. The engine counts the attempts at each change, and gives up on one that keeps failing or being undone.

const (
	// maxRunning bounds the changes that are under way, not counting those that have taken longer than slowChange.
	maxRunning = 8
	slowChange = 5 * time.Second

	// maxFailures is how many times a change that fails is tried, until a HostSetup is edited or the host reboots.
	maxFailures = 3
	// Another program may keep undoing a change. So a change is made at most maxRepeats times in a row, if each follows the one
	// before within repeatWindow.
	maxRepeats   = 5
	repeatWindow = time.Hour

	// recordSource names the record file in reports of problems.
	recordSource = "the record of changes"
)

// operation is a change that is under way. Only its own goroutine sets the outcome.
type operation struct {
	change  hostplan.Change
	began   time.Time
	outcome apply.Outcome
}

// attempt sums up all the attempts at one change.
type attempt struct {
	// Change describes the change, for messages.
	Change    string    `json:"change"`
	Failures  int       `json:"failures,omitempty"`
	Successes int       `json:"successes,omitempty"`
	Last      time.Time `json:"last"`
	// Error is that of the last attempt.
	Error string `json:"error,omitempty"`
}

// progress becomes one message in the status of some HostSetups. It says how a change stands, or why something is not changed.
type progress struct {
	setups []string
	state  setup.State
	text   string
}

// start begins each change that nothing stands in the way of, and returns how the others stand. First it asks the plugin to stop
// offering the devices that the changes would disrupt.
func (e *engine) start(changes []hostplan.Change) []progress {
	e.requestWithdrawal(changes)
	ready, waits := e.pickReady(changes)
	if err := e.recordBeginning(ready); err != nil {
		for _, op := range ready {
			text := fmt.Sprintf("cannot %v, since that cannot be recorded: %v", &op.change, err)
			waits = append(waits, progress{op.change.Setups, setup.Failed, text})
		}
		return waits
	}
	for _, op := range ready {
		e.options.Log.Info("changing the host", "change", op.change.String(), "setups", op.change.Setups)
		e.running[op.change.Target] = op
		go func() {
			op.outcome = e.applier.Apply(&op.change)
			e.ended <- op // The main loop passes it to e.end.
		}()
	}
	return waits
}

// pickReady returns the changes that can begin now, and what each of the others waits for. Only one change can begin for each target,
// which is the module or PCI function that it changes.
func (e *engine) pickReady(changes []hostplan.Change) (ready []*operation, waits []progress) {
	// The plugin answers once it has stopped offering the devices, and names the pods that still hold them. Until then, answer is nil.
	answer := e.answer()
	room := e.room()
	var holdersByFunction map[string][]string
	if answer != nil {
		holdersByFunction = answer.Holders
	}
	picked := map[string]bool{} // by target
	for _, c := range changes {
		wait := progress{c.Setups, setup.Applying, "is about to " + c.String()}
		holders := c.WaitsFor(holdersByFunction) // This describes the holders and links that the change must wait for, or is "".
		switch {
		case c.Later: // The change must follow another change.
		case holders != "":
			wait.state = setup.Waiting
			wait.text = "to " + c.String() + ", it waits for " + holders
		case len(c.Disrupts) > 0 && answer == nil:
			wait.text = "to " + c.String() + ", it waits for the plugin to stop offering the devices"
		case !picked[c.Target] && len(ready) < room: // A target's second change is planned again when its first ends.
			picked[c.Target] = true
			ready = append(ready, &operation{change: c, began: time.Now()})
			continue
		default: // Too many changes are under way, or the target has been picked for another change.
		}
		waits = append(waits, e.withPastFailure(&c, wait))
	}
	return ready, waits
}

// recordBeginning adds the changes that are about to begin to the record, and saves the engine's state. If the write fails, it takes those
// changes out of the record again.
func (e *engine) recordBeginning(ready []*operation) error {
	before := e.stored.Record
	e.stored.Record = before.Clone()
	for _, op := range ready {
		apply.Begin(&e.stored.Record, &op.change)
	}
	err := state.Save(e.dir, recordFile, e.stored)
	e.noteWrite(recordSource, err)
	if err != nil {
		e.stored.Record = before
	}
	return err
}

// room returns how many more changes may begin.
func (e *engine) room() int {
	room := maxRunning
	for _, op := range e.running {
		if time.Since(op.began) < slowChange {
			room--
		}
	}
	return room
}

// withPastFailure returns p, marked as Failed if the change's last attempt failed. A change must count as Failed even while it is
// tried again, or the roll-out would go on to other nodes.
func (e *engine) withPastFailure(c *hostplan.Change, p progress) progress {
	if last := e.stored.Attempts[c.Key()]; last.Error != "" {
		p.state, p.text = setup.Failed, p.text+"; the last attempt failed: "+last.Error
	}
	return p
}

// end records how a change has ended.
func (e *engine) end(op *operation) {
	delete(e.running, op.change.Target)
	apply.End(&e.stored.Record, &op.change, op.outcome)
	history := e.stored.Attempts[op.change.Key()]
	history.Change, history.Last = op.change.String(), time.Now()
	if err := op.outcome.Err; err != nil {
		e.options.Log.Error("a change has failed", "change", history.Change, "error", err)
		history.Error = err.Error()
		history.Failures++
	} else {
		history.Error = ""
		// Setting a VF's MTU does not count towards maxRepeats, since any pod may give its VF back with another MTU.
		if isMTUOfVF := op.change.Action == hostplan.SetMTU && op.change.Parent != ""; !isMTUOfVF {
			history.Successes++
		}
	}
	e.stored.Attempts[op.change.Key()] = history
}

// progressOf describes a change that is under way. It also schedules two syncs: for when the change will count as slow, which makes room
// for another, and for when it will count as failed.
func (e *engine) progressOf(op *operation) progress {
	e.recheckBy(op.began.Add(slowChange))
	e.recheckBy(op.began.Add(e.options.WriteTimeout))
	if time.Since(op.began) >= e.options.WriteTimeout {
		text := fmt.Sprintf("has been trying to %v for over %v; the kernel blocks that while a process has the device open",
			&op.change, e.options.WriteTimeout)
		return progress{op.change.Setups, setup.Failed, text}
	}
	return e.withPastFailure(&op.change, progress{op.change.Setups, setup.Applying, "has begun to " + op.change.String()})
}

// busy describes the changes that are under way, by target.
func (e *engine) busy() map[string]string {
	busy := map[string]string{}
	for target, op := range e.running {
		busy[target] = e.progressOf(op).text
	}
	return busy
}

// suspended says why some changes may not be tried now, by [hostplan.Change.Key]. It also forgets the attempts at changes that succeeded
// long ago.
func (e *engine) suspended() map[string]string {
	reasons := map[string]string{}
	for key, history := range e.stored.Attempts {
		switch {
		case history.Error != "" && history.Failures >= maxFailures:
			reasons[key] = fmt.Sprintf("cannot %s: %s; after %d attempts, only an edit or a reboot leads to another",
				history.Change, history.Error, history.Failures)
		case history.Error != "" && time.Since(history.Last) < e.options.RetryDelay:
			reasons[key] = fmt.Sprintf("cannot %s: %s", history.Change, history.Error)
			e.recheckBy(history.Last.Add(e.options.RetryDelay))
		case history.Error == "" && history.Successes >= maxRepeats:
			reasons[key] = fmt.Sprintf(
				"has had to %s %d times, since something else undoes it; only an edit or a reboot leads to another attempt",
				history.Change, history.Successes)
		case history.Error == "" && time.Since(history.Last) > repeatWindow:
			delete(e.stored.Attempts, key)
		}
	}
	return reasons
}
