package dra

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// reconcilePause is how long a claim that could not be prepared again is left alone.
const reconcilePause = 5 * time.Second

// reconcile keeps each prepared claim on the devices that the scheduler has allocated to it. The kubelet prepares a claim only for its
// first pod. If that pod is force-deleted, the scheduler may allocate other devices for the next one. So reconcile prepares the claim
// again for each new pod, and once at start-up. A pod is "unchecked" until this process has prepared the claim for it.
func (d *Driver) reconcile(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var busy sync.Map // The UIDs of the claims that a goroutine is preparing.
	// Look again whenever a goroutine ends, since its claim may have gained a pod just then.
	ended := latest.NewSignal()
	for ctx.Err() == nil {
		snapshot, replaced := d.served.Get() // This is the outcome of the plugin's last sync.
		for uid := range d.UncheckedPods(snapshot.KubeletClaims) {
			claim := snapshot.KubeletClaims[uid]
			if _, already := busy.LoadOrStore(uid, true); already {
				continue
			}
			running.Go(func() {
				defer ended.Fire()
				defer busy.Delete(uid)
				d.prepareAgain(ctx, &drav1.Claim{Uid: uid, Namespace: claim.Namespace, Name: claim.Name})
			})
		}
		select {
		case <-ctx.Done():
		case <-replaced:
		case <-ended:
		}
	}
}

// prepareAgain keeps trying until the claim is prepared for all its pods, or the kubelet no longer has the claim.
func (d *Driver) prepareAgain(ctx context.Context, claim *drav1.Claim) {
	logged := "" // The same failure can repeat for days.
	for ctx.Err() == nil {
		snapshot, _ := d.served.Get()
		listed := snapshot.KubeletClaims[claim.GetUid()]
		if len(d.uncheckedPodsOf(claim.GetUid(), listed)) == 0 {
			return
		}
		err := d.check(ctx, claim, listed.PodUIDs)
		if err == nil {
			continue // The claim may have gained another pod meanwhile.
		}
		if err.Error() != logged && ctx.Err() == nil {
			logged = err.Error()
			d.Log.Warn("cannot prepare a claim again", "claim", claim.GetNamespace()+"/"+claim.GetName(), "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(reconcilePause):
		}
	}
}

// check makes one attempt to read a claim's current allocation, and to prepare it for some pods.
func (d *Driver) check(ctx context.Context, claim *drav1.Claim, podUIDs []string) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	allocation, err := d.allocationOf(ctx, claim)
	if err != nil {
		return err
	}
	_, err = d.prepare(ctx, allocation)
	if err == nil {
		d.markPreparedFor(claim.GetUid(), podUIDs)
	}
	// Skip the sync while the device is gone: that can last for days, and nothing has been written.
	if _, gone := errors.AsType[ledger.GoneError](err); !gone {
		d.Books.Sync() // This asks the plugin's main loop for a sync, which reports the outcome.
	}
	return err
}

// UncheckedPods returns, by claim UID, the pods that the kubelet has given a prepared claim to, and for which this process has not read and
// prepared the claim yet. claims are those in the kubelet's checkpoint.
func (d *Driver) UncheckedPods(claims map[string]checkpoint.Claim) map[string][]string {
	pods := map[string][]string{}
	for uid, claim := range claims {
		if unchecked := d.uncheckedPodsOf(uid, claim); len(unchecked) > 0 {
			pods[uid] = unchecked
		}
	}
	return pods
}

func (d *Driver) uncheckedPodsOf(uid string, claim checkpoint.Claim) []string {
	if !claim.Prepared { // The kubelet will call Prepare itself.
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(claim.PodUIDs), func(pod string) bool { return slices.Contains(d.preparedFor[uid], pod) })
}

// markPreparedFor records that a claim is prepared for some pods. It also forgets the claims that neither the ledger nor the kubelet
// has any more.
func (d *Driver) markPreparedFor(claimUID string, podUIDs []string) {
	snapshot, _ := d.served.Get()
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.preparedFor, func(uid string, _ []string) bool {
		_, listed := snapshot.KubeletClaims[uid]
		return !listed && len(snapshot.Ledger.Prepared(uid)) == 0
	})
	d.preparedFor[claimUID] = podUIDs
}
