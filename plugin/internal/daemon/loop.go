package daemon

import (
	"context"
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/garbage"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// loop returns when ctx ends, or with an error if only a new container could go on.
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
		case <-d.replugs.heard:
			d.sync(0)
		case <-d.inventory.Returned():
			d.sync(host.ChangeAll)
		case <-d.policyWatch.Changed():
			d.readPolicies()
			d.sync(host.ChangeCDI)
		case <-d.recheck:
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
			// A new route matters only on a link that was thought to be spare.
			if !slices.ContainsFunc(d.events.Routed.Take(), d.inventory.IsSpareLink) {
				continue
			}
			d.sync(host.ChangeNetwork)
		case <-d.configWatch.Changed():
			d.readConfig()
			d.sync(0)
		case <-d.fileWatch.Changed():
			d.sync(host.ChangeFiles)
		case <-d.expiry:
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
