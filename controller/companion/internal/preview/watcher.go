// Package preview follows the Previews that a node is to answer.
//
// Every node sees every Preview, and nothing limits their number. So Previews are never listed or cached. A watch delivers them one at a
// time, starting with the existing ones, and only a few are kept.
package preview

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/relist"
	"github.com/nodefit/nodefit/internal/latest"
)

const (
	// catchUp is how long a new watch gets to deliver the existing Previews. A Preview that it has not delivered by then counts as deleted.
	catchUp = 250 * time.Millisecond
	// healthyWatch is how long a watch must last to reset the backoff.
	healthyWatch = time.Minute
)

// errStartOver ends a watch, so that a new watch delivers all Previews again. That is needed when a Preview that was skipped may matter
// now.
var errStartOver = errors.New("the Previews must be read again")

// Client watches Previews. The dynamic client implements it.
type Client interface {
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Watcher keeps the newest Previews that select one node. A Preview is the object by which `kubectl nodefit plan` asks nodes what an edit
// would do.
type Watcher struct {
	Log    *slog.Logger
	Client Client
	// Node returns the node, or nil while it is unknown, and a channel that is closed when it changes.
	Node func() (*metav1.PartialObjectMetadata, <-chan struct{})

	// previews is the result of [Watcher.Get].
	previews latest.Value[[]*v1alpha1.Preview]
}

// Get returns the Previews, the newest first, and a channel that is closed when they change. Some may have expired.
func (w *Watcher) Get() ([]*v1alpha1.Preview, <-chan struct{}) { return w.previews.Get() }

// Run follows the Previews until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	backoff := relist.Backoff()
	var logged string // This is the last error that was logged, so that a repeated error is logged once.
	for ctx.Err() == nil {
		began := time.Now()
		err := w.follow(ctx)
		startOver := errors.Is(err, errStartOver)
		if startOver || time.Since(began) > healthyWatch {
			logged, backoff = "", relist.Backoff()
		}
		failed := err != nil && !startOver && ctx.Err() == nil
		if failed && err.Error() != logged {
			logged = err.Error()
			w.Log.Warn("cannot watch Previews, will retry", "error", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(backoff.Step()):
		}
	}
}

// follow waits until the node is known. It then reads one watch to its end, and keeps the result of [Watcher.Get] up to date.
func (w *Watcher) follow(ctx context.Context) error {
	node, nodeChanged := w.Node()
	for node == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-nodeChanged:
			node, nodeChanged = w.Node()
		}
	}
	events, err := w.Client.Watch(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	defer events.Stop()

	// The list keeps the newest Previews that select the node. It is published only once the watch has had time to deliver them all.
	list := shortlist{nodeLabels: node.Labels}
	catchUpEnded := time.After(catchUp)
	caughtUp := false
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-catchUpEnded:
			caughtUp = true
		case <-nodeChanged:
			node, nodeChanged = w.Node()
			if node == nil {
				return errStartOver
			}
			// With other labels, the node may be selected by a Preview that was skipped. list.existing counts skipped Previews too.
			if list.existing > 0 && !maps.Equal(list.nodeLabels, node.Labels) {
				return errStartOver
			}
			list.nodeLabels = node.Labels
		case event, open := <-events.ResultChan():
			if !open {
				return nil
			}
			if err := w.handle(&list, event); err != nil {
				return err
			}
		}
		if caughtUp {
			w.publish(list.kept)
		}
	}
}

// handle applies one event to the list. It returns an error if the watch must end.
func (w *Watcher) handle(list *shortlist, event watch.Event) error {
	object, ok := event.Object.(*unstructured.Unstructured)
	if event.Type == watch.Error || !ok {
		return apierrors.FromObject(event.Object)
	}
	if err := list.apply(event.Type, object); err != nil {
		w.Log.Warn("cannot decode a Preview, so it is not answered", "name", object.GetName(), "error", err)
	}
	// The list keeps at most maxKept Previews. If it has dropped one and has room again, only a new watch can deliver that one.
	if list.overflowed && len(list.kept) < maxKept {
		return errStartOver
	}
	return nil
}

// publish makes the kept Previews the result of [Watcher.Get], unless they are that already.
func (w *Watcher) publish(kept []*v1alpha1.Preview) {
	if published, _ := w.Get(); !slices.Equal(published, kept) {
		w.previews.Set(slices.Clone(kept))
	}
}
