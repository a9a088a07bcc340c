package fleet

import (
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// A CRD's schema may admit a value that the Go type cannot decode, such as a timestamp in lower case. One such object must not stop the
// cache of its kind. So an object is either sound, which means decoded in full, or faulty. A faulty object is salvaged: it is decoded
// without the bad values.

// customKind says how to reduce a custom resource O to its summary T, which is what a cache keeps.
type customKind[O, T any] struct {
	// sound summarizes an object that was decoded in full.
	sound func(*O) *T
	// faulty summarizes a faulty object. lastGood is the summary of the object's last sound version, or nil if this process has seen none.
	faulty func(salvaged *O, fault *DecodeError, lastGood *T) *T
	// nodeOf, if not nil, names a summary's node for [Cache.OnNode].
	nodeOf func(*T) string
}

// newCustomCache returns a cache of a custom resource. P is *O, which has the methods of an API object.
func newCustomCache[O, T any, P object[O]](from Source, kind customKind[O, T]) *Cache[T] {
	c := &customCache[O, T, P]{cache: new(Cache[T]), kind: kind}
	initCache(c.cache, cacheParts[O, T]{
		from: from, reduce: c.reduce, nodeOf: kind.nodeOf,
		openWatch: c.watch, eventExample: new(entry[T]),
	})
	_, err := c.cache.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: c.forgetIfReplaced, DeleteFunc: c.forget})
	panicIfStarted(err)
	return c.cache
}

// customCache turns objects into the entries that a cache's informer stores. An entry is a summary with the object's identity.
// customCache also remembers the summary of each object's last sound version.
type customCache[O, T any, P object[O]] struct {
	cache *Cache[T]
	kind  customKind[O, T]
	// lastGood maps a UID to a *T. The informer's store cannot serve for this, because it lags behind the watch.
	lastGood sync.Map
}

// reduce returns an object's entry. fault is nil if the object is sound.
func (c *customCache[O, T, P]) reduce(item *O, fault *DecodeError) *entry[T] {
	e := c.cache.newEntry(P(item))
	e.fault = fault
	if fault == nil {
		e.summary = c.kind.sound(item)
		c.lastGood.Store(e.UID, e.summary)
		return e
	}
	var lastGood *T
	if stored, found := c.lastGood.Load(e.UID); found {
		lastGood = stored.(*T)
	}
	e.summary = c.kind.faulty(item, fault, lastGood)
	return e
}

// watch starts a watch whose events carry entries.
func (c *customCache[O, T, P]) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	return watchEach(ctx, c.cache.from, options, func(action watch.EventType, item *O, fault *DecodeError) runtime.Object {
		if action == watch.Bookmark { // A bookmark only says how far the watch has come, so there is nothing to summarize.
			return &entry[T]{ObjectMeta: metav1.ObjectMeta{
				ResourceVersion: P(item).GetResourceVersion(),
				Annotations:     P(item).GetAnnotations(), // An annotation marks the end of the initial events.
			}}
		}
		return c.reduce(item, fault)
	})
}

// forget drops the last sound summary of an object that has been deleted.
func (c *customCache[O, T, P]) forget(old any) { c.lastGood.Delete(entryOf[T](old).UID) }

// forgetIfReplaced handles an object that was deleted and made again under its name, which an informer may show as one update.
func (c *customCache[O, T, P]) forgetIfReplaced(old, updated any) {
	if entryOf[T](old).UID != entryOf[T](updated).UID {
		c.forget(old)
	}
}

// faultyRules summarizes a faulty NodeFeatureRule. It marks the rules as undecodable, so that their output stays on the Nodes as it is.
// That output came from the rules of the last sound version. After a restart that version is unknown, so the salvaged rules stand in for
// it.
func faultyRules(salvaged *nfd.NodeFeatureRule, fault *DecodeError, lastGood *rule.Object) *rule.Object {
	if lastGood == nil {
		lastGood = rule.Compile(salvaged)
	}
	return lastGood.Undecodable(salvaged.Generation, fault.Field, fault.Reason)
}

// trimPolicy drops the metadata that the controller does not read, and returns p.
func trimPolicy(p *v1alpha1.DevicePolicy) *v1alpha1.DevicePolicy {
	p.ManagedFields, p.Annotations = nil, nil
	return p
}

// faultyPolicy summarizes a faulty DevicePolicy. It needs no earlier version: the controller uses only the resource's name, and each node
// keeps its last good policy.
func faultyPolicy(salvaged *v1alpha1.DevicePolicy, _ *DecodeError, _ *v1alpha1.DevicePolicy) *v1alpha1.DevicePolicy {
	salvaged.Status.Conditions = dropUndated(salvaged.Status.Conditions)
	return trimPolicy(salvaged)
}

// faultyAgent summarizes a faulty NodeAgent. Unless only the status is faulty, it marks the agent as invalid, so that the agent keeps
// running where it is.
func faultyAgent(salvaged *v1alpha1.NodeAgent, fault *DecodeError, _ *agent.Agent) *agent.Agent {
	salvaged.Status.Conditions = dropUndated(salvaged.Status.Conditions)
	a := agent.Compile(salvaged)
	if !fault.InStatus() {
		a.Faults = slices.Insert(a.Faults, 0, fault.FieldError)
	}
	return a
}

// faultySetup summarizes a faulty HostSetup. Unless only the status is faulty, it marks the HostSetup as invalid, which halts its
// roll-out.
func faultySetup(salvaged *v1alpha1.HostSetup, fault *DecodeError, _ *devices.Setup) *devices.Setup {
	salvaged.Status.Conditions = dropUndated(salvaged.Status.Conditions)
	s := devices.NewSetup(salvaged)
	if !fault.InStatus() {
		s.Faults = slices.Insert(s.Faults, 0, fault.FieldError)
	}
	return s
}

// dropUndated removes the conditions whose time could not be decoded, so that the controller writes them afresh.
func dropUndated(all []metav1.Condition) []metav1.Condition {
	return slices.DeleteFunc(all, func(c metav1.Condition) bool { return c.LastTransitionTime.IsZero() })
}
