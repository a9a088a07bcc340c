package policy

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/internal/setupfiles"
)

// SelectSetups returns the HostSetups that a node should have, ordered by name. The controller rolls a HostSetup out to a few nodes at a
// time, so each result says whether it is this node's turn to apply it. previous is the result of the previous call, or nil if that is
// unknown.
//
// A node undoes any HostSetup that is missing from the result, and an invalid edit must not cause that. So an invalid HostSetup that the
// node may already have stays in the result, with its Problem set, even if it no longer selects the node.
func SelectSetups(
	byName map[string]*unstructured.Unstructured, nodeName string, nodeLabels labels.Labels, previous *setupfiles.Desired,
) (desired setupfiles.Desired) {
	noDRAProblem := func() string { return "" } // policyIfSelected asks whether the node can serve DRA, which no HostSetup needs.
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		object := byName[name]
		version := setupfiles.Version{Name: name, UID: string(object.GetUID()), Generation: object.GetGeneration()}
		// A HostSetup has the same nodeSelector as a DevicePolicy, so the same function serves both. It returns nil if the node is not
		// selected, and sets Problem if the selector is invalid.
		if selected := policyIfSelected(name, object, nodeLabels, noDRAProblem); selected != nil {
			desired.Setups = append(desired.Setups, setupfiles.Offer{
				Version: version, Spec: selected.GetSpec(), Problem: selected.GetProblem(), Turn: hasTurn(object, nodeName),
			})
		} else if nodeMayHave(previous, name) {
			if err := validate(object); err != nil {
				desired.Setups = append(desired.Setups, setupfiles.Offer{Version: version, Problem: err.Error()})
			}
		}
	}
	return desired
}

// nodeMayHave reports whether the node may already have a HostSetup: the previous result lists it, or the previous result is unknown.
func nodeMayHave(previous *setupfiles.Desired, name string) bool {
	return previous == nil || slices.ContainsFunc(previous.Setups, func(o setupfiles.Offer) bool { return o.Name == name })
}

// hasTurn reports whether a HostSetup's status lets the node apply the current generation. It is false if the status cannot be read.
func hasTurn(object *unstructured.Unstructured, nodeName string) bool {
	observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	updating, _, _ := unstructured.NestedStringSlice(object.Object, "status", "updating")
	return observed == object.GetGeneration() && slices.Contains(updating, nodeName)
}

// validate returns the first validation error of a HostSetup.
func validate(object *unstructured.Unstructured) error {
	var spec setup.Spec
	stored, _ := json.Marshal(object.Object["spec"]) // It came from JSON.
	if err := json.Unmarshal(stored, &spec); err != nil {
		return fmt.Errorf("spec: %w", err)
	}
	if faults := setup.Validate(object.GetName(), &spec); len(faults) > 0 {
		return faults[0]
	}
	return nil
}
