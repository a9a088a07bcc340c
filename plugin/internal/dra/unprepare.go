package dra

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/cri"
)

// Kubelets such as 1.34.3 can unprepare a named claim when one of its pods ends, although another pod still has it. If that call succeeds,
// the kubelet forgets the claim: the other pod's containers cannot restart, or restart with no device. So the driver refuses the call. The
// kubelet then keeps the claim, and tries again until the other pod has ended too.

// endingTime is how long Unprepare waits for the plugin to learn that a claim's last pod has ended. That usually takes milliseconds.
const endingTime = 2 * time.Second

// NodeUnprepareResources needs no companion, and succeeds for a claim that it does not know.
func (s *service) NodeUnprepareResources(
	ctx context.Context, request *drav1.NodeUnprepareResourcesRequest,
) (*drav1.NodeUnprepareResourcesResponse, error) {
	d := s.driver
	waitCtx, cancel := context.WithTimeout(ctx, endingTime)
	defer cancel()
	reply := &drav1.NodeUnprepareResourcesResponse{Claims: map[string]*drav1.NodeUnprepareResourceResponse{}}
	var unused []string
	for _, claim := range request.GetClaims() {
		uid, outcome := claim.GetUid(), &drav1.NodeUnprepareResourceResponse{}
		reply.Claims[uid] = outcome
		if err := d.awaitUnused(waitCtx, uid); err != nil {
			d.Log.Warn("kept a claim prepared", "claim", claim.GetNamespace()+"/"+claim.GetName(), "error", err)
			outcome.Error = text.Printable(err.Error())
			continue
		}
		unused = append(unused, uid)
		d.record(func(*Status) { delete(d.waiting, uid) })
	}
	if len(unused) == 0 {
		return reply, nil
	}
	return reply, d.Books.Release(ctx, unused)
}

// awaitUnused waits until none of the pods that the kubelet lists for a claim is alive. If ctx ends first, it says which pod is.
func (d *Driver) awaitUnused(ctx context.Context, uid string) error {
	atFirst := d.podsOf(uid)
	for {
		pods := d.podsOf(uid)
		if slices.ContainsFunc(pods, func(pod string) bool { return !slices.Contains(atFirst, pod) }) {
			return errors.New("the kubelet has just given it to another pod") // That pod is not alive yet, but soon will be.
		}
		runtime, replaced := d.Runtime.Latest()
		alive := firstAlive(pods, runtime)
		if alive == nil {
			return nil
		}
		d.Runtime.Ask()
		select {
		case <-ctx.Done():
			return fmt.Errorf("pod %s/%s still has it", alive.Namespace, alive.Name)
		case <-replaced:
		}
	}
}

// podsOf returns the UIDs of the pods that the kubelet lists for a claim.
func (d *Driver) podsOf(claimUID string) []string {
	snapshot, _ := d.served.Get()
	return snapshot.KubeletClaims[claimUID].PodUIDs
}

// firstAlive returns the first pod that was alive when the runtime last answered, or nil.
func firstAlive(podUIDs []string, runtime *cri.Snapshot) *cri.Pod {
	for _, uid := range podUIDs {
		if pod := runtime.Pods[uid]; pod != nil && pod.Alive {
			return pod
		}
	}
	return nil
}
