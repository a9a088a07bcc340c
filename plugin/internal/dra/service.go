package dra

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

const (
	// maxWait is how long Prepare waits for a companion, or for an earlier holder to go. The kubelet gives up
	// after 45 s, and then takes a minute or more to try again.
	maxWait = 30 * time.Second
	// replyTime delays the sync after a Prepare, which would otherwise keep the plugin's one thread from sending the reply.
	replyTime = 2 * time.Millisecond
)

// service prepares and unprepares claims. An error concerns one claim, and never the whole call.
type service struct {
	drav1.UnimplementedDRAPluginServer
	driver *Driver
}

// NodePrepareResources prepares the claims side by side, so that one which has to wait does not use up the time of the others.
func (s *service) NodePrepareResources(
	ctx context.Context, request *drav1.NodePrepareResourcesRequest,
) (*drav1.NodePrepareResourcesResponse, error) {
	wait := maxWait
	if deadline, limited := ctx.Deadline(); limited {
		wait = min(wait, time.Until(deadline)*2/3) // Leave time to reply before the kubelet gives up.
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	reply := &drav1.NodePrepareResourcesResponse{Claims: map[string]*drav1.NodePrepareResourceResponse{}}
	var running sync.WaitGroup
	for _, claim := range request.GetClaims() {
		if reply.Claims[claim.GetUid()] != nil { // The request names this claim twice.
			continue
		}
		outcome := &drav1.NodePrepareResourceResponse{}
		reply.Claims[claim.GetUid()] = outcome
		running.Go(func() {
			holders, err := s.driver.prepareForKubelet(ctx, claim)
			if err != nil {
				s.driver.Log.Warn("refused a claim", "claim", claim.GetNamespace()+"/"+claim.GetName(), "error", err)
				outcome.Error = text.Printable(err.Error())
				return
			}
			outcome.Devices = devicesOf(holders)
		})
	}
	running.Wait()
	return reply, nil
}

// prepareForKubelet prepares a claim that the kubelet is waiting for. It works through d.Books, which is the way to the plugin's main loop
// and its ledger of who holds which device.
func (d *Driver) prepareForKubelet(ctx context.Context, claim *drav1.Claim) ([]*ledger.Holder, error) {
	allocation, err := d.allocationOf(ctx, claim)
	if err != nil {
		return nil, err
	}
	holders, err := d.prepare(ctx, allocation)
	if err == nil {
		var pods []string
		for _, pod := range allocation.Pods {
			pods = append(pods, pod.UID)
		}
		d.markPreparedFor(allocation.UID, pods)
	}
	d.recordOutcome(allocation, err)
	time.AfterFunc(replyTime, d.Books.Sync)
	return holders, err
}

// prepare records a claim in the ledger, and returns a holder for each of its requests. While an earlier holder has one of the devices, it
// tries again after each sync, until ctx ends.
func (d *Driver) prepare(ctx context.Context, allocation *ledger.Allocation) ([]*ledger.Holder, error) {
	for {
		_, synced := d.served.Get() // The next sync closes this channel. Get it before the try, so that no sync is missed.
		// Ignore the deadline here: the main loop answers within moments, and a claim that has waited should get its last try.
		holders, err := d.Books.Prepare(context.WithoutCancel(ctx), allocation)
		if _, held := errors.AsType[ledger.HeldError](err); !held {
			return holders, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-synced:
		}
	}
}

// allocationOf reads a claim through the companion.
func (d *Driver) allocationOf(ctx context.Context, claim *drav1.Claim) (*ledger.Allocation, error) {
	found, err := d.lookups.find(ctx, claim.GetNamespace(), claim.GetName())
	switch {
	case err != nil:
		return nil, fmt.Errorf("read the claim: %w", err)
	case found == nil:
		return nil, errors.New("the claim has been deleted")
	case found.GetUid() != claim.GetUid():
		return nil, fmt.Errorf("the claim has been replaced by one with the UID %s", found.GetUid())
	case len(found.GetResults()) == 0:
		return nil, fmt.Errorf("the claim has no device of %s on this node", deviceid.Driver)
	}
	a := &ledger.Allocation{UID: claim.GetUid(), Namespace: claim.GetNamespace(), Name: claim.GetName(), PodClaimName: found.GetPodClaimName()}
	for _, pod := range found.GetPods() {
		a.Pods = append(a.Pods, ledger.Pod{UID: pod.GetUid(), Namespace: a.Namespace, Name: pod.GetName()})
	}
	for _, result := range found.GetResults() {
		if result.GetAdminAccess() {
			return nil, fmt.Errorf("request %s asks for admin access, which nodefit does not give, since the device may have a holder", result.GetRequest())
		}
		request, _, _ := strings.Cut(result.GetRequest(), "/") // A pod refers to "gpu/large" as just "gpu", without the subrequest.
		a.Devices = append(a.Devices, ledger.Allocated{Request: request, Pool: result.GetPool(), Name: result.GetDevice()})
	}
	return a, nil
}

// recordOutcome counts a claim in the Status as prepared or refused. If the claim was refused because a device is not on the host, or is
// forbidden to the claim's namespace, it also records that the claim waits for that device. The next sync reports both.
func (d *Driver) recordOutcome(a *ledger.Allocation, err error) {
	served, _ := d.served.Get()
	d.mu.Lock()
	defer d.mu.Unlock()
	delete(d.waiting, a.UID)
	if gone, is := errors.AsType[ledger.GoneError](err); is {
		d.waiting[a.UID] = Waiting{Allocation: a, Device: gone.Device}
	} else if forbidden, is := errors.AsType[ledger.ForbiddenError](err); is {
		d.waiting[a.UID] = Waiting{Allocation: a, Device: forbidden.Device, Forbidden: true}
	}
	counts := d.status.Prepared // Prepared and Refused are maps by resource, so the loop below changes d.status.
	if err != nil {
		counts = d.status.Refused
	}
	for _, r := range served.Resources {
		if a.HasDeviceOf(r.Name) {
			counts[r.Name]++
		}
	}
}

// devicesOf lists a claim's devices for the kubelet. Only the first device of each request carries the CDI names, since variables such as
// PCIDEVICE_* cover the whole request.
func devicesOf(holders []*ledger.Holder) (devices []*drav1.Device) {
	for _, h := range holders {
		names := append([]string{handover.CDIName(h)}, h.Claim.VendorCDI...)
		for _, result := range h.Claim.Results {
			devices = append(devices, &drav1.Device{
				RequestNames: []string{h.Claim.Request}, PoolName: result.Pool, DeviceName: result.Name(), CdiDeviceIds: names,
			})
			names = nil
		}
	}
	return devices
}
