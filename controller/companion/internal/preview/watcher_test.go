package preview

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/latest"
)

// rig is a Watcher and its API server, in a synctest bubble.
type rig struct {
	Watcher
	t    *testing.T
	node latest.Value[*metav1.PartialObjectMetadata]
	log  strings.Builder

	mu      sync.Mutex
	stored  map[string]*unstructured.Unstructured
	events  chan watch.Event
	watches int
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, stored: map[string]*unstructured.Unstructured{}}
		r.Log, r.Client, r.Node = slog.New(slog.NewTextHandler(&r.log, nil)), r, r.node.Get
		r.joinPool("a")
		go r.Run(t.Context())
		synctest.Wait()
		test(t, r)
	})
}

// Watch begins with the objects that exist, as a watch with no resource version does.
func (r *rig) Watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events = make(chan watch.Event, 1000)
	r.watches++
	for _, object := range r.stored {
		r.events <- watch.Event{Type: watch.Added, Object: object}
	}
	return watch.NewProxyWatcher(r.events), nil
}

func (r *rig) joinPool(pool string) {
	r.node.Set(&metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"pool": pool}}})
}

func (r *rig) add(name string, age time.Duration, selectors ...any) {
	p := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{"nodeSelectors": selectors}}}
	p.SetName(name)
	p.SetCreationTimestamp(metav1.NewTime(time.Now().Add(-age)))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stored[name] = p
	r.events <- watch.Event{Type: watch.Added, Object: p}
}

func (r *rig) remove(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.events <- watch.Event{Type: watch.Deleted, Object: r.stored[name]}
	delete(r.stored, name)
}

func (r *rig) expect(want ...string) {
	r.t.Helper()
	time.Sleep(time.Second)
	synctest.Wait()
	asking, _ := r.Get()
	var got []string
	for _, p := range asking {
		got = append(got, p.Name)
	}
	if !slices.Equal(got, want) {
		r.t.Errorf("got %q, want %q", got, want)
	}
}

func TestOnlyTheNewestPreviewsThatAskTheNodeAreKept(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.add("expired", v1alpha1.PreviewLifetime+time.Second, "")
		for i := range 500 {
			r.add(fmt.Sprint("elsewhere", i), 0, "pool=b")
		}
		r.add("garbled", 0, "pool in (")
		r.add("undecodable", 0, int64(1))
		r.add("all", 5*time.Minute, "")
		r.add("either", 4*time.Minute, "pool=b", "pool in (a)")
		r.expect("either", "all")
		if !strings.Contains(r.log.String(), "name=undecodable") {
			t.Errorf("the log has %q", r.log.String())
		}

		r.add("third", 3*time.Minute, "")
		r.add("fourth", 2*time.Minute, "")
		r.add("ahead of the node's clock", -time.Hour, "")
		r.expect("ahead of the node's clock", "fourth", "third", "either")
		r.remove("third")
		r.expect("ahead of the node's clock", "fourth", "either", "all")
	})
}

func TestNewLabelsCauseANewWatchOnlyIfThereArePreviews(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		r.joinPool("b")
		r.expect()
		if r.watches != 1 {
			t.Errorf("%d watches, want 1", r.watches)
		}
		r.add("for b", 0, "pool=b")
		r.add("for c", 0, "pool=c")
		r.expect("for b")
		r.joinPool("c")
		r.expect("for c")
	})
}
