// Package podresources follows which container holds which of a node's devices,
// CPUs and memory, through the kubelet's pod-resources API.
package podresources

import (
	"cmp"
	"slices"

	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"
)

// State says whether a Snapshot is up to date.
type State int

const (
	// Unknown means that the kubelet has never answered. The Snapshot is empty.
	Unknown State = iota
	// Stale means that the kubelet has stopped answering. The Snapshot is its last answer.
	Stale
	// Current means that the Snapshot is what the kubelet says now.
	Current
)

// Snapshot is the kubelet's answer, sorted and deduplicated so that equal allocations
// give equal Snapshots. It must not be changed.
type Snapshot struct {
	State State
	// Pods are all that the kubelet lists, whether or not they hold anything,
	// ordered by namespace and name.
	Pods []Pod
	// Allocatable is what can be handed out, held or not.
	Allocatable Resources
}

// Pod is a pod that the kubelet lists. It may not exist in the API server.
type Pod struct {
	Namespace, Name string
	// Resources are allocated to the pod as a whole, and include the CPUs and
	// memory of its containers. Most pods have none.
	Resources
	// Containers are ordered by name. The kubelet leaves out ordinary init containers.
	Containers []Container
}

// Container is a container and what it holds.
type Container struct {
	Name string
	Resources
}

// Resources are things that the kubelet assigns.
type Resources struct {
	// Devices are ordered by resource and ID.
	Devices []Device
	// CPUs are the IDs of exclusive CPUs, in order.
	CPUs []int64
	// Memory is ordered by type and NUMA nodes.
	Memory []Memory
}

// Device is a device of any device plugin.
type Device struct {
	Resource string
	// ID is the ID in the kubelet's list. For a nodefit device it names one share.
	ID   string
	NUMA []int64
}

// Memory is a block of memory or of huge pages.
type Memory struct {
	Type  string
	Bytes uint64
	NUMA  []int64
}

// podsOf converts the kubelet's reply to Pods, in a Snapshot's order.
func podsOf(reply *podresourcesv1.ListPodResourcesResponse) []Pod {
	var pods []Pod
	for _, p := range reply.GetPodResources() {
		pod := Pod{
			Namespace: p.GetNamespace(), Name: p.GetName(),
			Resources: Resources{CPUs: sortedSet(p.GetCpuIds()), Memory: memoryOf(p.GetMemory())},
		}
		for _, c := range p.GetContainers() {
			pod.Containers = append(pod.Containers, Container{Name: c.GetName(), Resources: resourcesOf(c)})
		}
		slices.SortFunc(pod.Containers, func(a, b Container) int { return cmp.Compare(a.Name, b.Name) })
		pods = append(pods, pod)
	}
	slices.SortStableFunc(pods, comparePods)
	return pods
}

// assignment is what a container's entry and the allocatable reply have in common.
type assignment interface {
	GetDevices() []*podresourcesv1.ContainerDevices
	GetCpuIds() []int64
	GetMemory() []*podresourcesv1.ContainerMemory
}

func resourcesOf(a assignment) Resources {
	return Resources{Devices: devicesOf(a.GetDevices()), CPUs: sortedSet(a.GetCpuIds()), Memory: memoryOf(a.GetMemory())}
}

// devicesOf returns each device once. The kubelet repeats a device for each of its NUMA nodes, so those entries are merged.
func devicesOf(entries []*podresourcesv1.ContainerDevices) []Device {
	devices := slices.Grow([]Device(nil), len(entries))
	for _, entry := range entries {
		numa := numaOf(entry.GetTopology())
		for _, id := range entry.GetDeviceIds() {
			devices = append(devices, Device{Resource: entry.GetResourceName(), ID: id, NUMA: numa})
		}
	}
	slices.SortFunc(devices, compareDevices)
	merged := devices[:0]
	for _, device := range devices {
		if last := len(merged) - 1; last >= 0 && compareDevices(merged[last], device) == 0 {
			merged[last].NUMA = sortedSet(slices.Concat(merged[last].NUMA, device.NUMA))
		} else {
			merged = append(merged, device)
		}
	}
	return merged
}

func memoryOf(entries []*podresourcesv1.ContainerMemory) []Memory {
	var blocks []Memory
	for _, entry := range entries {
		blocks = append(blocks, Memory{Type: entry.GetMemoryType(), Bytes: entry.GetSize(), NUMA: numaOf(entry.GetTopology())})
	}
	slices.SortFunc(blocks, func(a, b Memory) int {
		return cmp.Or(cmp.Compare(a.Type, b.Type), slices.Compare(a.NUMA, b.NUMA), cmp.Compare(a.Bytes, b.Bytes))
	})
	return blocks
}

func numaOf(topology *podresourcesv1.TopologyInfo) []int64 {
	var ids []int64
	for _, node := range topology.GetNodes() {
		ids = append(ids, node.GetID())
	}
	return sortedSet(ids)
}

func sortedSet[T cmp.Ordered](values []T) []T {
	if len(values) == 0 {
		return nil // Most are empty, and an iterator allocates even then.
	}
	return slices.Compact(slices.Sorted(slices.Values(values)))
}

// pod returns the snapshot's pod with the same namespace and name as like.
func (s *Snapshot) pod(like Pod) (Pod, bool) {
	i, found := slices.BinarySearchFunc(s.Pods, like, comparePods)
	if !found {
		return Pod{}, false
	}
	return s.Pods[i], true
}

func compareDevices(a, b Device) int {
	return cmp.Or(cmp.Compare(a.Resource, b.Resource), cmp.Compare(a.ID, b.ID))
}

func (r Resources) nonEmpty() bool { return len(r.Devices)+len(r.CPUs)+len(r.Memory) > 0 }

// hasAllocations reports whether the pod's own Resources, or those of any container, have a device, an exclusive CPU or memory.
func (p Pod) hasAllocations() bool {
	return p.nonEmpty() || slices.ContainsFunc(p.Containers, Container.nonEmpty)
}

func comparePods(a, b Pod) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}
