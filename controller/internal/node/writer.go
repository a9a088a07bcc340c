package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
)

const patchTimeout = 30 * time.Second

// ErrStale says that a plan was made for an old version of the Node. The remedy is
// to plan again when the cache has caught up, as for any conflict.
var ErrStale error = apierrors.NewConflict(corev1.Resource("nodes"), "", errors.New("the Node has changed"))

// Writer carries out plans. It never reads a Node.
type Writer struct {
	client rest.Interface
	writes *prometheus.CounterVec

	mu sync.Mutex
	// replaced lists, by node, the resourceVersions that the last plan's patches made obsolete. A plan for such a version comes from a
	// cache that lags, and is refused without a request. Each patch was conditional, so these are the only old versions that the cache can
	// show.
	replaced map[string][]string
}

// NewWriter returns a Writer that uses a client of the core API group.
func NewWriter(client rest.Interface, metrics prometheus.Registerer) *Writer {
	w := &Writer{
		client:   client,
		replaced: map[string][]string{},
		writes: promauto.With(metrics).NewCounterVec(prometheus.CounterOpts{
			Name: "nodefit_node_writes_total",
			Help: "Patches of Nodes. A conflict is retried, and is no fault. Labels: patch: status, metadata; result: ok, conflict, error.",
		}, []string{"patch", "result"}),
	}
	for _, result := range []string{"ok", "conflict", "error"} { // Start at zero, or rate() would miss the first write.
		w.writes.WithLabelValues("status", result)
		w.writes.WithLabelValues("metadata", result)
	}
	return w
}

// Apply sends a plan's patches, status first, and stops at the first that fails.
// Calls for the same node must not overlap.
func (w *Writer) Apply(ctx context.Context, plan *Plan) (err error) {
	name, version := plan.node.Name, plan.node.ResourceVersion
	if w.isReplaced(name, version) {
		return ErrStale
	}
	w.Forget(name) // The cache has caught up with the last plan's patches.
	if !plan.Status.Empty() {
		version, err = w.patch(ctx, plan.node, version, &plan.Status)
		if err != nil {
			return err
		}
	}
	if !plan.Metadata.Empty() {
		_, err = w.patch(ctx, plan.node, version, &plan.Metadata)
	}
	return err
}

// Forget drops the obsolete versions that are remembered for a node. Call it when the Node is deleted.
func (w *Writer) Forget(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.replaced, name)
}

func (w *Writer) isReplaced(name, version string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Contains(w.replaced[name], version)
}

// patch sends one patch, and returns the Node's new resourceVersion.
func (w *Writer) patch(ctx context.Context, node *State, version string, patch interface{ JSON(string) []byte }) (string, error) {
	request := w.client.Patch(types.MergePatchType).Resource("nodes").Name(node.Name).
		Timeout(patchTimeout).Body(patch.JSON(version))
	part := "metadata"
	if _, isStatus := patch.(*StatusPatch); isStatus {
		part = "status"
		request = request.SubResource(part)
	}

	var patched corev1.Node
	switch err := request.Do(ctx).Into(&patched); {
	case apierrors.IsConflict(err), apierrors.IsNotFound(err):
		w.writes.WithLabelValues(part, "conflict").Inc()
		return "", ErrStale
	case err != nil:
		w.writes.WithLabelValues(part, "error").Inc()
		return "", fmt.Errorf("patch %s: %w", part, err)
	}
	w.writes.WithLabelValues(part, "ok").Inc()

	if patched.ResourceVersion != version { // The version stays the same if a mutating webhook undoes the whole patch.
		w.mu.Lock()
		defer w.mu.Unlock()
		w.replaced[node.Name] = append(w.replaced[node.Name], version)
	}
	return patched.ResourceVersion, nil
}
