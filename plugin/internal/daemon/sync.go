package daemon

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/nodefit/nodefit/internal/statefile"
	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/dra"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/state"
	"github.com/nodefit/nodefit/plugin/internal/upgrade"
)

const (
	// retryDelay is how soon to sync again after a file could not be written.
	retryDelay = 5 * time.Second
	// headStart is how long a sync lets the keeper change running containers before it writes CDI specs. Those changes are the most
	// urgent, and each spec that is written makes the runtime read all specs. The wait also lets one further sync take up all the results.
	headStart = 100 * time.Millisecond
)

// sync brings everything up to date. changed names the parts of the host to read again, and is 0 for none.
// The kubelet and the containers are served first. Reports, stored state and features follow.
func (d *daemon) sync(changed host.Change) {
	changed |= d.replugs.take() // Read a replugged device's bus again, or its new file would be matched with the old hardware.
	view := d.viewAfter(changed)
	// Choose among the policies from files and from the cluster. If an edit of a policy is refused, its version in d.serving stays.
	serving, refusals := catalog.Choose(d.serving, slices.Concat(d.fromFiles, d.fromCluster), catalog.OnMachine(view))
	outcome, errs := d.serve(serving, view)
	refusals = append(refusals, d.refusalsForCDI(serving)...)
	runtime.Gosched() // The plugin has one thread for Go code, so let the device lists go out to the kubelet before the rest.

	d.logRefusals(refusals)
	d.logResources(outcome.Resources)
	d.serving, d.refusals = serving, refusals
	d.outcome, d.ledger = outcome.Outcome, outcome.Ledger
	// This must come before d.hardware.update, which also asks the view for the mounts. A change of mounts is worth a sync only if the
	// devices depend on it, and not for the list of hardware alone.
	d.mountsMatter = view.UsesMounts()
	d.cordons.follow(outcome.hardware) // This records where each cordoned USB device is now.
	d.hardware.update(changed, outcome.hardware, outcome.Resources, d.cordons)
	d.watch(view)
	d.publishDevices()
	publishedProblems := d.allProblems()

	allWritten := d.persist(errs)
	d.schedule(!allWritten)
	d.setProblem("disks", diskProblem(d.inventory))
	d.refreshFeatures(changed)
	d.refreshLayout(changed)
	if !maps.Equal(publishedProblems, d.allProblems()) { // The steps since the report have found a problem, or ended one.
		d.publishDevices()
	}
}

// viewAfter returns a view of the host after a change. A change on USB, or on no bus, is cheap: the last view is renewed, and the writers
// trust the files that they wrote before. After a change on another bus, the view is new, and the writers check every file again.
func (d *daemon) viewAfter(changed host.Change) *host.View {
	d.inventory.Invalidate(changed)
	const busesOtherThanUSB = host.ChangeBuses &^ host.ChangeUSB
	if changed&busesOtherThanUSB == 0 {
		d.view.Renew()
		return d.view
	}
	d.devinfo.Forget()
	d.writer.Forget()
	d.view = d.newView()
	return d.view
}

// writeErrors are the failures that another sync may mend. handover.Errors has State, for the state directory, and CDI, for the specs.
type writeErrors struct {
	handover.Errors
	deviceInfo error
}

// serve works out the devices of the policies in serving, and hands the outcome on in this order: to running containers, to the runtime
// as symlinks and CDI specs, and to the kubelet. So the files are up to date by the time the kubelet hears that a device has come or gone.
// serve starts over if Allocate was called meanwhile, since the outcome lacks that new holder.
func (d *daemon) serve(serving []device.Policy, view *host.View) (outcome decision, errs writeErrors) {
	for {
		d.updateHolders()
		outcome = d.decide(serving, view, d.changingFunctions())
		if d.options.Live {
			// The keeper changes running containers in the background. Targets says what each container should have.
			d.keeper.Set(outcome.Targets)
			d.keeper.Wait(headStart)
		}
		errs.Errors = d.writer.Sync(d.handoverOf(outcome.Outcome)) // the symlinks and CDI specs
		errs.deviceInfo = d.devinfo.Sync(d.options.Root, outcome.Resources, outcome.Dropped)
		d.setProblem("device-info files", errs.deviceInfo)
		if accepted := d.devicePlugins.Serve(forDevicePlugin(outcome.Resources)); accepted { // It is false after a new Allocate.
			break
		}
	}
	if errors.Is(errs.deviceInfo, syscall.EROFS) { // It has been reported above, and a retry cannot mend a read-only mount.
		errs.deviceInfo = nil
	}
	errs.CDI = cmp.Or(errs.CDI, d.serveDRA(outcome))
	return outcome, errs
}

// A decision is an outcome, with the resolver that gave keys to its hardware.
type decision struct {
	ledger.Outcome
	hardware *hardware.Resolver
}

// decide works out the devices and holders that some policies lead to, and changes nothing. changing maps the address of a PCI function
// to the name of the HostSetup that is about to change it.
func (d *daemon) decide(serving []device.Policy, view *host.View, changing map[string]string) decision {
	// First find the policies' devices.
	policies, notes := d.ledger.DeferAPIChanges(serving) // A resource may have to stay on DRA for now, and then gets a note.
	advertised, usbNames := d.ledger.Issued()            // Devices that have been advertised before keep their IDs.
	resources, finder := device.Resolve(device.Input{
		Policies: policies, View: view, Issued: advertised, USBNames: d.cordons.addUSBNames(usbNames),
		Marks:   d.ledger.Marks, // which disks were last written by holders
		Cordons: d.cordons, CDI: d.usesCDI(), LinkAll: d.hasOwnNodes(),
	})
	for name, note := range notes {
		device.FindResource(resources, name).Note(note)
	}
	d.blockForCDI(resources)
	d.blockUntilHoldersAreKnown(resources)

	// Then work out what the holders mean for those devices.
	// d.evidence is what the kubelet and the runtime last said.
	in := ledger.Input{
		Plugin: d.writer.Plugin, Resources: resources, Restrictions: d.restrictions, Ledger: d.ledger, Runtime: d.evidence.runtime,
		Cordons: d.cordons, Changing: changing, Fit: catalog.Fit, Boot: d.boot, Now: time.Now().UTC(),
	}
	if d.options.Live {
		in.Live, in.Results = true, d.keeper.Results() // how the changes to running containers have gone
	}
	in.Sightings = ledger.Look(finder, in) // Read the host here, so that ledger.Sync is pure.
	return decision{ledger.Sync(in), finder.Hardware}
}

func (d *daemon) handoverOf(outcome ledger.Outcome) handover.Input {
	return handover.Input{
		Resources:     outcome.Resources,
		Deliveries:    outcome.Deliveries,
		KubeletClaims: d.evidence.kubelet.Claims,
		UncheckedPods: d.driver.UncheckedPods(d.evidence.kubelet.Claims),
		OwnNodes:      d.hasOwnNodes(),
		IsNew:         d.devicePlugins.IsNew,
		SaveErr:       d.saveErr,
	}
}

// serveDRA hands an outcome to the DRA driver. Once the node needs that driver, a file among the CDI specs records so for the next start
// of the plugin. The error is that of writing the file.
func (d *daemon) serveDRA(outcome decision) (err error) {
	claims := d.evidence.kubelet.Claims
	if anyIsDRA(outcome.Resources) || outcome.Ledger.HasClaims() || len(claims) > 0 {
		d.servesDRA = true
		err = d.writer.MarkDRA()
	}
	d.driver.Serve(dra.Snapshot{Resources: outcome.Resources, Ledger: outcome.Ledger, KubeletClaims: claims, Needed: d.servesDRA})
	return err
}

// forDevicePlugin returns the resources that the device-plugin API serves. A resource that is withdrawn or has moved to DRA stays, with no
// devices, while it has device-plugin holders. The kubelet could not restart their containers otherwise.
func forDevicePlugin(resources []device.Resource) (served []device.Resource) {
	for _, r := range resources {
		switch {
		case !r.IsDRA() && !r.Withdrawn:
			served = append(served, r)
		case r.HasPluginHolders:
			served = append(served, device.Resource{Name: r.Name, Restrictions: r.Restrictions, Withdrawn: true})
		}
	}
	return served
}

// watch watches the files that this sync depended on, so that a change in them starts another sync.
func (d *daemon) watch(view *host.View) {
	d.deviceWatch.Set(append(view.Watches(), d.api.socketWatch(), d.requestWatch(), d.writer.Watch())...)
	// Also watch the kubelet's files for the holders' pods that have yet to start.
	d.podWatch.Set(d.options.Kubelet.PodWatches(d.ledger.Starting(d.evidence.runtime))...)
}

// persist writes the rest of the state directory. It reports whether all the sync's files are written, counting the failures of
// [daemon.serve] in errs.
func (d *daemon) persist(errs writeErrors) bool {
	// The socket of the plugin's API is in that directory too, and listen makes it again if it has been removed.
	stateErr := cmp.Or(errs.State, d.store(), d.api.listen())
	d.setProblem("state directory", stateErr)
	d.setProblem("CDI specs", errs.CDI)
	// Tell nodefit-setup who holds the PCI functions that it is about to change.
	answerErr := d.answerSetup(d.outcome.ChangingHolders)
	return errors.Join(stateErr, errs.CDI, errs.deviceInfo, answerErr) == nil
}

// store saves the restrictions, the cordons, the policies and the ledger. After that, an earlier release's files can be removed.
func (d *daemon) store() error {
	err := cmp.Or(
		state.Save(d.state, restrictionsFile, d.restrictions), state.Save(d.state, cordonsFile, d.cordons),
		state.Save(d.state, upgrade.PoliciesFile, d.serving), d.saveLedger(d.ledger),
	)
	if err == nil && d.upgradeSource != nil {
		d.upgradeSource.Finish()
		d.upgradeSource = nil
	}
	return err
}

// saveLedger stores the ledger. It schedules a sync when saving begins or ceases to fail, since DRA offers nothing while saving fails.
func (d *daemon) saveLedger(l ledger.Ledger) error {
	err := state.Save(d.state, ledger.FileName, l)
	fails, failedBefore := err != nil, d.saveErr != nil
	if fails != failedBefore {
		d.resync.Fire()
	}
	d.saveErr = err
	return err
}

// schedule sets the time of the next sync that no event will cause.
func (d *daemon) schedule(writeFailed bool) {
	var next deadline
	next.within(d.outcome.Recheck)
	if writeFailed {
		next.within(retryDelay)
	}
	if d.ledger.Unsettled(d.evidence.read) { // A new holder's pod has yet to start. Look again, since the holder may time out.
		next.within(ledger.AdmissionTime / 2)
	}
	// A device that this sync has stopped listing still kept its hardware from other policies. The next sync lets them have it.
	if len(d.outcome.Dropped) > 0 {
		d.resync.Fire()
	}
	d.recheck = nil
	if next > 0 {
		d.recheck = time.After(time.Duration(next))
	}
}

// deadline is how soon the next sync is due. Zero means never.
type deadline time.Duration

// within brings the deadline forward to delay, unless it is sooner already. A delay of zero changes nothing.
func (d *deadline) within(delay time.Duration) {
	if delay > 0 && (*d == 0 || delay < time.Duration(*d)) {
		*d = deadline(delay)
	}
}

// checkMounts returns an error if a directory that is mounted in the plugin's container has been removed on the host.
func (d *daemon) checkMounts() error {
	for _, dir := range []string{d.options.StateDir, d.options.CDIDir} {
		if statefile.IsRemoved(dir) {
			return fmt.Errorf("%s has been removed on the host, and only a new container can mount it again", dir)
		}
	}
	return nil
}

// diskProblem returns the failure of the first disk whose identity cannot be read.
func diskProblem(inventory *host.Inventory) error {
	if faults := inventory.DiskFaults(); len(faults) > 0 {
		return faults[0].Err
	}
	return nil
}
