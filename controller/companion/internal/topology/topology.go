package topology

import (
	"strconv"

	"github.com/k8stopologyawareschedwg/podfingerprint"

	"github.com/nodefit/nodefit/controller/companion/internal/podresources"
	"github.com/nodefit/nodefit/internal/kubeletconfig"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// A NodeResourceTopology tells the NUMA-aware scheduler what is free in each zone, which is that API's word for a NUMA node.

const (
	// maxZones is what the scheduler's and the kubelet's bit masks can name. The scheduler panics at a zone numbered 64.
	maxZones = 64
	// kernelIDAttribute is on a zone whose number differs from the ID of its NUMA node.
	kernelIDAttribute = "kernelNUMANodeID"
)

// Inputs are all that a topology depends on.
type Inputs struct {
	// Layout lists the machine's NUMA nodes, ordered by ID.
	Layout   []*nodefitv1.NumaNode
	Pods     *podresources.Snapshot
	Settings kubeletconfig.Settings
	// Exclude names the resources to leave out.
	Exclude []string
}

// Build returns a node's topology. Equal inputs give equal results.
func Build(in Inputs) *Topology {
	object := &Topology{Zones: []Zone{}, Attributes: fingerprint(in.Pods.Pods)}
	if in.Settings.Policy != "" { // The policy is empty if the kubelet's settings could not be read.
		object.TopologyPolicies = []string{legacyPolicy(in.Settings)}
		object.Attributes = append(object.Attributes,
			Attribute{Name: "topologyManagerPolicy", Value: in.Settings.Policy},
			Attribute{Name: "topologyManagerScope", Value: in.Settings.Scope})
	}
	amounts := count(in.Layout, in.Pods) // how much of each resource each NUMA node has, and how much of that is free
	layout := in.Layout[:min(len(in.Layout), maxZones)]
	for i, node := range layout {
		zone := Zone{Name: zoneName(i), Type: "Node", Resources: amounts.resourcesOf(node.GetId(), in.Exclude)}
		if int(node.GetId()) != i {
			zone.Attributes = []Attribute{{Name: kernelIDAttribute, Value: strconv.Itoa(int(node.GetId()))}}
		}
		for j, other := range layout {
			if distance, known := node.GetDistances()[other.GetId()]; known {
				zone.Costs = append(zone.Costs, Cost{Name: zoneName(j), Value: int64(distance)})
			}
		}
		object.Zones = append(object.Zones, zone)
	}
	return object
}

// zoneName numbers a zone by its position, and not by the kernel's ID, which can have gaps. The scheduler uses the number as an index into
// a list with one entry for each zone, and panics if it is out of range. The zones keep the kernel's order, which decides where a pod goes.
func zoneName(position int) string { return "node-" + strconv.Itoa(position) }

// fingerprint hashes the names of all pods, so that the scheduler can tell whether the amounts include the pods that it has placed. The
// scheduler also accepts a fingerprint of only the pods with exclusive resources, but it identifies those by their specs, which the
// companion cannot read.
func fingerprint(pods []podresources.Pod) []Attribute {
	sum := podfingerprint.NewFingerprint(len(pods))
	for _, pod := range pods {
		_ = sum.Add(pod.Namespace, pod.Name) // It cannot fail.
	}
	return []Attribute{
		{Name: podfingerprint.Attribute, Value: sum.Sign()},
		{Name: podfingerprint.AttributeMethod, Value: podfingerprint.MethodAll},
	}
}

// legacyPolicy returns the value of topologyPolicies, for schedulers that do not yet read the attributes.
func legacyPolicy(s kubeletconfig.Settings) string {
	level := "ContainerLevel"
	if s.Scope == "pod" {
		level = "PodLevel"
	}
	switch s.Policy {
	case "single-numa-node":
		return "SingleNUMANode" + level
	case "restricted":
		return "Restricted" + level
	case "best-effort":
		return "BestEffort" + level
	}
	return "None"
}
