package policy

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// SelectProposed divides the DevicePolicies, or the HostSetups, that `kubectl nodefit plan` proposes in a Preview. The result lists those
// that would select the node as selected, and the others as dropped. A proposal without a spec stands for a deletion, so it is dropped.
// whyNoDRA says why the node cannot serve DRA, or returns "".
func SelectProposed(proposals []v1alpha1.Proposal, node labels.Labels, whyNoDRA func() string) *nodefitv1.Edit {
	byName := map[string]*unstructured.Unstructured{}
	for _, p := range proposals {
		if p.Spec != nil {
			var spec any
			_ = json.Unmarshal(p.Spec.Raw, &spec) // It was decoded from JSON.
			byName[p.Name] = &unstructured.Unstructured{Object: map[string]any{"spec": spec}}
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
