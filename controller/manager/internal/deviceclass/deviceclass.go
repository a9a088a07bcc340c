// Package deviceclass keeps a DeviceClass for each resource that is served through DRA.
package deviceclass

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/mirror"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/latest"
)

const (
	resource   = "deviceclasses"  // in the API server's paths
	timeout    = 10 * time.Second // of one request
	retryDelay = 10 * time.Second
	// recheckPeriod is how often to find out whether a cluster has gained DRA, or the feature gate DRAExtendedResource.
	recheckPeriod = 5 * time.Minute
)

// Loop writes the classes. It has two states, so that a cluster that does not use DRA costs a request only at the start and after an
// outage. While no class is wanted or stored, it is idle in [Loop.Run]. Otherwise it stays in [Loop.maintain], which watches the classes.
type Loop struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Clients, Config and Log.

	// changed fires when the set of wanted classes may have changed.
	changed latest.Signal
	// mayHaveClasses asks for one look for leftover classes, even if none is wanted. It is set at the start, and after an outage.
	mayHaveClasses atomic.Bool

	// states maps each of nodefit's resources, such as nodefit.io/gpu, to the state of its class. A DevicePolicy's status shows that state.
	states latest.Value[map[string]devices.ClassState]
	// OnChange is called when a state has changed. It must be set before Run.
	OnChange func()

	// fieldDroppedAt maps a class's name to when the API server last dropped its extendedResourceName, as it does without the feature gate
	// DRAExtendedResource. The class then counts as up to date for recheckPeriod, and is not written again and again.
	fieldDroppedAt map[string]time.Time
}

// New returns the loop.
func New(env loop.Env) *Loop {
	l := &Loop{Env: env, changed: latest.NewSignal(), fieldDroppedAt: map[string]time.Time{}}
	l.mayHaveClasses.Store(true)
	env.Fleet.Nodes.OnChange(func(c fleet.Change[node.State]) {
		if c.Relisted { // The Nodes were listed afresh, as after a restore of etcd, which may have brought classes back.
			l.mayHaveClasses.Store(true)
			l.changed.Fire()
		}
	})
	env.Fleet.Policies.OnChange(func(fleet.Change[v1alpha1.DevicePolicy]) { l.changed.Fire() })
	env.Fleet.Devices.OnChange(func(c fleet.Change[fleet.Devices]) {
		if servesDRA(c.Old) || servesDRA(c.New) {
			l.changed.Fire()
		}
	})
	return l
}

func servesDRA(report *fleet.Devices) bool { return report != nil && len(report.DRAResources()) > 0 }

// State returns the state of a resource's class.
func (l *Loop) State(resource string) devices.ClassState {
	states, _ := l.states.Get()
	return states[resource]
}

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	for ctx.Err() == nil {
		_, reloaded := l.Config.Watch()
		retry := l.maintainIfNeeded(ctx) // This blocks for as long as there are classes to watch.
		select {
		case <-ctx.Done():
		case <-l.changed:
		case <-reloaded:
		case <-retry:
		}
	}
}

// maintainIfNeeded calls [Loop.maintain] if a class is wanted, or if an old one may still be stored. retry fires when it is time to try
// again, and is nil for never.
func (l *Loop) maintainIfNeeded(ctx context.Context) (retry <-chan time.Time) {
	if !l.Fleet.WithDRA || l.Paused() { // DRA is turned off, or the dry-run setting noPublish is on.
		return nil
	}
	// Clear the flag before maintain runs. If the Nodes are listed afresh meanwhile, that sets it again, and is not lost.
	mayHaveClasses := l.mayHaveClasses.Swap(false)
	if !mayHaveClasses && len(l.desired()) == 0 {
		return nil
	}
	err := l.maintain(ctx)
	lacksDRA := apierrors.IsNotFound(err) // The API server does not serve DeviceClasses.
	if err != nil && !lacksDRA && ctx.Err() == nil {
		l.Log.Error("Cannot read the DeviceClasses; will retry", "error", err)
		l.mayHaveClasses.Store(true)
		return time.After(retryDelay)
	}
	if len(l.desired()) > 0 { // With DRA, maintain would have kept running for these. The cluster may gain DRA later.
		return time.After(recheckPeriod)
	}
	return nil
}

// maintain watches the classes and keeps them as desired. It returns nil once no class is wanted and the old ones are deleted. It returns
// an error if classes cannot be listed, as in a cluster with no DRA.
func (l *Loop) maintain(ctx context.Context) error {
	source := client{l.Clients.Resource}
	// Before starting a watch, find out with one small request whether the cluster has DRA, and whether nodefit has left any class.
	listed, err := source.List(ctx, metav1.ListOptions{LabelSelector: managedByLabel + "=" + managedBy, Limit: 1})
	if err != nil {
		return err
	}
	if len(listed.Items) == 0 && len(l.desired()) == 0 {
		return nil
	}
	ctx, stop := context.WithCancel(ctx)
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	stored := mirror.New("DeviceClass", &resourcev1.DeviceClass{}, source, fields.Everything())
	running.Go(func() { stored.Run(ctx) })
	for ctx.Err() == nil {
		snapshot, storedChanged := stored.Get()
		_, reloaded := l.Config.Watch()
		delay := recheckPeriod
		if snapshot != nil { // It is nil until the first list is complete.
			desired := l.desired()
			err := l.sync(ctx, desired, snapshot.ByName)
			if err == nil && len(desired) == 0 {
				return nil
			}
			shouldRetry := err != nil && !errors.Is(err, config.ErrNoPublish) && ctx.Err() == nil
			if shouldRetry {
				l.Log.Error("Cannot write a DeviceClass; will retry", "error", err)
				delay = retryDelay
			}
		}
		select {
		case <-ctx.Done():
		case <-l.changed:
		case <-storedChanged:
		case <-reloaded:
		case <-time.After(delay):
		}
	}
	return nil
}
