package topology

import "k8s.io/apimachinery/pkg/api/resource"

// Topology declares the fields of a NodeResourceTopology that the companion writes. The API's own Go types would link a second
// protobuf library into every node's companion.
type Topology struct {
	TopologyPolicies []string    `json:"topologyPolicies,omitempty"`
	Zones            []Zone      `json:"zones"`
	Attributes       []Attribute `json:"attributes,omitempty"`
}

// Zone is one NUMA node.
type Zone struct {
	Name       string      `json:"name"`
	Type       string      `json:"type"`
	Costs      []Cost      `json:"costs,omitempty"`
	Attributes []Attribute `json:"attributes,omitempty"`
	Resources  []Resource  `json:"resources,omitempty"`
}

// Cost is the distance to the zone that it names.
type Cost struct {
	Name  string `json:"name"`
	Value int64  `json:"value"`
}

// Attribute is a fact about a zone, or about the whole node.
type Attribute struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Resource says how much of a resource a zone has.
type Resource struct {
	Name        string            `json:"name"`
	Capacity    resource.Quantity `json:"capacity"`
	Allocatable resource.Quantity `json:"allocatable"`
	Available   resource.Quantity `json:"available"`
}
