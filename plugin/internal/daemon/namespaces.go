package daemon

import (
	"context"
	"errors"
	"time"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/state"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const (
	// restrictionsFile stores which namespaces each of the cluster's policies allows, even if the policy does not select this node.
	restrictionsFile = "restrictions.json"
	// podWait is how long checkStart waits for the runtime to identify a container's pod. The kubelet gives up on the call after 30 s.
	podWait = 10 * time.Second
	// firstPause is the pause after checkStart's first attempt. Each later pause is twice as long.
	firstPause = 20 * time.Millisecond
)

// loadRestrictions returns the stored restrictions, by resource name. It accepts whatever can be decoded, so the check for Load is empty.
func loadRestrictions(dir *state.Dir) (map[string]policy.Restrictions, error) {
	return state.Load(dir, restrictionsFile, func(map[string]policy.Restrictions) error { return nil })
}

// restrictionsOf returns the companion's restrictions, by resource name.
func restrictionsOf(messages []*nodefitv1.Restriction) map[string]policy.Restrictions {
	byResource := map[string]policy.Restrictions{}
	for _, m := range messages {
		byResource[m.GetResource()] = append(byResource[m.GetResource()], policy.Restriction{Policy: m.GetPolicy(), Namespaces: m.GetNamespaces()})
	}
	return byResource
}

// checkStart refuses a container whose pod is in a namespace that the resource's policies do not allow. The kubelet passes only the
// container's shares, so checkStart waits up to podWait for the runtime to identify the pod. It runs outside the main loop, and so reaches
// the ledger through d.call, which runs a function on that loop.
func (d *daemon) checkStart(ctx context.Context, resource string, shares []string) error {
	timeout := time.After(podWait)
	for pause := firstPause; ; pause *= 2 {
		var refusal error
		err := d.call(ctx, func() {
			d.syncIfHoldersChanged()
			refusal = d.ledger.CheckStart(d.outcome.Resources, resource, shares)
		})
		if err != nil {
			return err
		}
		if !errors.Is(refusal, ledger.ErrUnknownPod) {
			return refusal // It is nil if the container may start.
		}
		d.runtime.Ask()
		select {
		case <-time.After(pause):
		case <-timeout:
			return errors.Join(refusal, problemOf(d.runtime.Snapshot()))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
