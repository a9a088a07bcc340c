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

// reconcile prepares a claim again when the kubelet gives it to a further pod, and once when the plugin starts. The kubelet makes
// no call then, although the scheduler may have allocated the claim anew, as it does after its last pod was force-deleted.
func (d *Driver) reconcile(ctx context.Context) {
	var running sync.WaitGroup
	defer running.Wait()
	var busy sync.Map // The UIDs of the claims that a goroutine is preparing.
	// Look again whenever a goroutine ends, since its claim may have gained a pod just then.
	ended := latest.NewSignal()
	for ctx.Err() == nil {
		s, replaced := d.served.Get()
		for uid, claim := range s.KubeletClaims {
			if !claim.Prepared || d.isChecked(uid, claim.PodUIDs) {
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

// prepareAgain returns once the claim has been checked for all its pods, or the kubelet no longer has it.
func (d *Driver) prepareAgain(ctx context.Context, claim *drav1.Claim) {
	for ctx.Err() == nil {
		s, _ := d.served.Get()
		listed, found := s.KubeletClaims[claim.GetUid()]
		if !found || d.isChecked(claim.GetUid(), listed.PodUIDs) {
			return
		}
		err := d.tryAgain(ctx, claim)
		if err == nil || errors.Is(err, errNotAllocated) {
			d.markChecked(claim.GetUid(), listed.PodUIDs)
			continue
		}
		d.Log.Debug("cannot prepare a claim again", "claim", claim.GetNamespace()+"/"+claim.GetName(), "error", err)
		select {
		case <-ctx.Done():
		case <-time.After(reconcilePause):
		}
	}
}

func (d *Driver) tryAgain(ctx context.Context, claim *drav1.Claim) error {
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

// isChecked reports whether a claim's allocation has been read since the kubelet gave the claim to each of the pods.
func (d *Driver) isChecked(claim string, pods []string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, pod := range pods {
		if !slices.Contains(d.checked[claim], pod) {
			return false
		}
	}
	return true
}

// markChecked records that a claim has the devices that the scheduler meant for some pods. It forgets the claims that have gone.
func (d *Driver) markChecked(claim string, pods []string) {
	s, _ := d.served.Get()
	d.mu.Lock()
	defer d.mu.Unlock()
	maps.DeleteFunc(d.checked, func(uid string, _ []string) bool {
		return len(s.Ledger.Prepared(uid)) == 0 && !s.KubeletClaims[uid].Prepared
	})
	d.checked[claim] = pods
}
