package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/rule"
)

// The CLI uses a Fleet without running it. It fills the caches once with Load, and may then try out a change with Put and Remove, which
// touch only the caches.

// Load lists objects once, for a command that does not call [Fleet.Run]. It fills only the caches from which the controller decides what
// to write to Nodes, and reads no pods.
func (f *Fleet) Load(ctx context.Context) error {
	return f.load(ctx, func(s *store) []Source { return []Source{s.from} })
}

// LoadNode is like [Fleet.Load], but of the Nodes and their reports it asks only for those of the named node.
func (f *Fleet) LoadNode(ctx context.Context, name string) error {
	return f.load(ctx, func(s *store) []Source {
		from := s.from
		switch s {
		case &f.Features.store:
			return FeaturesAbout(name, from)
		case &f.Nodes.store, &f.Devices.store:
			from.FieldSelector = "metadata.name=" + name
		}
		return []Source{from}
	})
}

// load fills the caches in parallel. sourcesOf says what to list for each cache.
func (f *Fleet) load(ctx context.Context, sourcesOf func(*store) []Source) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, s := range f.decisionCaches() {
		for _, from := range sourcesOf(s) {
			group.Go(func() error { return s.fill(ctx, from) })
		}
	}
	return group.Wait()
}

// decisionCaches returns the caches from which the controller decides what to write to Nodes.
func (f *Fleet) decisionCaches() []*store {
	all := []*store{&f.Nodes.store, &f.Namespaces.store, &f.Devices.store, &f.Policies.store, &f.Agents.store, &f.DaemonSets.store}
	if f.WithSetup {
		all = append(all, &f.Setups.store)
	}
	if f.WithFeatures {
		all = append(all, &f.Features.store, &f.Rules.store)
	}
	return all
}

// fill adds the objects of a Source to a cache that is not running.
func (s *store) fill(ctx context.Context, from Source) error {
	all, err := s.list(ctx, from)
	if err != nil {
		return fmt.Errorf("list %s: %w", from.Resource, err)
	}
	for _, entry := range all.Items {
		_ = s.informer.GetStore().Add(entry) // An entry always has a key.
	}
	return nil
}

// Faults returns an error for each object that [Fleet.Load] could not decode in full, sorted.
func (f *Fleet) Faults() (all []DecodeError) {
	for _, s := range f.decisionCaches() {
		all = append(all, s.faults()...)
	}
	slices.SortFunc(all, func(a, b DecodeError) int { return cmp.Compare(a.Error(), b.Error()) })
	return all
}

// Put adds an object to the caches, as if it had been applied to the cluster. Use it only on a Fleet that is not running.
func (f *Fleet) Put(object runtime.Object) {
	object = asCached(object)
	for _, s := range f.decisionCaches() {
		if entry := s.reduce(object); entry != nil { // Only the cache of the object's kind returns an entry.
			_ = s.informer.GetStore().Add(entry) // An entry always has a key.
		}
	}
}

// Remove is like [Fleet.Put], for a deletion. It reports whether the object was there.
func (f *Fleet) Remove(object runtime.Object) (found bool) {
	object = asCached(object)
	for _, s := range f.decisionCaches() {
		if entry := s.reduce(object); entry != nil {
			_, found, _ = s.informer.GetStore().Get(entry)
			_ = s.informer.GetStore().Delete(entry) // An entry always has a key.
		}
	}
	return found
}

// asCached converts a NodeFeature to the compact type that its cache expects. Any other object is returned as it is.
func asCached(object runtime.Object) runtime.Object {
	if report, ok := object.(*nfd.NodeFeature); ok {
		return rule.Pack(report)
	}
	return object
}
