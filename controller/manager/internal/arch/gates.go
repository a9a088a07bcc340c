package arch

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
)

const (
	gateWorkers  = 16
	writeTimeout = 10 * time.Second
)

// Gates is the loop for pods that the webhook has held back with a scheduling gate, because it did not know their images' CPU
// architectures. The loop looks the images up, gives the pod a node affinity for the architectures that they all have, and lifts the gate.
// It runs even when the feature is off, since turning it off must not leave pods gated.
type Gates struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Clients, Config and Events.

	images   *registry.Resolver
	queue    *loop.Queue[string]
	released *prometheus.CounterVec
}

// NewGates returns the loop, whose queue lives until ctx ends.
func NewGates(ctx context.Context, env loop.Env, images *registry.Resolver) *Gates {
	g := &Gates{Env: env, images: images, queue: loop.NewQueue[string](ctx, env, "gates")}
	g.released = env.Counter(prometheus.CounterOpts{
		Name: "nodefit_gates_lifted_total", Help: "Pods whose architecture gate was lifted. Labels: outcome: placed, incompatible, unknown.",
	}, "outcome", "placed", "incompatible", "unknown")
	env.Fleet.Unscheduled.OnChange(func(c fleet.Change[fleet.Unscheduled]) {
		if c.New != nil && c.New.Gated != nil { // Gated is the pod itself if it has nodefit's gate, and nil otherwise.
			// A replica that is not the leader looks the images up too, so that its webhook need not gate the next pod.
			g.lookUpImages(c.New.Gated)
			g.queue.Add(c.New.Gated.Namespace + "/" + c.New.Gated.Name)
		}
	})
	return g
}

// Run works until ctx ends.
func (g *Gates) Run(ctx context.Context) {
	// The function queues every gated pod at a low priority, at the start and at each resync. With nil, no signal starts an extra resync.
	g.queue.RunWithResync(ctx, gateWorkers, g.reconcile, nil, func() {
		for _, pod := range g.Fleet.Unscheduled.List() {
			if pod.Gated != nil {
				g.queue.AddBehind(pod.Gated.Namespace + "/" + pod.Gated.Name)
			}
		}
	})
}

// reconcile releases a gated pod once its images have been looked up, or its deadline is near. key is <namespace>/<name>.
func (g *Gates) reconcile(ctx context.Context, key string) (recheck time.Time, err error) {
	cached, config := g.Fleet.Unscheduled.Get(key), g.Config.Get()
	if cached == nil || cached.Gated == nil {
		return time.Time{}, nil
	}
	support, age := g.lookUpImages(cached.Gated), time.Since(cached.Gated.CreationTimestamp.Time)
	// pending lists the images with no answer yet. unknown is the error of a failed look-up, after which waiting is of no use.
	if support.unknown == nil && len(support.pending) > 0 {
		// Stop waiting at nine tenths of the deadline, to leave time for the writes when many pods are due together.
		deadline := config.ImageArchitecture.Deadline.Duration
		if age < deadline*9/10 {
			return time.Now().Add(pollInterval(age, deadline)), nil
		}
		support.unknown = fmt.Errorf("image %s: no answer within %v", support.pending[0].Image, deadline)
	}
	return time.Time{}, g.release(ctx, cached.Gated, support)
}

// lookUpImages returns the cached answers for a pod, and starts look-ups for the rest. It never waits, so a registry that hangs
// does not delay the pods of other registries.
func (g *Gates) lookUpImages(pod *corev1.Pod) imageSupport {
	if !g.Config.Get().ImageArchitecture.Enabled {
		return imageSupport{unknown: errDisabled}
	}
	if preloaded(&pod.Spec) { // A later webhook has set imagePullPolicy: Never.
		return imageSupport{unknown: errPreloaded}
	}
	support := findSupport(pod.Namespace, &pod.Spec, g.images.Cached)
	for _, query := range support.pending {
		g.images.Prefetch(query)
	}
	return support
}

var (
	errDisabled  = errors.New("imageArchitecture has been turned off")
	errPreloaded = errors.New("a container has imagePullPolicy: Never")
)

// pollInterval is how long a pod waits before the cache is asked again. It is a fiftieth of the pod's age, so that
// polling adds about 2% to the wait.
func pollInterval(age, deadline time.Duration) time.Duration {
	const shortest = 20 * time.Millisecond
	return min(max(age/50, shortest), deadline/50)
}

// release lifts a pod's gate, and places the pod if its images' architectures are known.
func (g *Gates) release(ctx context.Context, gated *corev1.Pod, support imageSupport) error {
	pod := gated.DeepCopy()
	edit := narrow.NewEdit(&pod.Spec, narrow.InPod)
	if support.unknown == nil {
		place(&g.Config.Get().ImageArchitecture, pod, edit, support.shared) // shared lists the architectures that all the images have.
	}
	err := lift(ctx, g.Clients.Core, pod, g.Fleet.Gate(), edit.Patch())
	refused := apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err)
	if refused && len(edit.Patch()) > 0 {
		// An admission policy, say, has refused the placement. Lift the gate without it.
		return g.release(ctx, gated, imageSupport{unknown: fmt.Errorf("the change was refused: %w", err)})
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	if err != nil {
		return err
	}
	g.recordRelease(pod, support)
	return nil
}

// recordRelease counts a pod whose gate was lifted, and records an Event if its images' architectures are unknown or have none in common.
func (g *Gates) recordRelease(pod *corev1.Pod, support imageSupport) {
	object := fleet.PodReference(pod)
	switch {
	case support.unknown != nil:
		g.released.WithLabelValues("unknown").Inc()
		g.Events.Once(event.Event{Object: object, Reason: "ArchitectureUnknown", Message: fmt.Sprintf("Released unchanged: %v.", support.unknown)})
	case len(support.shared) == 0:
		g.released.WithLabelValues("incompatible").Inc()
		g.Events.Once(event.Event{Object: object, Reason: "NoCommonArchitecture", Message: support.incompatibleMessage()})
	default:
		g.released.WithLabelValues("placed").Inc()
	}
}

// lift removes one gate from a version of a pod, in one request with other changes.
func lift(ctx context.Context, client rest.Interface, pod *corev1.Pod, gate string, changes []narrow.Operation) error {
	// Replace the whole list. Removing by index could fail on a newer version as an invalid patch, instead of as a conflict.
	others := []corev1.PodSchedulingGate{}
	for _, g := range pod.Spec.SchedulingGates {
		if g.Name != gate {
			others = append(others, g)
		}
	}
	gates, err := json.Marshal(others)
	if err != nil {
		return err
	}
	// With the resourceVersion, the patch fails as a conflict if the pod has changed.
	operations := []narrow.Operation{{Op: "replace", Path: "/metadata/resourceVersion", Value: []byte(strconv.Quote(pod.ResourceVersion))}}
	operations = append(operations, changes...)
	operations = append(operations, narrow.Operation{Op: "add", Path: "/spec/schedulingGates", Value: gates})
	patch, err := json.Marshal(operations)
	if err != nil {
		return err
	}
	return client.Patch(types.JSONPatchType).Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		Timeout(writeTimeout).Body(patch).Do(ctx).Error()
}
