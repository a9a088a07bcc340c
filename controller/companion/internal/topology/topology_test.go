package topology_test

import (
	"fmt"
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"

	pr "github.com/nodefit/nodefit/controller/companion/internal/podresources"
	"github.com/nodefit/nodefit/controller/companion/internal/topology"
	"github.com/nodefit/nodefit/internal/kubeletconfig"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const gi = 1 << 30

func device(id string, zones ...int64) pr.Device {
	return pr.Device{Resource: "example.com/gpu", ID: id, NUMA: zones}
}

func block(kind string, gibibytes uint64, zones ...int64) pr.Memory {
	return pr.Memory{Type: kind, Bytes: gibibytes * gi, NUMA: zones}
}

func holding(containers ...pr.Resources) (pod pr.Pod) {
	for _, resources := range containers {
		pod.Containers = append(pod.Containers, pr.Container{Resources: resources})
	}
	return pod
}

// machine has the NUMA nodes 0 and 8, and 9 without memory. They are the zones 0, 1 and 2.
func machine(pods ...pr.Pod) topology.Inputs {
	return topology.Inputs{
		Layout: []*nodefitv1.NumaNode{
			{Id: 0, Cpus: []int32{0, 1, 2}, MemoryBytes: 8 * gi, HugePages: map[uint64]uint64{gi: 2, 2 << 20: 0}, Distances: map[int32]int32{0: 10, 8: 21, 9: 30}},
			{Id: 8, Cpus: []int32{3, 4}, MemoryBytes: 8 * gi},
			{Id: 9, Cpus: []int32{5}},
		},
		Pods: &pr.Snapshot{Pods: pods, Allocatable: pr.Resources{
			CPUs:    []int64{1, 2, 3, 4, 5},
			Memory:  []pr.Memory{block("hugepages-1Gi", 2, 0), block("hugepages-1Gi", 0, 8), block("memory", 5, 0), block("memory", 8, 8)},
			Devices: []pr.Device{device("a", 0), device("both", 0, 8), device("nowhere")},
		}},
	}
}

// amounts gives capacity, allocatable and available by zone and resource.
func amounts(in topology.Inputs) map[string]string {
	all := map[string]string{}
	for _, zone := range topology.Build(in).Zones {
		for _, r := range zone.Resources {
			all[zone.Name+" "+r.Name] = fmt.Sprint(&r.Capacity, &r.Allocatable, &r.Available)
		}
	}
	return all
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestSparseNUMANodesAreNumberedWithoutGaps(t *testing.T) {
	var got []string
	for _, zone := range topology.Build(machine()).Zones {
		got = append(got, fmt.Sprint(zone.Name, zone.Attributes, zone.Costs))
	}
	equal(t, []string{
		"node-0[] [{node-0 10} {node-1 21} {node-2 30}]", "node-1[{kernelNUMANodeID 8}] []", "node-2[{kernelNUMANodeID 9}] []",
	}, got)
}

func TestEveryZoneListsCPUsMemoryAndHugePages(t *testing.T) {
	in := machine()
	in.Layout = append(in.Layout, &nodefitv1.NumaNode{Id: 255, MemoryBytes: gi})
	in.Pods.Allocatable.Devices = append(in.Pods.Allocatable.Devices, device("far", 255))
	equal(t, map[string]string{
		"node-0 cpu": "3 2 2", "node-0 memory": "8Gi 5Gi 5Gi", "node-0 hugepages-1Gi": "2Gi 2Gi 2Gi", "node-0 example.com/gpu": "2 2 2",
		"node-1 cpu": "2 2 2", "node-1 memory": "8Gi 8Gi 8Gi", "node-1 hugepages-1Gi": "0 0 0", "node-1 example.com/gpu": "1 1 1",
		"node-2 cpu": "1 1 1", "node-2 memory": "0 0 0", "node-2 hugepages-1Gi": "0 0 0",
		"node-3 cpu": "0 0 0", "node-3 memory": "1Gi 0 0", "node-3 hugepages-1Gi": "0 0 0", "node-3 example.com/gpu": "1 1 1",
	}, amounts(in))
}

func TestZonesPastTheSchedulersLimitAreLeftOut(t *testing.T) {
	in := topology.Inputs{Pods: &pr.Snapshot{}}
	for id := range int32(70) {
		in.Layout = append(in.Layout, &nodefitv1.NumaNode{Id: id, Distances: map[int32]int32{63: 20, 64: 30}})
	}
	zones := topology.Build(in).Zones
	equal(t, "64 node-63 [{node-63 20}]", fmt.Sprintf("%d %s %v", len(zones), zones[len(zones)-1].Name, zones[0].Costs))
}

func TestWhatPodsHoldIsNotAvailable(t *testing.T) {
	wholePod := holding(pr.Resources{CPUs: []int64{3}, Memory: []pr.Memory{block("memory", 1, 8)}})
	wholePod.Resources = pr.Resources{CPUs: []int64{3, 4}, Memory: []pr.Memory{block("memory", 2, 8)}}
	for name, c := range map[string]struct {
		pod     pr.Pod
		changes map[string]string
	}{
		"CPUs, once each":       {holding(pr.Resources{CPUs: []int64{0, 1, 3}}, pr.Resources{CPUs: []int64{1}}), map[string]string{"node-0 cpu": "3 2 1", "node-1 cpu": "2 2 1"}},
		"a device on two zones": {holding(pr.Resources{Devices: []pr.Device{device("both", 0, 8)}}), map[string]string{"node-0 example.com/gpu": "2 2 1", "node-1 example.com/gpu": "1 1 0"}},
		"an unhealthy device":   {holding(pr.Resources{Devices: []pr.Device{device("broken", 8)}}), map[string]string{"node-1 example.com/gpu": "2 1 1"}},
		"too many huge pages":   {holding(pr.Resources{Memory: []pr.Memory{block("hugepages-1Gi", 3, 0, 8)}}), map[string]string{"node-0 hugepages-1Gi": "2Gi 2Gi 0"}},
		"a pod as a whole":      {wholePod, map[string]string{"node-1 cpu": "2 2 0", "node-1 memory": "8Gi 8Gi 6Gi"}},
		"memory across zones": {
			holding(pr.Resources{Memory: []pr.Memory{block("memory", 6, 0, 8)}}, pr.Resources{Memory: []pr.Memory{block("memory", 2, 0)}}),
			map[string]string{"node-0 memory": "8Gi 5Gi 0", "node-1 memory": "8Gi 8Gi 5Gi"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			want := amounts(machine())
			maps.Copy(want, c.changes)
			equal(t, want, amounts(machine(c.pod)))
		})
	}
}

func TestHeldResourcesCanBeExcluded(t *testing.T) {
	in := machine(holding(pr.Resources{CPUs: []int64{1}, Devices: []pr.Device{device("a", 0)}}))
	in.Exclude = []string{"cpu", "example.com/gpu", "hugepages-1Gi"}
	equal(t, map[string]string{"node-0 memory": "8Gi 5Gi 5Gi", "node-1 memory": "8Gi 8Gi 8Gi", "node-2 memory": "0 0 0"}, amounts(in))
}

func TestOutputIsOrdered(t *testing.T) {
	for range 20 {
		equal(t, topology.Build(machine()), topology.Build(machine()))
	}
}

func TestPolicyIsNamedOnlyIfKnown(t *testing.T) {
	for settings, want := range map[kubeletconfig.Settings]string{
		{}:                             "[] []",
		{Policy: "none", Scope: "pod"}: "[None] [{topologyManagerPolicy none} {topologyManagerScope pod}]",
		{Policy: "single-numa-node", Scope: "pod"}: "[SingleNUMANodePodLevel] [{topologyManagerPolicy single-numa-node} {topologyManagerScope pod}]",
		{Policy: "restricted", Scope: "container"}: "[RestrictedContainerLevel] [{topologyManagerPolicy restricted} {topologyManagerScope container}]",
	} {
		in := machine()
		in.Settings = settings
		object := topology.Build(in)
		equal(t, want, fmt.Sprint(object.TopologyPolicies, object.Attributes[2:]))
	}
}
