package node

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// mergePatch is a JSON merge patch of a Node. Its resourceVersion makes the API
// server refuse it unless the Node is still the one that the plan was made for.
//
// In an Edits map, a nil value removes its key. Nil Taints leave the spec out of the patch, and an empty list removes every taint.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string        `json:"resourceVersion"`
		Labels          Edits[string] `json:"labels,omitempty"`
		Annotations     Edits[string] `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Taints []corev1.Taint `json:"taints"`
	} `json:"spec,omitzero"`
	Status struct {
		Capacity    Edits[resource.Quantity] `json:"capacity"`
		Allocatable Edits[resource.Quantity] `json:"allocatable"`
	} `json:"status,omitzero"`
}

// JSON returns p as a merge patch of the given version of a Node's status.
func (p *StatusPatch) JSON(resourceVersion string) []byte {
	var m mergePatch
	m.Metadata.ResourceVersion, m.Metadata.Annotations = resourceVersion, p.Annotations
	m.Status.Capacity, m.Status.Allocatable = p.Resources, p.Resources
	return mustMarshal(m)
}

// JSON returns p as a merge patch of the given version of a Node.
func (p *MetadataPatch) JSON(resourceVersion string) []byte {
	var m mergePatch
	m.Metadata.ResourceVersion, m.Metadata.Annotations = resourceVersion, p.Annotations
	m.Metadata.Labels, m.Spec.Taints = p.Labels, p.Taints
	return mustMarshal(m)
}

// mustMarshal is for this package's own types, which always encode.
func mustMarshal(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}
