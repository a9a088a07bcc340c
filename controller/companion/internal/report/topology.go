package report

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/nodefit/nodefit/controller/companion/internal/topology"
)

// NodeResourceTopology is the report that the topology-aware scheduler reads.
var NodeResourceTopology = Kind{
	Name:     "NodeResourceTopology",
	Resource: schema.GroupVersionResource{Group: "topology.node.k8s.io", Version: "v1alpha2", Resource: "noderesourcetopologies"},
}

// Topology returns the NodeResourceTopology of a node.
func Topology(node metav1.Object, built *topology.Topology) (*Report, error) {
	content, err := runtime.DefaultUnstructuredConverter.ToUnstructured(built)
	if err != nil {
		return nil, err
	}
	return &Report{NodeUID: node.GetUID(), Content: content}, nil
}
