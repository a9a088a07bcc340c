package recovery

import (
	"context"
	"errors"
	"reflect"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

const (
	workers = 4
	timeout = 30 * time.Second
)

// Loop helps two kinds of pod. One holds an impaired device, such as one that is unplugged or unhealthy: it is warned, and evicted if a new
// pod would do better. The other was rejected by the kubelet for want of a device: it is deleted once the device is back, so that its
// controller replaces it. The keys of the loop's queue are node names.
type Loop struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Clients, Events, and the method Paused.

	queue *loop.Queue[string]

	// These limit how many pods are deleted and evicted each second, in the whole cluster.
	deletions, evictions *rate.Limiter
	// replaced counts the pods that have been removed.
	replaced *prometheus.CounterVec

	// losses maps each node to its held devices that are gone and could turn up on another node. Only noteMoves uses it.
	losses map[string][]devices.ImpairedDevice
	// memories maps a node's name to its memory.
	memories sync.Map
}

// memory is what the loop keeps about one node between passes. A pass changes both maps in place.
type memory struct {
	devices  history   // for each impaired device: each holder's trouble, since when it has lasted, and whether it has been handled
	backoffs deletions // for each workload: how long to pause before more of its rejected pods are deleted
}

// New returns the loop, whose queue lives until ctx ends.
func New(ctx context.Context, env loop.Env) *Loop {
	l := &Loop{
		Env: env, queue: loop.NewQueue[string](ctx, env, "recovery"), losses: map[string][]devices.ImpairedDevice{},
		deletions: rate.NewLimiter(10, 20), // 10 a second, after a burst of 20
		evictions: rate.NewLimiter(1, 10),  // 1 a second, after a burst of 10
		replaced: env.Counter(prometheus.CounterOpts{
			Name: "nodefit_pods_replaced_total", Help: "Pods that were removed so that their controllers replace them. Labels: how: deleted, evicted.",
		}, "how", "deleted", "evicted"),
	}
	env.Fleet.Devices.OnChange(l.reportChanged)
	env.Fleet.Rejected.OnChange(func(c fleet.Change[fleet.Rejected]) {
		if c.New != nil && c.New.Node != "" {
			l.queue.Add(c.New.Node)
		}
	})
	env.Fleet.Nodes.OnChange(func(c fleet.Change[node.State]) {
		if c.Differs((*node.State).Equal) {
			l.queue.Add(c.Latest().Name)
		}
	})
	return l
}

// reportChanged queues the node whose NodeDevices has changed. A stick that was moved shows in the report of its new node, while its holder
// is on the old one. So noteMoves also queues each node whose lost device has entered or left this report.
func (l *Loop) reportChanged(c fleet.Change[fleet.Devices]) {
	name := c.Latest().Node
	l.noteMoves(name, c)
	if c.Old == nil || c.New == nil || !reflect.DeepEqual(c.Old.Report, c.New.Report) {
		l.queue.Add(name)
	}
}

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	// At the start and at each resync, queue every node that has a report.
	l.queue.RunWithResync(ctx, workers, l.reconcile, nil /* no other trigger of resyncs */, func() {
		for _, report := range l.Fleet.Devices.List() {
			l.queue.AddBehind(report.Node)
		}
	})
}

// reconcile deals with the holders of one node's impaired devices, and then with the pods that its kubelet has rejected.
func (l *Loop) reconcile(ctx context.Context, name string) (recheck time.Time, err error) {
	state := l.Fleet.Nodes.Get(name)
	if state == nil {
		l.memories.Delete(name)
		return time.Time{}, nil
	}
	report := l.Fleet.DevicesOf(state)
	// The last report of an offline node may be out of date. Paused means the dry-run setting noPublish.
	if report == nil || state.Offline || l.Paused() {
		return time.Time{}, nil
	}

	past := l.recall(name)
	defer l.remember(name, past)
	past.devices.keepOnly(report.Impaired, time.Now()) // Forget the holders of the devices that are no longer impaired.
	for _, d := range report.Impaired {
		// Note each holder's present situation, which includes the node that its device has moved to, if any. Then act on that.
		devicePast := past.devices.update(&d, l.movedTo(&d), time.Now())
		again, failure := l.recoverHolders(ctx, name, &d, devicePast)
		recheck, err = node.Earlier(recheck, again), errors.Join(err, failure)
	}
	// Deleting a rejected pod helps only if the kubelet would admit its replacement. The report must show the resource as Recovered:
	// registered, with a healthy device, and set to `recovery: ReplacePods`. The Node must offer it too, because after a reboot the report
	// can be out of date, while the kubelet has set allocatable to zero.
	isAvailable := func(resource corev1.ResourceName) bool {
		allocatable := state.Allocatable[resource]
		return report.Recovered(string(resource)) && !allocatable.IsZero()
	}
	again, failure := l.deleteRejected(ctx, name, past.backoffs, isAvailable)
	return node.Earlier(recheck, again), errors.Join(err, failure)
}

func (l *Loop) recall(name string) memory {
	if stored, ok := l.memories.Load(name); ok {
		return stored.(memory)
	}
	return memory{history{}, deletions{}}
}

// remember stores a node's memory for the next pass. It keeps nothing for a node that has no trouble, which is nearly every node.
func (l *Loop) remember(name string, past memory) {
	if len(past.devices) == 0 && len(past.backoffs) == 0 {
		l.memories.Delete(name)
	} else {
		l.memories.Store(name, past)
	}
}
