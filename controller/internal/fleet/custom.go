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

// newCustomCache is [newCache] for a custom resource, whose schema may admit what its Go type does not. summarizeFaulty gets what
// could be decoded of such an object, and the summary of its last sound version, or nil if this process has seen none.
func newCustomCache[O, T any, P object[O]](
	from Source, summarize func(P) *T, summarizeFaulty func(salvaged P, fault *DecodeError, lastGood *T) *T, nodeOf func(*T) string,
) *Cache[T] {
	c := new(Cache[T])
	// Keep each object's last sound summary here, because the informer's store lags behind the watch.
	var lastGood sync.Map // *T, by UID
	reduce := func(whole P, fault *DecodeError) *entry[T] {
		e := c.newEntry(whole)
		e.fault = fault
		if fault == nil {
			e.summary = summarize(whole)
			lastGood.Store(e.UID, e.summary)
			return e
		}
		stored, _ := lastGood.Load(e.UID)
		last, _ := stored.(*T)
		e.summary = summarizeFaulty(whole, fault, last)
		return e
	}
	initCache(c, from, reduce, nodeOf, new(entry[T]), func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
		return watchEach(ctx, from, options, func(action watch.EventType, item *O, fault *DecodeError) runtime.Object {
			if action == watch.Bookmark {
				return &entry[T]{ObjectMeta: metav1.ObjectMeta{ResourceVersion: P(item).GetResourceVersion(), Annotations: P(item).GetAnnotations()}}
			}
			return reduce(item, fault)
		})
	})
	_, err := c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		UpdateFunc: func(old, item any) {
			if uid := entryOf[T](old).UID; uid != entryOf[T](item).UID {
				lastGood.Delete(uid)
			}
		},
		DeleteFunc: func(old any) { lastGood.Delete(entryOf[T](old).UID) },
	})
	panicIfStarted(err)
	return c
}

// faultyRules freezes the last sound version of the rules, which produced what is on the Nodes. After a restart there is none, so it
// freezes as much of the new version as could be decoded.
func faultyRules(salvaged *nfd.NodeFeatureRule, fault *DecodeError, lastGood *rule.Object) *rule.Object {
	if lastGood == nil {
		lastGood = rule.Compile(salvaged)
	}
	return lastGood.Undecodable(salvaged.Generation, fault.Field, fault.Reason)
}

func newPolicy(p *v1alpha1.DevicePolicy) *v1alpha1.DevicePolicy {
	p.ManagedFields, p.Annotations = nil, nil
	return p
}

// faultyPolicy needs no earlier version: the controller uses only the resource's name, and each node keeps its last good policy.
func faultyPolicy(salvaged *v1alpha1.DevicePolicy, _ *DecodeError, _ *v1alpha1.DevicePolicy) *v1alpha1.DevicePolicy {
	salvaged.Status.Conditions = datedConditions(salvaged.Status.Conditions)
	return newPolicy(salvaged)
}

// faultyAgent makes the agent invalid, so that it keeps running where it is.
func faultyAgent(salvaged *v1alpha1.NodeAgent, fault *DecodeError, _ *agent.Agent) *agent.Agent {
	salvaged.Status.Conditions = datedConditions(salvaged.Status.Conditions)
	a := agent.Compile(salvaged)
	if !fault.InStatus() {
		a.Faults = slices.Insert(a.Faults, 0, fault.FieldError)
	}
	return a
}

// faultySetup makes the HostSetup invalid, so that it rolls out no further.
func faultySetup(salvaged *v1alpha1.HostSetup, fault *DecodeError, _ *devices.Setup) *devices.Setup {
	salvaged.Status.Conditions = datedConditions(salvaged.Status.Conditions)
	s := devices.NewSetup(salvaged)
	if !fault.InStatus() {
		s.Faults = slices.Insert(s.Faults, 0, fault.FieldError)
	}
	return s
}

// datedConditions drops the conditions whose time could not be decoded, so that the controller writes them afresh.
func datedConditions(all []metav1.Condition) []metav1.Condition {
	return slices.DeleteFunc(all, func(c metav1.Condition) bool { return c.LastTransitionTime.IsZero() })
}
