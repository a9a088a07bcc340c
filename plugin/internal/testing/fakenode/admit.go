package fakenode

import (
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/checkpoint"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
)

// This file gives devices to pods as the kubelet would: with Allocate for the device-plugin API, and with Prepare for a DRA claim. Tests
// name the devices by share, which is one entry in the kubelet's list of a resource, such as usb:0001.

// Namespace is the namespace of all pods and claims.
const Namespace = "ns"

// AddPod makes the kubelet begin to start a pod that has no devices so far. Its name is also its UID.
func (n *Node) AddPod(name string) *Pod {
	p := &Pod{node: n, Name: name, HostPaths: map[string]string{}}
	n.pods = append(n.pods, p)
	n.Kubelet.Pods[name] = checkpoint.Pod{}
	return p
}

// Admit adds a pod, and calls [Pod.Allocate] for its container main.
func (n *Node) Admit(name, policyName string, shares ...string) *Pod {
	n.t.Helper()
	p := n.AddPod(name)
	p.Allocate("main", policyName, shares...)
	return p
}

// Run syncs, admits a pod, starts it, and syncs again.
func (n *Node) Run(name, policyName string, shares ...string) *Pod {
	n.t.Helper()
	n.Sync()
	p := n.Admit(name, policyName, shares...)
	p.MustStart()
	n.Sync()
	return p
}

// Allocate gives one of the pod's containers some shares of a policy's resource, as the last sync listed them. From then on, [Pod.Start]
// starts that container.
func (p *Pod) Allocate(container, policyName string, shares ...string) {
	n := p.node
	n.t.Helper()
	n.Now = n.Now.Add(time.Millisecond)

	// Act as the plugin: record the pod as a holder of the devices, and write the links or the CDI spec that lead to their files.
	// n.Outcome is the result of the last sync. Ref serves only to turn the policy's name into the resource's.
	resource := device.FindResource(n.Outcome.Resources, Ref(policyName, "").Resource)
	delivery, _, err := ledger.Allocate(resource, shares, n.Now)
	testenv.Require(n.t, err)
	testenv.Require(n.t, n.Writer.Deliver(delivery))
	holder := delivery.Holder
	n.allocated = append(n.allocated, *holder)

	// Act as the kubelet: store the plugin's reply, in the pod and in the checkpoint.
	p.Holder, p.HostPaths = holder, map[string]string{}
	p.Allocation = checkpoint.Allocation{
		PodUID: p.Name, Container: container, Resource: resource.Name, Shares: shares,
		Annotations: map[string]string{n.Writer.Plugin.Annotation(resource.Name): holder.Receipt()},
	}
	if holder.CDI {
		p.CDINames = []string{handover.CDIName(holder)}
	} else {
		for _, file := range delivery.Files {
			p.HostPaths[file.ContainerPath] = n.Writer.HostPath(file.Device, file.File)
			p.ContainerPaths = append(p.ContainerPaths, file.ContainerPath)
		}
	}
	n.Kubelet.Allocations = append(n.Kubelet.Allocations, p.Allocation)
}

// Claim returns what the scheduler would allocate to a claim with one request. The claim's name is also its UID.
func Claim(name, request, policyName string, shares ...string) *ledger.Allocation {
	a := &ledger.Allocation{UID: name, Namespace: Namespace, Name: name}
	pool := deviceid.Pool("node", Ref(policyName, "").Resource)
	for _, share := range shares {
		nameInSlice := deviceid.DRAName(deviceid.Split(share))
		a.Devices = append(a.Devices, ledger.Allocated{Request: request, Pool: pool, Name: nameInSlice})
	}
	return a
}

// Prepare acts as the kubelet: it records that the pod uses a claim, and asks the plugin to prepare the claim.
func (p *Pod) Prepare(claim *ledger.Allocation) error {
	n := p.node
	a := *claim // Work on a copy, since several pods may be given the same claim.
	n.t.Helper()
	n.Now = n.Now.Add(time.Millisecond)
	a.Pods = append(slices.Clone(a.Pods), ledger.Pod{UID: p.Name, Namespace: Namespace, Name: p.Name})
	if users := n.Kubelet.Claims[a.UID].PodUIDs; !slices.Contains(users, p.Name) {
		n.Kubelet.Claims[a.UID] = checkpoint.Claim{Namespace: a.Namespace, Name: a.Name, PodUIDs: append(users, p.Name)}
	}
	// The plugin first releases the claims that stand in the way, such as one that has the same device and whose pods have ended.
	for _, uid := range n.Ledger.Outdated(&a) {
		n.Ledger = n.Ledger.Release(uid)
		n.Sync()
	}
	n.Outcome.Ledger = n.Ledger // Prepare works on the outcome's ledger, which lacks the claims prepared since the last sync.
	next, deliveries, err := n.Outcome.Prepare(&a, n.Boot, n.Now)
	if err != nil {
		return err
	}
	n.store(next)
	// The pod has no container yet. Its checkpoint.Allocation has no shares, and only names the container that [Pod.Start] starts.
	p.Container, p.Allocation = nil, checkpoint.Allocation{Container: "main"}
	for _, d := range deliveries {
		p.Holder = d.Holder
		p.CDINames = append(p.CDINames, handover.CDIName(d.Holder))
	}
	return n.Writer.Deliver(deliveries...)
}

// RunClaim syncs, adds a pod with a claim, starts it, and syncs again.
func (n *Node) RunClaim(name string, claim *ledger.Allocation) *Pod {
	n.t.Helper()
	n.Sync()
	p := n.AddPod(name)
	testenv.Require(n.t, p.Prepare(claim))
	p.MustStart()
	n.Sync()
	return p
}
