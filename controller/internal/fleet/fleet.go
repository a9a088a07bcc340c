// Package fleet is the controller's view of the cluster: a cache for each kind that
// it reads, holding only what decisions need.
package fleet

import (
	"context"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
	"github.com/nodefit/nodefit/internal/latest"
)

const (
	topologyResource = "noderesourcetopologies"
	// always is the "wanted" argument of [add] for a cache that every installation needs.
	always = true
)

// Fleet holds the caches. Their contents are incomplete until [Fleet.WaitForSync] has succeeded.
type Fleet struct {
	// Install has the installation's Namespace, and the switches WithFeatures, WithSetup and WithTopology.
	Install

	Nodes       *Cache[node.State]
	Namespaces  *Cache[Namespace]
	Devices     *Cache[Devices]
	Policies    *Cache[v1alpha1.DevicePolicy]
	Rejected    *Cache[Rejected]    // pods that have failed
	Unscheduled *Cache[Unscheduled] // pods that have no node yet
	Agents      *Cache[agent.Agent]
	DaemonSets  *Cache[appsv1.DaemonSet]

	// These stay empty unless WithFeatures is set.
	Features *Cache[Features]
	Rules    *Cache[rule.Object]
	Brake    *Cache[corev1.ConfigMap] // the state of the limit on mass removals

	// Setups stays empty unless WithSetup is set.
	Setups *Cache[devices.Setup]

	// wanted lists the caches that Run starts.
	wanted []*store
	// agentPods has a pod cache for each agent's DaemonSet. agentsChanged fires when that set of caches may have to change.
	agentPods     agentPods
	agentsChanged latest.Signal

	// Topologies has the identity of each NodeResourceTopology. It stays empty unless WithTopology is set. WaitForSync does not wait
	// for this cache, so the CRD may be missing.
	Topologies *Cache[Origin]
}

// Namespace is the part of a Namespace that label selectors need.
type Namespace struct {
	Name   string
	Labels labels.Set
}

// New returns a Fleet whose caches have not been started. The clients may be zero if the Fleet will only be filled by [Fleet.Put].
//
// Each cache is made from a Source, which says what to watch, a function that reduces an object to the summary that is kept, and an
// optional function that names the summary's node. A custom resource has two reducing functions: sound, for an object that was decoded in
// full, and faulty, for one that was not.
func New(c Clients, install Install) *Fleet {
	f := &Fleet{Install: install}
	f.Nodes = add(f, always, newCache(Source{Client: c.Core, Resource: "nodes"}, node.NewState, nil))
	f.Namespaces = add(f, always, newCache(Source{Client: c.Core, Resource: "namespaces"},
		func(n *corev1.Namespace) *Namespace { return &Namespace{n.Name, n.Labels} }, nil))
	f.addDeviceCaches(c)
	f.Unscheduled = add(f, always, newCache(unscheduledPods(c.Core), install.newUnscheduled, nil))
	f.addAgentCaches(c)
	f.addFeatureCaches(c)
	return f
}

func (f *Fleet) addDeviceCaches(c Clients) {
	reports := reportSource{Client: c.Nodefit, Resource: "nodedevices"} // A reportSource is a Source with methods that summarize reports.
	f.Devices = add(f, always, newCustomCache(Source(reports),
		customKind[v1alpha1.NodeDevices, Devices]{sound: reports.newDevices, faulty: reports.faultyDevices}))
	f.Policies = add(f, always, newCustomCache(Source{Client: c.Nodefit, Resource: "devicepolicies"},
		customKind[v1alpha1.DevicePolicy, v1alpha1.DevicePolicy]{sound: trimPolicy, faulty: faultyPolicy}))
	f.Setups = add(f, f.WithSetup, newCustomCache(Source{Client: c.Nodefit, Resource: "hostsetups"},
		customKind[v1alpha1.HostSetup, devices.Setup]{sound: devices.NewSetup, faulty: faultySetup}))
	f.Rejected = add(f, always, newCache(Source{Client: c.Core, Resource: "pods", FieldSelector: "status.phase=Failed"},
		NewRejected, func(r *Rejected) string { return r.Node }))
}

func (f *Fleet) addAgentCaches(c Clients) {
	f.Agents = add(f, always, newCustomCache(Source{Client: c.Nodefit, Resource: "nodeagents"},
		customKind[v1alpha1.NodeAgent, agent.Agent]{sound: agent.Compile, faulty: faultyAgent}))
	f.DaemonSets = add(f, always, newCache(Source{Client: c.Apps, Resource: "daemonsets"}, newDaemonSet, nil))
	f.agentPods = agentPods{client: c.Core, watches: map[types.UID]podWatch{}}
	f.agentsChanged = latest.NewSignal()
	f.Agents.OnChange(func(Change[agent.Agent]) { f.agentsChanged.Fire() })
	f.DaemonSets.OnChange(func(Change[appsv1.DaemonSet]) { f.agentsChanged.Fire() })
}

func (f *Fleet) addFeatureCaches(c Clients) {
	features := reportSource{Client: c.NFD, Resource: "nodefeatures"}
	f.Features = add(f, f.WithFeatures, newCustomCache(Source(features), customKind[rule.NodeFeature, Features]{
		sound: features.newFeatures, faulty: features.faultyFeatures, nodeOf: func(r *Features) string { return r.Node },
	}))
	f.Rules = add(f, f.WithFeatures, newCustomCache(Source{Client: c.NFD, Resource: "nodefeaturerules"},
		customKind[nfd.NodeFeatureRule, rule.Object]{sound: rule.Compile, faulty: faultyRules}))
	f.Brake = add(f, f.WithFeatures, newCache(
		Source{Client: c.Core, Resource: "configmaps", Namespace: f.Namespace, FieldSelector: "metadata.name=" + f.BrakeName()},
		func(m *corev1.ConfigMap) *corev1.ConfigMap { return m }, nil))

	topologies := Source{Client: c.Topology, Resource: topologyResource}
	if c.Metadata != nil { // Only the objects' identity is kept, so ask the API server for nothing but their metadata.
		topologies.metadata = c.Metadata.Resource(topologyVersion.WithResource(topologyResource))
	}
	f.Topologies = add(f, f.WithFeatures && f.WithTopology, newCache(topologies,
		func(r *metav1.PartialObjectMetadata) *Origin { return new(originOf(topologies, r, r.Name)) }, nil))
}

// add registers a cache for [Fleet.Run] to start, if wanted is true.
func add[T any](f *Fleet, wanted bool, c *Cache[T]) *Cache[T] {
	if wanted {
		f.wanted = append(f.wanted, &c.store)
	}
	return c
}

// Run keeps the caches up to date until ctx ends.
func (f *Fleet) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, s := range f.wanted {
		running.Go(func() { s.informer.RunWithContext(ctx) })
	}
	f.followAgents(ctx) // This runs the caches in agentPods, and returns when ctx ends.
	running.Wait()
}

// Unsynced returns the resources whose first list is not complete. It leaves out the topologies, whose CRD may be missing.
func (f *Fleet) Unsynced() []string {
	var resources []string
	for _, s := range f.wanted {
		if !s.informer.HasSynced() && s.from.Resource != topologyResource {
			resources = append(resources, s.from.Resource)
		}
	}
	slices.Sort(resources)
	return slices.Compact(resources) // Two caches watch pods.
}

// WaitForSync returns true once [Fleet.Unsynced] is empty, or false if ctx ends first.
func (f *Fleet) WaitForSync(ctx context.Context) bool {
	return cache.WaitForCacheSync(ctx.Done(), func() bool { return len(f.Unsynced()) == 0 })
}

// BrakeRecord returns the ConfigMap that stores the state of the brake, which is the limit on mass removals, or nil.
func (f *Fleet) BrakeRecord() *corev1.ConfigMap {
	return f.Brake.Get(f.Namespace + "/" + f.BrakeName())
}

// ListNodes reads every Node once, with a client of the core API group.
func ListNodes(ctx context.Context, client rest.Interface) ([]*node.State, error) {
	return List(ctx, Source{Client: client, Resource: "nodes"}, node.NewState)
}
