package engine

import (
	"fmt"
	"time"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	"github.com/nodefit/nodefit/plugin/internal/state"
	"github.com/nodefit/nodefit/plugin/setup/internal/apply"
)

const (
	// maxRunning bounds the changes that are under way, not counting those that have taken longer than slowChange.
	maxRunning = 8
	slowChange = 5 * time.Second

	// maxFailures is how often a change that fails is tried, until a HostSetup is edited or the host reboots.
	maxFailures = 3
	// Another program may keep undoing a change. So a change is made at most maxRepeats times in a row, if each follows the one
	// before within repeatWindow.
	maxRepeats   = 5
	repeatWindow = time.Hour

	recordSource = "the record of changes"
)

// operation is a change that is under way. Only its own goroutine sets the outcome.
type operation struct {
	hostplan.Change
	began   time.Time
	outcome apply.Outcome
}

// attempt sums up all the attempts at one change.
type attempt struct {
	Change    string    `json:"change"`
	Failures  int       `json:"failures,omitempty"`
	Successes int       `json:"successes,omitempty"`
	Last      time.Time `json:"last"`
	// Error is that of the last attempt.
	Error string `json:"error,omitempty"`
}

// progress is one line of a status: how a change or a finding stands, and which HostSetups it concerns.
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
	if err := e.record(ready); err != nil {
		for _, op := range ready {
			waits = append(waits, progress{op.Setups, setup.Failed, fmt.Sprintf("cannot %v, since that cannot be recorded: %v", &op.Change, err)})
		}
		return waits
	}
	for _, op := range ready {
		e.Log.Info("changing the host", "change", op.String(), "setups", op.Setups)
		e.running[op.Target] = op
		go func() {
			op.outcome = e.applier.Apply(&op.Change)
			e.ended <- op
		}()
	}
	return waits
}

// pickReady returns the changes that can begin now, and what each of the others waits for. Only one change can begin for each target,
// which is the module or PCI function that it changes.
func (e *engine) pickReady(changes []hostplan.Change) (ready []*operation, waits []progress) {
	answer := e.answer() // It names the pods that hold each PCI function, and is nil until the plugin has answered.
	room := e.room()
	var holdersByFunction map[string][]string
	if answer != nil {
		holdersByFunction = answer.Holders
	}
	picked := map[string]bool{} // by target
	for _, c := range changes {
		wait := progress{c.Setups, setup.Applying, "is about to " + c.String()}
		holders := c.WaitsFor(holdersByFunction)
		switch {
		case c.Later: // It follows another change.
		case holders != "":
			wait.state = setup.Waiting
			wait.text = "to " + c.String() + ", it waits for " + holders
		case len(c.Disrupts) > 0 && answer == nil:
			wait.text = "to " + c.String() + ", it waits for the plugin to stop offering the devices"
		case !picked[c.Target] && len(ready) < room: // A target's second change is planned again when its first ends.
			picked[c.Target] = true
			ready = append(ready, &operation{Change: c, began: time.Now()})
			continue
		default: // It waits for room, or for its target's first change.
		}
		waits = append(waits, e.withPastFailure(&c, wait))
	}
	return ready, waits
}

// record stores the state, with the changes that are about to begin. If the write fails, it takes those changes out of the record again.
func (e *engine) record(ready []*operation) error {
	before := e.Record
	e.Record = before.Clone()
	for _, op := range ready {
		apply.Begin(&e.Record, &op.Change)
	}
	err := state.Save(e.dir, recordFile, e.stored)
	e.noteWrite(recordSource, err)
	if err != nil {
		e.Record = before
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
	if last := e.Attempts[c.Key()]; last.Error != "" {
		p.state, p.text = setup.Failed, p.text+"; the last attempt failed: "+last.Error
	}
	return p
}

// end records how a change has ended.
func (e *engine) end(op *operation) {
	delete(e.running, op.Target)
	apply.End(&e.Record, &op.Change, op.outcome)
	a := e.Attempts[op.Key()]
	a.Change, a.Last = op.String(), time.Now()
	if err := op.outcome.Err; err != nil {
		e.Log.Error("a change has failed", "change", a.Change, "error", err)
		a.Error = err.Error()
		a.Failures++
	} else {
		a.Error = ""
		// Any pod may give its VF back with another MTU, so setting that may be repeated without limit.
		if isMTUOfVF := op.Action == hostplan.SetMTU && op.Parent != ""; !isMTUOfVF {
			a.Successes++
		}
	}
	e.Attempts[op.Key()] = a
}

// progressOf describes a change that is under way.
func (e *engine) progressOf(op *operation) progress {
	e.recheckBy(op.began.Add(slowChange))
	e.recheckBy(op.began.Add(e.WriteTimeout))
	if time.Since(op.began) >= e.WriteTimeout {
		return progress{op.Setups, setup.Failed, fmt.Sprintf(
			"has been trying to %v for over %v; the kernel blocks that while a process has the device open", &op.Change, e.WriteTimeout)}
	}
	return e.withPastFailure(&op.Change, progress{op.Setups, setup.Applying, "has begun to " + op.String()})
}

// busy describes the changes that are under way, by target.
func (e *engine) busy() map[string]string {
	busy := map[string]string{}
	for target, op := range e.running {
		busy[target] = e.progressOf(op).text
	}
	return busy
}

// suspended says why some changes may not be tried now, by [hostplan.Change.Key]. It also forgets those that succeeded long ago.
func (e *engine) suspended() map[string]string {
	reasons := map[string]string{}
	for key, a := range e.Attempts {
		switch {
		case a.Error != "" && a.Failures >= maxFailures:
			reasons[key] = fmt.Sprintf("cannot %s: %s; after %d attempts, only an edit or a reboot leads to another", a.Change, a.Error, a.Failures)
		case a.Error != "" && time.Since(a.Last) < e.RetryDelay:
			reasons[key] = fmt.Sprintf("cannot %s: %s", a.Change, a.Error)
			e.recheckBy(a.Last.Add(e.RetryDelay))
		case a.Error == "" && a.Successes >= maxRepeats:
			reasons[key] = fmt.Sprintf("has had to %s %d times, since something else undoes it; only an edit or a reboot leads to another attempt", a.Change, a.Successes)
		case a.Error == "" && time.Since(a.Last) > repeatWindow:
			delete(e.Attempts, key)
		}
	}
	return reasons
}
