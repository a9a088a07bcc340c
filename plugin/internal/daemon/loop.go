package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/garbage"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// loop handles one event at a time. It returns when ctx ends, or with an error if the plugin's container must be replaced. Receiving from
// pings shows the watchdog that the loop is not stuck.
//
// The idle timer fires once a burst of work is over. A case that ends in continue does not count as work, and does not put that timer off.
// The argument of sync names the parts of the host to read again, and is 0 for none.
func (d *daemon) loop(ctx context.Context, pings <-chan struct{}) error {
	defer close(d.stopped)
	idle := time.NewTimer(idleDelay)
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-pings:
			continue
		case call := <-d.calls:
			call()
			continue
		case <-idle.C:
			if time.Since(d.featuresSavedAt) >= savePause { // Frequent writes would wear out an SD card.
				d.saveFeatures()
			}
			garbage.Release() // Give unused memory back to the system.
			continue
		case <-d.devicePlugins.Changed(): // The kubelet has called Allocate, or a registration has changed.
			d.syncIfHoldersChanged()
		case <-d.kubeletWatch.Changed(): // The kubelet has written a checkpoint.
			d.syncIfHoldersChanged()
			d.kubeletNews.allocations++ // When a counter of kubeletNews grows, the companion asks the kubelet what pods have now.
			d.publishKubelet()
		case <-d.podWatch.Changed(): // The kubelet has begun to start a holder's pod, or has cleaned up after it.
			d.syncIfHoldersChanged()
		case <-d.runtime.Changed(): // The container runtime has reported on its pods.
			d.syncIfHoldersChanged()
			if d.kubeletNews.countEndings(d.evidence.runtime) { // A pod has ended.
				d.publishKubelet()
			}
		case <-d.keeper.Changed(): // An attempt to change a running container has a new result.
			d.sync(0)
		case <-d.resync: // Another sync has been asked for at once.
			d.sync(0)
		case <-d.driver.Changed(): // The DRA driver's status may have changed.
			d.publishDevices()
		case <-d.replugs.heard: // A device file has come or gone.
			d.sync(0)
		case <-d.inventory.Returned(): // A read that hung has ended.
			d.sync(host.ChangeAll)
		case <-d.policyWatch.Changed():
			d.readPolicies()
			d.sync(host.ChangeCDI)
		case <-d.recheck: // Time alone may have changed the devices, or a failed write is due again.
			if err := d.checkMounts(); err != nil { // The host has removed a directory that this container mounts.
				return err
			}
			d.sync(0)
		case changed := <-d.events.Changed():
			if changed&host.ChangeMounts != 0 { // A container may have started or ended, since each mounts something.
				d.runtime.Hint() // Have the runtime asked again.
			}
			if changed == host.ChangeMounts && !d.mountsMatter { // The outcome of the last sync does not depend on the mounts.
				d.inventory.Invalidate(changed)
				continue
			}
			d.sync(changed)
		case <-d.events.Routed.Added():
			// A new route matters only on a network link that the host was thought not to use.
			routedLinks := d.events.Routed.Take()
			if !slices.ContainsFunc(routedLinks, d.inventory.IsSpareLink) {
				continue
			}
			d.sync(host.ChangeNetwork)
		case <-d.configWatch.Changed():
			d.readConfig()
			d.sync(0)
		case <-d.fileWatch.Changed(): // A file that features are read from has changed.
			d.sync(host.ChangeFiles)
		case <-d.expiry: // Time alone may have changed the features.
			d.sync(host.ChangeFiles)
		case <-d.ticker.C: // The slow timer covers for a missed event.
			d.readPolicies()
			d.readConfig()
			d.sync(d.countTick()) // Most ticks read only the buses, and some read everything.
			d.keeper.Repair()     // Another program may have replaced a container's device rules.
		}
		idle.Reset(idleDelay)
	}
}

// relayReplugs has the keeper revoke running containers' access to a device number as soon as the host's file goes. It runs beside the main
// loop, since the kernel may give the number to other hardware while the loop waits for a slow disk or device.
func (d *daemon) relayReplugs(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.deviceWatch.Changed():
			d.keeper.Recheck()
		}
	}
}

// call runs f on the main loop, and waits for it.
func (d *daemon) call(ctx context.Context, f func()) error {
	done := make(chan struct{})
	select {
	case d.calls <- func() { defer close(done); f() }:
		<-done
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-d.stopped:
		return context.Canceled
	}
}
