// Package mirror watches API objects, and offers them as immutable snapshots.
package mirror

import (
	"context"
	"maps"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/nodefit/nodefit/controller/internal/relist"
	"github.com/nodefit/nodefit/internal/latest"
)

// Client lists and watches one resource. The dynamic and metadata clients implement it.
type Client[List runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (List, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// Snapshot is the set of objects at one moment. It must not be changed.
type Snapshot[T metav1.Object] struct {
	ByName map[string]T
	// Lists counts the times that the objects have been listed. Resource versions from different lists must not be compared,
	// because etcd may have been restored in between.
	Lists int
	// version is the resource version of the last list or event.
	version string
}

// Mirror watches objects of type T, which must have distinct names.
type Mirror[T metav1.Object] struct {
	what     string // names the objects in logs
	example  T      // tells the reflector which type to expect
	source   *cache.ListWatch
	snapshot latest.Value[*Snapshot[T]]
}

// New returns a Mirror of the objects that selector matches. what names them in logs, and example is any object of their type. The Mirror
// does nothing until it is run.
func New[T metav1.Object, List runtime.Object](what string, example T, client Client[List], selector fields.Selector) *Mirror[T] {
	return &Mirror[T]{what: what, example: example, source: &cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
			options.FieldSelector = selector.String()
			return client.List(ctx, options)
		},
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			options.FieldSelector = selector.String()
			return client.Watch(ctx, options)
		},
	}}
}

// Named selects the one object called name.
func Named(name string) fields.Selector {
	return fields.OneTermEqualSelector(metav1.ObjectNameField, name)
}

// Get returns the newest snapshot, and a channel that is closed when there is a newer one. The snapshot is nil
// until the first list is complete, and is kept while the API server is unreachable.
func (m *Mirror[T]) Get() (*Snapshot[T], <-chan struct{}) { return m.snapshot.Get() }

// AwaitVersion waits until the snapshot has reached a resource version, for at most limit. Call it only after the first list.
func (m *Mirror[T]) AwaitVersion(ctx context.Context, version string, limit time.Duration) {
	timeout := time.After(limit)
	for {
		snapshot, changed := m.Get()
		if order, err := resourceversion.CompareResourceVersion(snapshot.version, version); err != nil || order >= 0 {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-ctx.Done():
			return
		}
	}
}

// Run follows the objects until ctx ends. It logs errors to the klog logger in
// ctx, and retries.
func (m *Mirror[T]) Run(ctx context.Context) {
	cache.NewReflectorWithOptions(
		relist.AfterRestore(m.source, m.source.ListWithContext), // lists again if etcd may have been restored from a backup
		m.example,
		store[T]{&m.snapshot},
		cache.ReflectorOptions{Name: m.what, TypeDescription: m.what, Backoff: relist.Backoff()},
	).RunWithContext(ctx)
}

// store turns a reflector's calls into snapshots. The reflector calls Replace first, and passes only objects of type T.
type store[T metav1.Object] struct {
	snapshot *latest.Value[*Snapshot[T]]
}

func (s store[T]) Replace(items []any, version string) error {
	byName := make(map[string]T, len(items))
	for _, item := range items {
		object := item.(T)
		byName[object.GetName()] = object
	}
	next := &Snapshot[T]{ByName: byName, Lists: 1, version: version}
	if old, _ := s.snapshot.Get(); old != nil {
		next.Lists += old.Lists
	}
	s.snapshot.Set(next)
	return nil
}

func (s store[T]) Add(item any) error { return s.Update(item) }

func (s store[T]) Update(item any) error {
	return s.edit(item, func(byName map[string]T, object T) { byName[object.GetName()] = object })
}

func (s store[T]) Delete(item any) error {
	return s.edit(item, func(byName map[string]T, object T) { delete(byName, object.GetName()) })
}

func (store[T]) Resync() error { return nil }

func (s store[T]) edit(item any, change func(map[string]T, T)) error {
	old, _ := s.snapshot.Get()
	byName := maps.Clone(old.ByName)
	change(byName, item.(T))
	s.snapshot.Set(&Snapshot[T]{ByName: byName, Lists: old.Lists, version: item.(T).GetResourceVersion()})
	return nil
}
