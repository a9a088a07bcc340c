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
// A case that ends in continue does not count as work, so it does not put off the idle timer. sync(0) names no part of the host as changed.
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
			if time.Since(d.saved) >= savePause {
				d.saveFeatures()
			}
			garbage.Release()
			continue
		case <-d.kubelet.Changed():
			d.syncIfHoldersChanged()
		case <-d.kubeletWatch.Changed():
			d.syncIfHoldersChanged()
			d.news.allocations++
			d.publishKubelet()
		case <-d.podWatch.Changed():
			d.syncIfHoldersChanged()
		case <-d.runtime.Changed():
			d.syncIfHoldersChanged()
			if d.news.countEndings(d.evidence.runtime) {
				d.publishKubelet()
			}
		case <-d.keeper.Changed():
			d.sync(0)
		case <-d.resync:
			d.sync(0)
		case <-d.driver.Changed():
			d.publishDevices()
		case <-d.replugs.heard: // A device file has come or gone.
			d.sync(0)
		case <-d.inventory.Returned(): // A read that hung has ended.
			d.sync(host.ChangeAll)
		case <-d.policyWatch.Changed():
			d.readPolicies()
			d.sync(host.ChangeCDI)
		case <-d.recheck: // Time alone may have changed the devices, or a failed write is due again.
			if err := d.checkMounts(); err != nil {
				return err
			}
			d.sync(0)
		case changed := <-d.events.Changed():
			if changed&host.ChangeMounts != 0 { // A container may have started or ended, since each mounts something.
				d.runtime.Hint()
			}
			if changed == host.ChangeMounts && !d.mountsMatter {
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
		case <-d.fileWatch.Changed():
			d.sync(host.ChangeFiles)
		case <-d.expiry: // Time alone may have changed the features.
			d.sync(host.ChangeFiles)
		case <-d.ticker.C:
			d.readPolicies()
			d.readConfig()
			d.sync(d.due())
			d.keeper.Repair()
		}
		idle.Reset(idleDelay)
	}
}

// relayReplugs takes a device number from running containers as soon as its file goes. It runs beside the main loop, since the kernel may
// give the number to other hardware while the loop waits for a slow disk or device.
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
