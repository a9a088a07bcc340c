package policy

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// SelectProposed is [Select] for the objects of one kind in a Preview.
//
// A proposal counts as created now, unless it would change one of the stored objects.
func SelectProposed(proposals []v1alpha1.Proposal, stored map[string]*unstructured.Unstructured, node labels.Labels, whyNoDRA func() string) *nodefitv1.Edit {
	byName := map[string]*unstructured.Unstructured{}
	for _, p := range proposals {
		if p.Spec != nil {
			var spec any
			_ = json.Unmarshal(p.Spec.Raw, &spec) // It was decoded from JSON.
			object := &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
			object.SetCreationTimestamp(metav1.Now())
			if original := stored[p.Name]; original != nil {
				object.SetCreationTimestamp(original.GetCreationTimestamp())
			}
			byName[p.Name] = object
		}
	}
	edit := &nodefitv1.Edit{Selected: Select(byName, node, whyNoDRA)}
	for _, p := range proposals {
		if !slices.ContainsFunc(edit.Selected, func(s *nodefitv1.Policy) bool { return s.GetName() == p.Name }) {
			edit.Dropped = append(edit.Dropped, p.Name)
		}
	}
	return edit
}
