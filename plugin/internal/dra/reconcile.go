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

	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// reconcilePause is how long a claim that could not be prepared again is left alone.
const reconcilePause = 5 * time.Second

// reconcile keeps each prepared claim on the devices that the scheduler has allocated to it. The kubelet prepares a claim only for its
// first pod. If that pod is force-deleted, the scheduler may allocate other devices for the next one. So reconcile prepares the claim
// again for each new pod, and once at start-up.
func (d *Driver) reconcile(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var busy sync.Map // The UIDs of the claims that a goroutine is preparing.
	// Look again whenever a goroutine ends, since its claim may have gained a pod just then.
	ended := latest.NewSignal()
	for ctx.Err() == nil {
		s, replaced := d.served.Get()
		for uid, claim := range s.KubeletClaims {
			if !claim.Prepared || d.isPreparedFor(uid, claim.PodUIDs) {
				continue
			}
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
	for ctx.Err() == nil {
		s, _ := d.served.Get()
		listed, found := s.KubeletClaims[claim.GetUid()]
		if !found || d.isPreparedFor(claim.GetUid(), listed.PodUIDs) {
			return
		}
		err := d.tryPrepare(ctx, claim)
		// A claim that is no longer allocated has nothing to prepare, so it counts as done for these pods too.
		if err == nil || errors.Is(err, errNotAllocated) {
			d.markPreparedFor(claim.GetUid(), listed.PodUIDs)
			continue // The claim may have gained another pod meanwhile.
		}
		d.Log.Debug("cannot prepare a claim again", "claim", claim.GetNamespace()+"/"+claim.GetName(), "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(reconcilePause):
		}
	}
}

// tryPrepare makes one attempt to read a claim's current allocation and prepare it.
func (d *Driver) tryPrepare(ctx context.Context, claim *drav1.Claim) error {
	ctx, cancel := context.WithTimeout(ctx, maxWait)
	defer cancel()
	allocation, err := d.allocationOf(ctx, claim)
	if err != nil {
		return err
	}
	_, err = d.prepare(ctx, allocation)
	// Skip the sync while the device is gone: that can last for days, and nothing has been written.
	if _, gone := errors.AsType[ledger.GoneError](err); !gone {
		d.Books.Sync()
	}
	return err
}

// isPreparedFor reports whether this process has prepared a claim for every one of some pods.
func (d *Driver) isPreparedFor(claimUID string, podUIDs []string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, pod := range podUIDs {
		if !slices.Contains(d.preparedFor[claimUID], pod) {
			return false
		}
	}
	return true
}

// markPreparedFor records that a claim is prepared for some pods. It also forgets the claims that neither the ledger nor the kubelet
// has as prepared any more.
func (d *Driver) markPreparedFor(claimUID string, podUIDs []string) {
	s, _ := d.served.Get()
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.preparedFor, func(uid string, _ []string) bool {
		return len(s.Ledger.Prepared(uid)) == 0 && !s.KubeletClaims[uid].Prepared
	})
	d.preparedFor[claimUID] = podUIDs
}
