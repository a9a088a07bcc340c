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
	// restrictionsFile stores the lists of namespaces of all the cluster's policies, whichever nodes they select.
	restrictionsFile = "restrictions.json"
	// A start waits up to podWait for the runtime to name its pod, with pauses that double from podPause. The kubelet allows 30 s.
	podWait  = 10 * time.Second
	podPause = 20 * time.Millisecond
)

func loadRestrictions(dir *state.Dir) (map[string]policy.Restrictions, error) {
	return state.Load(dir, restrictionsFile, func(map[string]policy.Restrictions) error { return nil })
}

// restrictionsOf groups the companion's restrictions by resource.
func restrictionsOf(messages []*nodefitv1.Restriction) map[string]policy.Restrictions {
	byResource := map[string]policy.Restrictions{}
	for _, m := range messages {
		byResource[m.GetResource()] = append(byResource[m.GetResource()], policy.Restriction{Policy: m.GetPolicy(), Namespaces: m.GetNamespaces()})
	}
	return byResource
}

// checkStart returns an error unless the container with some shares of a resource may start. It is not called on the main loop.
func (d *daemon) checkStart(ctx context.Context, resource string, shares []string) error {
	timeout := time.After(podWait)
	for pause := podPause; ; pause *= 2 {
		var verdict error
		err := d.call(ctx, func() {
			d.syncIfHoldersChanged()
			verdict = d.ledger.CheckStart(d.outcome.Resources, resource, shares)
		})
		if !errors.Is(verdict, ledger.ErrUnknownPod) {
			return errors.Join(verdict, err)
		}
		d.runtime.Ask()
		select {
		case <-time.After(pause):
		case <-timeout:
			return errors.Join(verdict, problemOf(d.runtime.Snapshot()))
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
