// Package report builds a node's reports, and keeps them stored in the API server.
package report

import (
	"maps"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/policy"
)

const (
	managedByLabel = "app.kubernetes.io/managed-by"
	managedBy      = "nodefit"
	// nodeNameAnnotation records the node's name, which may be too long for a label's 63 characters.
	nodeNameAnnotation = policy.Domain + "/node-name"
)

// Kind is a kind of report.
type Kind struct {
	Name     string
	Resource schema.GroupVersionResource
}

// Report is what should be stored about a node. It must not be changed.
type Report struct {
	// NodeUID is the UID of the Node that owns it.
	NodeUID types.UID
	// Labels are added to those that all reports have.
	Labels map[string]string
	// Content holds the top-level fields, such as spec, in the form that they have
	// in an unstructured object.
	Content map[string]any
}

// applyTo returns the object to write, given the stored one, which may be nil. It keeps labels and annotations that
// others have added. It drops other owners, which would keep the report alive after its Node is deleted.
func (r *Report) applyTo(stored *unstructured.Unstructured, kind Kind, node string) *unstructured.Unstructured {
	object := &unstructured.Unstructured{Object: maps.Clone(r.Content)}
	if stored != nil {
		if metadata, found, _ := unstructured.NestedFieldCopy(stored.Object, "metadata"); found {
			object.Object["metadata"] = metadata
		}
	}
	object.SetGroupVersionKind(kind.Resource.GroupVersion().WithKind(kind.Name))
	object.SetName(node)
	kept := object.GetLabels()
	delete(kept, nfdNodeLabel) // Node Feature Discovery finds a report by this label, so it stays only if r.Labels sets it.
	object.SetLabels(labels.Merge(labels.Merge(kept, r.Labels), labels.Set{managedByLabel: managedBy}))
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), labels.Set{nodeNameAnnotation: node}))
	object.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node, UID: r.NodeUID}})
	object.SetManagedFields(nil)
	return object
}
