package fleet

import (
	"context"
	"fmt"
	"sync/atomic"

	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"github.com/nodefit/nodefit/controller/internal/relist"
)

// A Cache is a client-go informer that stores a small summary of each object in place of the object, to save memory: for example a
// node.State for each Node. To reduce an object is to turn it into an [entry], which holds the summary. Objects arrive in three ways:
//
//   - A list reduces each object as it is decoded.
//   - The watch of a custom resource does the same.
//   - The watch of a built-in resource delivers whole objects, and the informer's transform reduces them.

const nodeIndex = "node"

// Cache follows all objects of one kind, and keeps only a summary T of each. Summaries are shared, and must not be changed.
// Its fields, such as informer, are declared in store.
type Cache[T any] struct{ store }

// store is the part of a Cache that does not depend on T, so that caches of different kinds fit in one slice.
type store struct {
	from     Source // which objects to read, and through which client
	informer cache.SharedIndexInformer
	// list reads every object of a Source once, as entries.
	list func(context.Context, Source) (*metainternal.List, error)
	// reduce returns the entry for a whole object of this cache's kind. It returns nil for anything else, entries included.
	reduce func(runtime.Object) runtime.Object
	// faults returns an error for each cached object that could not be decoded in full.
	faults func() []DecodeError
	// listCount counts the times that all objects have been listed, and each entry is stamped with it. If an update changes an object's
	// stamp, there has been a fresh list since the old version: see [Change.Relisted].
	listCount atomic.Uint32
}

// entry wraps a summary in a runtime.Object, so that an informer can store it.
type entry[T any] struct {
	metav1.TypeMeta
	metav1.ObjectMeta
	summary *T
	// fault is nil if the whole object could be decoded.
	fault *DecodeError
	// listNumber is the value of store.listCount when the entry was made.
	listNumber uint32
}

// entryOf returns the entry in an item from an informer, which may have wrapped a deleted entry in a tombstone.
func entryOf[T any](item any) *entry[T] {
	if tombstone, ok := item.(cache.DeletedFinalStateUnknown); ok {
		item = tombstone.Obj
	}
	return item.(*entry[T])
}

func (e *entry[T]) DeepCopyObject() runtime.Object {
	clone := *e
	return &clone
}

// Get returns the summary of the object with the given name, or <namespace>/<name>, or else nil.
func (c *Cache[T]) Get(key string) *T {
	if item, ok, _ := c.informer.GetStore().GetByKey(key); ok {
		return item.(*entry[T]).summary
	}
	return nil
}

// Fault says why the object with the given key could not be decoded in full, or returns nil.
func (c *Cache[T]) Fault(key string) *DecodeError {
	if item, ok, _ := c.informer.GetStore().GetByKey(key); ok {
		return item.(*entry[T]).fault
	}
	return nil
}

// List returns the summaries of all objects, in no order.
func (c *Cache[T]) List() []*T { return summaries[T](c.informer.GetStore().List()) }

// Len returns how many objects there are.
func (c *Cache[T]) Len() int { return len(c.informer.GetStore().ListKeys()) }

// OnNode returns the summaries of the objects that are about a node, in no order.
func (c *Cache[T]) OnNode(name string) []*T {
	items, err := c.informer.GetIndexer().ByIndex(nodeIndex, name)
	if err != nil {
		panic(c.from.Resource + " are not indexed by node")
	}
	return summaries[T](items)
}

func summaries[T any](items []any) []*T {
	all := make([]*T, len(items))
	for i, item := range items {
		all[i] = item.(*entry[T]).summary
	}
	return all
}

// Change describes a change to one object. Old is nil if it was created, and New is nil if it was deleted.
type Change[T any] struct {
	Old, New *T
	// Initial is true for the objects that were there at the start.
	Initial bool
	// Relisted is true if New comes from a fresh list. If etcd has been restored from a backup, New may then be older than Old, or
	// have Old's generation with another spec.
	Relisted bool
}

// Latest returns the new version, or the old one if the object was deleted.
func (c Change[T]) Latest() *T {
	if c.New == nil {
		return c.Old
	}
	return c.New
}

// Differs reports whether a handler should act on the change. It is false for the objects that were there at the start, and for an update
// from a watch in which same finds the two versions equal.
func (c Change[T]) Differs(same func(a, b *T) bool) bool {
	return !c.Initial && (c.Old == nil || c.New == nil || c.Relisted || !same(c.Old, c.New))
}

// OnChange registers a handler for every change. Call it before [Fleet.Run].
func (c *Cache[T]) OnChange(handle func(Change[T])) {
	_, err := c.informer.AddEventHandler(cache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(item any, initial bool) { handle(Change[T]{New: entryOf[T](item).summary, Initial: initial}) },
		UpdateFunc: func(old, item any) {
			before, after := entryOf[T](old), entryOf[T](item)
			handle(Change[T]{Old: before.summary, New: after.summary, Relisted: before.listNumber != after.listNumber})
		},
		DeleteFunc: func(old any) { handle(Change[T]{Old: entryOf[T](old).summary}) },
	})
	panicIfStarted(err)
}

// object is a pointer to the API type O.
type object[O any] interface {
	*O
	metav1.Object
	runtime.Object
}

// newCache returns a cache of a built-in resource, which keeps a summary T of each API object O. nodeOf, if not nil, names a summary's
// node for [Cache.OnNode].
//
// The cache uses client-go's own watch, which ends at the first object that it cannot decode. Only a custom resource can have such objects.
func newCache[O, T any, P object[O]](from Source, summarize func(P) *T, nodeOf func(*T) string) *Cache[T] {
	c := new(Cache[T])
	toEntry := func(item *O, fault *DecodeError) *entry[T] {
		e := c.newEntry(P(item))
		e.summary, e.fault = summarize(item), fault
		return e
	}
	initCache(c, cacheParts[O, T]{from: from, reduce: toEntry, nodeOf: nodeOf, openWatch: from.watch, eventExample: P(new(O))})
	return c
}

// newEntry returns an entry with the identity of an object. The caller fills in the summary.
func (c *Cache[T]) newEntry(o metav1.Object) *entry[T] {
	return &entry[T]{
		ObjectMeta: metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(), ResourceVersion: o.GetResourceVersion()},
		listNumber: c.listCount.Load(),
	}
}

// cacheParts are what a cache needs in order to keep a summary T of each API object O.
type cacheParts[O, T any] struct {
	from Source
	// reduce turns an API object into an entry. The error is nil if the whole object could be decoded.
	reduce func(*O, *DecodeError) *entry[T]
	// nodeOf, if not nil, names a summary's node for [Cache.OnNode].
	nodeOf func(*T) string
	// openWatch starts a watch, whose events must carry objects of the same type as eventExample.
	openWatch    cache.WatchFuncWithContext
	eventExample runtime.Object
}

// initCache fills in a cache's store. A store knows neither O nor T, so it gets closures that wrap parts.reduce and hide those types.
func initCache[O, T any](c *Cache[T], parts cacheParts[O, T]) {
	c.from = parts.from
	c.reduce = func(item runtime.Object) runtime.Object {
		if whole, ok := any(item).(*O); ok {
			return parts.reduce(whole, nil) // client-go has decoded it in full, so there is no fault.
		}
		return nil
	}
	c.list = func(ctx context.Context, from Source) (*metainternal.List, error) {
		c.listCount.Add(1)
		return listReduced(ctx, from, func(item *O, fault *DecodeError) runtime.Object { return parts.reduce(item, fault) })
	}
	c.faults = func() (all []DecodeError) {
		for _, item := range c.informer.GetStore().List() {
			if fault := entryOf[T](item).fault; fault != nil {
				all = append(all, *fault)
			}
		}
		return all
	}
	c.initInformer(parts.nodeOf, parts.eventExample, parts.openWatch)
}

// initInformer gives a cache an informer that stores entries in place of whole objects.
func (c *Cache[T]) initInformer(nodeOf func(*T) string, example runtime.Object, openWatch cache.WatchFuncWithContext) {
	from := c.from
	// AfterRestore makes the informer list again, and not resume its watch, if etcd may have been restored from a backup.
	source := relist.AfterRestore(&cache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) { return c.list(ctx, from) },
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			// A watch that begins by sending every object counts as a list.
			if options.SendInitialEvents != nil {
				c.listCount.Add(1)
			}
			return openWatch(ctx, options)
		},
	}, from.probe)

	options := cache.SharedIndexInformerOptions{ObjectDescription: c.from.Resource, Indexers: cache.Indexers{}}
	if nodeOf != nil {
		options.Indexers[nodeIndex] = func(item any) ([]string, error) {
			return []string{nodeOf(item.(*entry[T]).summary)}, nil
		}
	}
	c.informer = cache.NewSharedIndexInformerWithOptions(source, example, options)
	panicIfStarted(c.informer.SetTransform(func(item any) (any, error) {
		if reduced := c.reduce(item.(runtime.Object)); reduced != nil {
			return reduced, nil
		}
		return item, nil // The item is an entry already.
	}))
}

// panicIfStarted handles an error that an informer returns only after it has started, which is a programming error.
func panicIfStarted(err error) {
	if err != nil {
		panic(fmt.Sprintf("cache set up after it was started: %v", err))
	}
}
