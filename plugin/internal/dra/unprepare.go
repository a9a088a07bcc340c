package dra

import (
	"context"
	"fmt"
	"time"

	drav1 "k8s.io/kubelet/pkg/apis/dra/v1"

	"github.com/nodefit/nodefit/internal/text"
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

// awaitUnused waits until no pod needs a claim. If ctx ends first, it says which pod does.
func (d *Driver) awaitUnused(ctx context.Context, uid string) error {
	for {
		s, replaced := d.served.Get()
		err := s.checkUnused(uid)
		if err == nil {
			return nil
		}
		d.Books.AskRuntime()
		select {
		case <-ctx.Done():
			return err
		case <-replaced:
		}
	}
}

func (s *Snapshot) checkUnused(uid string) error {
	if pod, isUsed := s.LivePods[uid]; isUsed {
		return fmt.Errorf("pod %s/%s still has it", pod.Namespace, pod.Name)
	}
	// The kubelet calls when it lists one pod. So a second has joined since then, and is about to start.
	if pods := s.KubeletClaims[uid].PodUIDs; len(pods) > 1 {
		return fmt.Errorf("the kubelet has given it to %d pods", len(pods))
	}
	return nil
}
