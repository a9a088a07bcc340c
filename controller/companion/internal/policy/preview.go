package policy

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// SelectProposed is [Select] for the DevicePolicies, or the HostSetups, that `kubectl nodefit plan` proposes in a Preview. The result has
// the proposals that would select the node. It names the others as dropped, among them any without a spec, which stands for a deletion.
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
