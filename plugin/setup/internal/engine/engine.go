package engine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/setupfiles"
	"github.com/nodefit/nodefit/plugin/internal/events"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
	"github.com/nodefit/nodefit/plugin/internal/state"
	"github.com/nodefit/nodefit/plugin/setup/internal/apply"
)

const (
	// resyncPeriod is how often the host is read again, in case an event was missed. The plugin uses the same period.
	resyncPeriod = time.Minute
	// idleDelay is how long after a burst of work its garbage is returned to the system.
	idleDelay = time.Second
	// stopGrace is how long the changes that are under way get to end when the program stops.
	stopGrace = 5 * time.Second
	// bootPatience is how long `nodefit-setup boot` waits for slow reads of sysfs. A PCI function that is not read is left alone.
	bootPatience = 30 * time.Second
	// rewriteDelay is how soon to sync again after a file could not be written.
	rewriteDelay = 5 * time.Second

	// relevantEvents are the kernel's events that can change a plan.
	relevantEvents = host.ChangePCI | host.ChangeModules | host.ChangeStorage
)

// engine is the state of nodefit-setup's main loop. Only the goroutine in [Run] uses it. Each change to the host runs on a goroutine of its
// own, and comes back through ended.
type engine struct {
	options Options
	// stored is the part of the state that is saved in dir, and so survives a restart.
	stored    stored
	dir       *state.Dir
	inventory *host.Inventory
	applier   *apply.Applier
	files     *fswatch.Watcher

	// offers holds the newest version of each of the cluster's HostSetups.
	offers map[string]offer
	// running lists the changes that are under way, by what they change, such as a PCI function's address.
	running map[string]*operation
	// ended receives each change from its goroutine, once it has an outcome.
	ended chan *operation
	// request is the newest request to the plugin. It names the PCI functions that changes will disrupt, for the plugin to stop offering.
	request setupfiles.Request
	// toRelease has the PCI functions whose udev rule has yet to be removed; see [engine.releaseVFs].
	toRelease map[string]bool

	// statuses says, by name, how each HostSetup stood after the previous sync.
	statuses map[string]*setupfiles.SetupStatus
	// problems maps each thing that cannot be read or written to the error.
	problems map[string]string
	// recheck is when the next sync starts if no event comes first.
	recheck time.Time
}

// Run is the program. It returns when ctx ends, or if it cannot start. With options.Boot (`nodefit-setup boot`), it returns as soon as
// nothing more can be done.
func Run(ctx context.Context, options Options) error {
	dir, err := state.Open(options.RecordDir, options.Log)
	if err != nil {
		return err
	}
	defer dir.Close()
	e, err := load(options, dir)
	if err != nil {
		return err
	}
	var watchers sync.WaitGroup
	defer watchers.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	kernel := events.Open(options.Log)
	watchers.Go(func() { kernel.Run(ctx) })
	watchers.Go(func() { e.files.Run(ctx) })

	defer e.stop()
	giveUp := time.Now().Add(bootPatience)
	for {
		e.sync()
		if e.options.Boot && len(e.running) == 0 {
			// No change is under way, so only a read of sysfs that has yet to return could lead to more work.
			if !e.inventory.HasSlowRead() || time.Now().After(giveUp) {
				return e.unfinishedWork()
			}
			e.recheckBy(giveUp)
		}
		if !e.await(ctx, kernel) {
			return nil
		}
	}
}

// recordFile is in the record directory.
const recordFile = "setup.json"

// load returns an engine with the state that the last run has stored.
func load(options Options, dir *state.Dir) (e *engine, err error) {
	e = &engine{
		options:   options,
		dir:       dir,
		inventory: host.NewInventory(options.Root),
		applier:   &apply.Applier{Root: options.Root, Kernel: options.Kernel, Log: options.Log, Patience: options.WriteTimeout},
		files:     fswatch.New(fswatch.Options{Log: options.Log, Settle: fswatch.FileSettle}),
		running:   map[string]*operation{},
		ended:     make(chan *operation, maxRunning),
		toRelease: map[string]bool{},
		problems:  map[string]string{},
	}
	if options.Boot { // Wait for new VFs' links, since no later sync would set their MTU.
		e.applier.LinkPatience = options.WriteTimeout / 2
	}
	e.stored, err = state.Load(dir, recordFile, stored.valid)
	if err != nil {
		return nil, err
	}
	boot := options.Root.BootID()
	if boot == "" {
		return nil, errors.New("cannot read /proc/sys/kernel/random/boot_id, which tells whether the record is of this boot")
	}
	if e.stored.BootID != boot { // Nothing that was changed survives a reboot.
		e.stored.BootID = boot
		e.stored.Record = hostplan.Record{}
		e.stored.Attempts = nil
	}
	e.stored.makeMaps()
	if options.AllowModules != nil { // It is nil without --allow-modules, and the last run's list then stays. An empty list allows none.
		e.stored.Allowed = options.AllowModules
	} else if e.stored.Allowed == nil {
		e.stored.Allowed = setup.DefaultAllowModules()
	}
	return e, os.MkdirAll(options.StateDir, 0o750)
}

// sync reads the HostSetups and the host, plans, starts the changes that can start, and reports.
func (e *engine) sync() {
	e.recheck = time.Now().Add(resyncPeriod)
	e.readSetups()
	e.inventory.Invalidate(host.ChangeAll)
	e.disownKeptWork() // This comes before planning, or the plan would undo the work of a HostSetup deleted with onDelete: Keep.
	setups := e.inForce()
	// Each plan hands four things on to the next, through e.stored: the changes made in this boot (Record), the functions that the host has
	// used (Used), the disks lent to pods (Loans), and the function behind each link name (Names).
	// View takes the paths that pods may be given, and there are none here.
	plan := hostplan.For(e.inventory.View(nil), hostplan.Input{
		Setups:       setups,
		AllowModules: e.stored.Allowed,
		Record:       e.stored.Record,
		Used:         e.stored.Used,
		Loans:        e.stored.Loans,
		Names:        e.stored.Names,
		Busy:         e.busy(),
		Suspended:    e.suspended(), // the changes that may not be tried now, as after a failure
	})
	e.releaseVFs(plan.Record) // This compares the old record with the new one, so it comes before the next line.
	e.stored.Record = plan.Record
	e.stored.Used = plan.Used
	e.stored.Names = plan.Names
	e.stored.Loans = plan.Loans
	// A deleted HostSetup is still planned for while the node waits for its turn to undo it. isCalledOff keeps it from starting new work.
	changes := slices.DeleteFunc(plan.Changes, e.isCalledOff)
	notStarted := e.start(changes)
	e.writeBaseline(setups)
	e.report(&plan, notStarted)
}

// releaseVFs gives virtual functions (VFs) back to the host's network manager. While a PCI function's VFs are nodefit's, a udev rule keeps
// the manager off them. releaseVFs removes the rule of each function whose VFs are in the stored record, but not in next. The function
// stays in e.toRelease until that has worked, so a later sync tries again.
func (e *engine) releaseVFs(next hostplan.Record) {
	for address := range e.stored.Record.VFs {
		if _, isOurs := next.VFs[address]; !isOurs {
			e.toRelease[address] = true
		}
	}
	for address := range e.toRelease {
		var err error
		if _, isOursAgain := next.VFs[address]; !isOursAgain {
			err = e.applier.ReleaseVFs(address)
		}
		e.noteWrite("udev's rule for the VFs of "+address, err)
		if err == nil {
			delete(e.toRelease, address)
		}
	}
}

// writeBaseline writes the file from which the plugin works out what an edit of a HostSetup would do, for `kubectl nodefit plan`.
func (e *engine) writeBaseline(setups []hostplan.Setup) {
	b := hostplan.Baseline{
		Boot:         e.stored.BootID,
		Setups:       setups,
		Files:        map[string]string{},
		AllowModules: e.stored.Allowed,
		Record:       e.stored.Record,
		Names:        e.stored.Names,
		Loans:        e.stored.Loans,
		Busy:         e.busy(),
	}
	for name, a := range e.stored.Adopted { // These are the HostSetups that the node plans for or is undoing.
		if a.File != "" { // This one comes from a file on the node, and not from the cluster.
			b.Files[name] = a.File
		}
	}
	e.setProblem("the baseline for previews", hostplan.BaselineFile.Write(e.options.StateDir, b))
}

// await returns true when it is time for the next sync, and false when ctx ends.
func (e *engine) await(ctx context.Context, kernel *events.Watcher) bool {
	idle := time.After(idleDelay)
	recheck := time.After(time.Until(e.recheck))
	for {
		select {
		case <-ctx.Done():
			return false
		case <-idle:
			debug.FreeOSMemory()
			continue
		case changed := <-kernel.Changed():
			if changed&relevantEvents == 0 {
				continue
			}
		case op := <-e.ended:
			e.end(op)
		case <-e.files.Changed():
		case <-e.inventory.Returned(): // A read of sysfs that hung has returned.
		case <-recheck:
		}
		for len(e.ended) > 0 { // One sync serves all the changes that have ended.
			e.end(<-e.ended)
		}
		return true
	}
}

// recheckBy makes the next sync start no later than t. It ignores a time that has passed.
func (e *engine) recheckBy(t time.Time) {
	if t.After(time.Now()) && t.Before(e.recheck) {
		e.recheck = t
	}
}

// stop gives the changes that are under way a moment to end, and lets the plugin offer all other devices again.
func (e *engine) stop() {
	e.awaitRunning(stopGrace)
	e.setProblem(recordSource, state.Save(e.dir, recordFile, e.stored))
	e.requestWithdrawal(nil) // With no planned changes, only the devices of those still under way stay withdrawn.
}

func (e *engine) awaitRunning(limit time.Duration) {
	deadline := time.After(limit)
	for len(e.running) > 0 {
		select {
		case op := <-e.ended:
			e.end(op)
		case <-deadline:
			return
		}
	}
}

// unfinishedWork returns the boot command's error: what failed or still waits. A refusal is not an error: it has been logged.
// Nor is Pending, which means that the node keeps the previous version until the controller lets it switch.
func (e *engine) unfinishedWork() error {
	var errs []error
	for name, s := range e.statuses {
		isAtRest := s.State == setup.Applied || s.State == setup.Refused || s.State == setup.Pending
		if !isAtRest {
			errs = append(errs, fmt.Errorf("the HostSetup %s is %s: %s", name, s.State, strings.Join(s.Messages, "; ")))
		}
	}
	for source, problem := range e.problems {
		errs = append(errs, fmt.Errorf("%s: %s", source, problem))
	}
	return errors.Join(errs...)
}

// setProblem records that reading or writing something failed, or with a nil error that it succeeded.
func (e *engine) setProblem(source string, err error) {
	if err == nil {
		delete(e.problems, source)
	} else if e.problems[source] != err.Error() {
		e.options.Log.Error("keeping the last good state", "source", source, "error", err)
		e.problems[source] = err.Error()
	}
}

// noteWrite is setProblem for a file that must be written. After a failure, it schedules an early sync, which tries the write again.
func (e *engine) noteWrite(source string, err error) {
	e.setProblem(source, err)
	if err != nil {
		e.recheckBy(time.Now().Add(rewriteDelay))
	}
}
