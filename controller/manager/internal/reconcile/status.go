package reconcile

import (
	"context"
	"encoding/json"
	"maps"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/latest"
)

const (
	// statusDelay batches changes. It also lets nodes report on a new object before its first status is written.
	statusDelay   = time.Second
	statusTimeout = 10 * time.Second
)

// statuses is the common part of the loops that write the status of DevicePolicies, NodeAgents and HostSetups. It limits the rate of their
// writes: each object is written at most once in an interval, plus one urgent write.
type statuses struct {
	loop.Env // It has Clients, Log, and the methods Resync and Paused.

	resource string
	interval time.Duration
	writes   *prometheus.CounterVec

	// changed starts another pass over all objects of the kind.
	changed latest.Signal
	// written maps an object to its last write, until the interval has passed. run drops the older entries before each pass.
	written map[types.UID]lastWrite
}

type lastWrite struct {
	at time.Time
	// skippedWait is true if this write came within the interval of the write before it. The next write must then wait, even if urgent.
	skippedWait bool
}

func newStatuses(env loop.Env, resource string, interval time.Duration) *statuses {
	return &statuses{
		Env: env, resource: resource, interval: interval, changed: latest.NewSignal(), written: map[types.UID]lastWrite{},
		writes: env.Counter(prometheus.CounterOpts{
			Name: "nodefit_status_writes_total", Help: "Patches of status. With host setup, hostsetups is a further resource. Labels: resource: devicepolicies, nodeagents; result: ok, conflict, error.",
			ConstLabels: prometheus.Labels{"resource": resource},
		}, "result", "ok", "conflict", "error"),
	}
}

// run calls pass after changes, until ctx ends. It skips the pass under the dry-run setting noPublish.
func (s *statuses) run(ctx context.Context, pass func()) {
	s.Resync(ctx, s.changed, func() {
		select {
		case <-ctx.Done():
		case <-time.After(statusDelay):
			maps.DeleteFunc(s.written, func(_ types.UID, last lastWrite) bool { return time.Since(last.at) >= s.interval })
			if !s.Paused() {
				pass()
			}
		}
	})
}

// write replaces an object's status. If it is too soon, or the write fails, it schedules another pass.
func (s *statuses) write(ctx context.Context, object metav1.Object, status any) {
	if _, tooSoon := s.written[object.GetUID()]; tooSoon {
		s.changed.Fire()
		return
	}
	s.patch(ctx, object, status)
}

// writeUrgently is like write, but skips the wait for the interval. Two writes in a row cannot both skip it.
func (s *statuses) writeUrgently(ctx context.Context, object metav1.Object, status any) {
	if s.written[object.GetUID()].skippedWait {
		s.changed.Fire()
		return
	}
	s.patch(ctx, object, status)
}

// patch writes a status now, and begins a new interval even if the write fails. If the object has changed since it was cached, or has been
// deleted, nothing is written and no interval begins.
func (s *statuses) patch(ctx context.Context, object metav1.Object, status any) {
	patch, err := json.Marshal([]map[string]any{
		{"op": "replace", "path": "/metadata/resourceVersion", "value": object.GetResourceVersion()},
		{"op": "add", "path": "/status", "value": status},
	})
	if err == nil {
		err = s.Clients.Nodefit.Patch(types.JSONPatchType).Resource(s.resource).Name(object.GetName()).SubResource("status").
			Timeout(statusTimeout).Body(patch).Do(ctx).Error()
	}
	if err != nil {
		s.changed.Fire()
	}
	switch {
	case err == nil:
		s.writes.WithLabelValues("ok").Inc()
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		s.writes.WithLabelValues("conflict").Inc()
		return
	case ctx.Err() == nil:
		s.writes.WithLabelValues("error").Inc()
		s.Log.Error("Cannot update status; will retry", "resource", s.resource, "name", object.GetName(), "error", err)
	}
	_, withinInterval := s.written[object.GetUID()]
	s.written[object.GetUID()] = lastWrite{at: time.Now(), skippedWait: withinInterval}
}
