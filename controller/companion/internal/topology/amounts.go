package topology

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/companion/internal/podresources"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// This file counts the CPUs, memory, huge pages and devices of each zone, which is a NodeResourceTopology's word for a NUMA node. The
// totals come from the machine's layout, and what can be and has been assigned comes from the kubelet's pod-resources API.

const (
	cpu       = "cpu"
	memory    = "memory"
	hugePages = "hugepages-"
)

type zoneResource struct {
	zone     int64
	resource string
}

// amount counts one resource in one zone: the total, the part that the kubelet can assign, and the assignable part that no pod holds.
type amount struct{ capacity, allocatable, available int64 }

// amounts says how much of each resource each zone has.
type amounts map[zoneResource]*amount

// count works out each zone's amounts from the machine's NUMA nodes, and from what the kubelet can assign and has assigned.
func count(layout []*nodefitv1.NumaNode, pods *podresources.Snapshot) amounts {
	a := amounts{}
	held := heldBy(pods.Pods)
	a.addCPUs(layout, pods.Allocatable.CPUs, held.CPUs)
	a.addMemory(layout, pods.Allocatable.Memory)
	a.subtractHeldMemory(held.Memory)
	a.listInEveryZone(layout) // This comes before addDevices, since a zone lists only the devices that it has.
	a.addDevices(pods.Allocatable.Devices, held.Devices)
	return a
}

// heldBy returns everything that the pods hold, in no order. CPUs and devices may be repeated.
func heldBy(pods []podresources.Pod) (held podresources.Resources) {
	for _, pod := range pods {
		held.CPUs = append(held.CPUs, pod.CPUs...)
		held.Memory = append(held.Memory, pod.Memory...)
		// Skip a container's memory if the pod as a whole holds memory of that type: the pod's amount includes it.
		countedForPod := sets.New[string]()
		for _, block := range pod.Memory {
			countedForPod.Insert(block.Type)
		}
		for _, container := range pod.Containers {
			held.CPUs = append(held.CPUs, container.CPUs...)
			held.Devices = append(held.Devices, container.Devices...)
			for _, block := range container.Memory {
				if !countedForPod.Has(block.Type) {
					held.Memory = append(held.Memory, block)
				}
			}
		}
	}
	return held
}

func (a amounts) addCPUs(layout []*nodefitv1.NumaNode, allocatableIDs, heldIDs []int64) {
	allocatable := sets.New(allocatableIDs...)
	free := allocatable.Difference(sets.New(heldIDs...))
	for _, node := range layout {
		cpus := a.at(int64(node.GetId()), cpu)
		for _, id := range node.GetCpus() {
			cpus.add(allocatable.Has(int64(id)), free.Has(int64(id)))
		}
	}
}

// add counts one CPU or device.
func (a *amount) add(allocatable, free bool) {
	a.capacity++
	if allocatable {
		a.allocatable++
	}
	if free {
		a.available++
	}
}

// addMemory counts each zone's memory and huge pages. All that is allocatable counts as available, until subtractHeldMemory has run.
func (a amounts) addMemory(layout []*nodefitv1.NumaNode, allocatable []podresources.Memory) {
	for _, node := range layout {
		if node.GetMemoryBytes() > 0 {
			a.at(int64(node.GetId()), memory).capacity = signed(node.GetMemoryBytes())
		}
		for pageBytes, pages := range node.GetHugePages() {
			if pages > 0 {
				name := hugePages + resource.NewQuantity(signed(pageBytes), resource.BinarySI).String() // such as hugepages-2Mi
				a.at(int64(node.GetId()), name).capacity = signed(pageBytes * pages)
			}
		}
	}
	for _, block := range allocatable {
		if block.Bytes > 0 && len(block.NUMA) > 0 { // The kubelet lists allocatable memory in one block for each zone.
			inZone := a.at(block.NUMA[0], block.Type)
			inZone.allocatable += signed(block.Bytes)
			inZone.available = inZone.allocatable
			inZone.capacity = max(inZone.capacity, inZone.allocatable) // The layout may lack the total.
		}
	}
}

// subtractHeldMemory takes the blocks that pods hold out of what is available. The kubelet does not say how a block is split between
// zones, but it fills them in order. Blocks with the fewest zones are subtracted first, since they have the least choice.
func (a amounts) subtractHeldMemory(held []podresources.Memory) {
	slices.SortStableFunc(held, func(x, y podresources.Memory) int { return cmp.Compare(len(x.NUMA), len(y.NUMA)) })
	for _, block := range held {
		rest := signed(block.Bytes)
		for _, zone := range block.NUMA {
			if inZone := a[zoneResource{zone, block.Type}]; inZone != nil {
				taken := min(rest, inZone.available)
				inZone.available -= taken
				rest -= taken
			}
		}
	}
}

// listInEveryZone gives each zone an amount, if only zero, of every resource counted so far: CPUs, memory and huge pages.
//
// The scheduler rules out a zone that does not list a resource which the pod requests. But a Burstable pod can use the GPU of one zone and
// the huge pages of another. So the GPU's zone must list huge pages, even if it has none.
func (a amounts) listInEveryZone(layout []*nodefitv1.NumaNode) {
	resources := sets.New[string]()
	for key := range a {
		resources.Insert(key.resource)
	}
	for name := range resources {
		for _, node := range layout {
			a.at(int64(node.GetId()), name)
		}
	}
}

// addDevices counts a device in each of its zones. A device with no zone is not counted: the scheduler
// assumes that a resource which no zone lists is available in all of them.
func (a amounts) addDevices(allocatable, held []podresources.Device) {
	type key struct{ resource, id string }
	type state struct {
		zones             []int64
		allocatable, free bool
	}
	devices := make(map[key]state, len(allocatable))
	for _, d := range allocatable {
		devices[key{d.Resource, d.ID}] = state{zones: d.NUMA, allocatable: true, free: true}
	}
	for _, d := range held {
		device, isAllocatable := devices[key{d.Resource, d.ID}]
		device.free = false
		if !isAllocatable { // The kubelet lists only healthy devices as allocatable, but an unhealthy one may still be held.
			device.zones = d.NUMA
		}
		devices[key{d.Resource, d.ID}] = device
	}
	for k, device := range devices {
		for _, zone := range device.zones {
			a.at(zone, k.resource).add(device.allocatable, device.free)
		}
	}
}

// at returns the amount of a resource in a zone, and adds a zero amount if there is none yet.
func (a amounts) at(zone int64, resource string) *amount {
	key := zoneResource{zone, resource}
	if a[key] == nil {
		a[key] = new(amount)
	}
	return a[key]
}

// resourcesOf returns a zone's resources in order of name.
func (a amounts) resourcesOf(zone int32, exclude []string) (list []Resource) {
	for key, n := range a {
		if key.zone != int64(zone) || slices.Contains(exclude, key.resource) {
			continue
		}
		format := resource.DecimalSI
		if key.resource == memory || strings.HasPrefix(key.resource, hugePages) {
			format = resource.BinarySI
		}
		list = append(list, Resource{
			Name:        key.resource,
			Capacity:    *resource.NewQuantity(n.capacity, format),
			Allocatable: *resource.NewQuantity(n.allocatable, format),
			Available:   *resource.NewQuantity(n.available, format),
		})
	}
	slices.SortFunc(list, func(x, y Resource) int { return cmp.Compare(x.Name, y.Name) })
	return list
}

func signed(n uint64) int64 { return int64(min(n, math.MaxInt64)) } //nolint:gosec // min keeps it in range.
