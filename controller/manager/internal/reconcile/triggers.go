package reconcile

import (
	"reflect"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// This file says which changes in the caches (Fleet) wake the loops for Nodes and for DevicePolicies. A change that concerns one node
// queues that node. A change that may concern all nodes fires clusterChanged, which starts a pass over them all.
//
// c.Differs(same) keeps changes of other fields from causing work. It is true for a creation, a deletion, or an update that fails same.

// subscribe queues work when a cache changes. A change to one node goes ahead of a pass over all nodes, so that a new node does
// not wait for the rest. The first pass covers the objects that exist at the start.
func (n *Nodes) subscribe() {
	caches := n.Fleet
	caches.Nodes.OnChange(n.nodeChanged)
	caches.Features.OnChange(func(c fleet.Change[fleet.Features]) {
		if c.Differs(sameFeatures) {
			for _, report := range []*fleet.Features{c.Old, c.New} { // The report may name another node now.
				if report != nil {
					n.queue.Add(report.Node)
				}
			}
		}
	})
	caches.Devices.OnChange(func(c fleet.Change[fleet.Devices]) {
		if c.Differs(sameDevices) {
			n.queue.Add(c.Latest().Node)
		}
	})
	caches.Rules.OnChange(func(c fleet.Change[rule.Object]) {
		if c.Differs(func(a, b *rule.Object) bool { return a.UID == b.UID && a.Generation == b.Generation }) {
			n.clusterChanged.Fire()
		}
	})
	caches.Policies.OnChange(func(c fleet.Change[v1alpha1.DevicePolicy]) {
		if c.Differs(func(a, b *v1alpha1.DevicePolicy) bool { return a.Spec.ResourceName == b.Spec.ResourceName }) {
			n.clusterChanged.Fire()
		}
	})
	caches.Setups.OnChange(func(c fleet.Change[devices.Setup]) {
		if c.Differs(sameSpec) {
			n.clusterChanged.Fire()
		}
	})
	// The settings may accept other programs' NodeFeatures only from namespaces with certain labels.
	caches.Namespaces.OnChange(func(c fleet.Change[fleet.Namespace]) {
		selector := n.Config.Get().ThirdParties()
		trusted := func(namespace *fleet.Namespace) bool { return namespace != nil && selector.Matches(namespace.Labels) }
		if !c.Initial && !selector.Empty() && trusted(c.Old) != trusted(c.New) {
			n.clusterChanged.Fire()
		}
	})
	// This ConfigMap has the state of the limit on mass removals.
	caches.Brake.OnChange(func(fleet.Change[corev1.ConfigMap]) { n.braking.changed.Fire() })
}

// nodeChanged queues a node, unless the change is just the result of this loop's own write, which is noted in n.expected beforehand.
func (n *Nodes) nodeChanged(c fleet.Change[node.State]) {
	// The writer remembers which version of a Node it has replaced. A fresh list may follow a restore of etcd, which can make that version
	// current again.
	if c.Relisted {
		n.writer.Forget(c.New.Name)
	}
	if !c.Differs((*node.State).Equal) {
		return
	}
	name := c.Latest().Name
	expected, wasWritten := n.expected.LoadAndDelete(name)
	asExpected := wasWritten && c.New != nil && !c.Relisted && c.New.Equal(expected.(*node.State))
	if !asExpected {
		n.queue.Add(name)
	}
}

// subscribeToAgents queues work when a NodeAgent, its DaemonSet or one of its pods changes.
func (n *Nodes) subscribeToAgents() {
	n.Fleet.Agents.OnChange(func(c fleet.Change[agent.Agent]) {
		if c.Differs(sameSpec) {
			n.clusterChanged.Fire()
		}
	})
	n.Fleet.DaemonSets.OnChange(func(c fleet.Change[appsv1.DaemonSet]) {
		if c.Differs(sameSpec) && (n.concernsAgents(c.Old) || n.concernsAgents(c.New)) {
			n.clusterChanged.Fire()
		}
	})
	n.Fleet.OnAgentPods(func(nodes ...string) {
		if len(nodes) == 0 { // Any node may be affected.
			n.clusterChanged.Fire()
		}
		for _, name := range nodes {
			n.queue.Add(name)
		}
	})
}

// concernsAgents reports whether a DaemonSet, which may be nil, is named by a NodeAgent or selects nodes by a label run.nodefit.io/*.
func (n *Nodes) concernsAgents(d *appsv1.DaemonSet) bool {
	if d == nil {
		return false
	}
	for _, a := range n.Fleet.Agents.List() {
		if a.DaemonSetKey() == d.Namespace+"/"+d.Name {
			return true
		}
	}
	return len(agent.RunLabels(d)) > 0
}

func sameSpec[T metav1.Object](a, b T) bool {
	return a.GetUID() == b.GetUID() && a.GetGeneration() == b.GetGeneration()
}

func sameFeatures(a, b *fleet.Features) bool {
	return sameOrigin(&a.Origin, &b.Origin) && a.Equal(b.Report)
}

func sameDevices(a, b *fleet.Devices) bool {
	return sameOrigin(&a.Origin, &b.Origin) && reflect.DeepEqual(a.Report, b.Report)
}

// sameOrigin reports whether two versions of a report are owned by the same Node, and have the same decoding error, if any.
func sameOrigin(a, b *fleet.Origin) bool {
	return a.NodeUID == b.NodeUID && ptr.Equal(a.Fault, b.Fault)
}

// subscribe starts a pass over the statuses of all DevicePolicies when something that they report may have changed.
func (p *Policies) subscribe() {
	p.Fleet.Policies.OnChange(func(fleet.Change[v1alpha1.DevicePolicy]) { p.changed.Fire() })
	p.Fleet.Devices.OnChange(func(c fleet.Change[fleet.Devices]) {
		if c.Differs(sameDevices) {
			p.changed.Fire()
		}
	})
	p.Fleet.Nodes.OnChange(func(c fleet.Change[node.State]) {
		// A status names the Nodes that still list a device plugin's resource after a move to DRA. The count shows when such a key goes.
		if c.Differs(func(a, b *node.State) bool { return a.UID == b.UID && len(a.Capacity) == len(b.Capacity) }) {
			p.changed.Fire()
		}
	})
}
