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

// SelectSetups is [Select] for HostSetups. It also says, for each HostSetup, whether it is the node's turn to apply it.
//
// An invalid edit must not take a HostSetup from a node, since the node would undo its work. So an invalid HostSetup is returned even if
// it no longer selects the node, provided that the last result listed it or last is nil.
func SelectSetups(byName map[string]*unstructured.Unstructured, nodeName string, node labels.Labels, last *setupfiles.Desired) (desired setupfiles.Desired) {
	noDRAProblem := func() string { return "" } // A HostSetup has no spec.api.
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		object := byName[name]
		next := setupfiles.Offer{Version: setupfiles.Version{Name: name, UID: string(object.GetUID()), Generation: object.GetGeneration()}}
		if selected := offer(name, object, node, noDRAProblem); selected != nil {
			next.Spec = selected.GetSpec()
			next.Problem = selected.GetProblem()
			next.Turn = hasTurn(object, nodeName)
			desired.Setups = append(desired.Setups, next)
			continue
		}
		if !mayHave(last, name) {
			continue
		}
		if err := validate(object); err != nil {
			next.Problem = err.Error()
			desired.Setups = append(desired.Setups, next)
		}
	}
	return desired
}

// mayHave reports whether the node may have a HostSetup: the last result lists it, or the last result is unknown.
func mayHave(last *setupfiles.Desired, name string) bool {
	return last == nil || slices.ContainsFunc(last.Setups, func(o setupfiles.Offer) bool { return o.Name == name })
}

// hasTurn reports whether the status lets the node apply the current generation. It is false if the status cannot be read.
func hasTurn(object *unstructured.Unstructured, nodeName string) bool {
	observed, _, _ := unstructured.NestedInt64(object.Object, "status", "observedGeneration")
	updating, _, _ := unstructured.NestedStringSlice(object.Object, "status", "updating")
	return observed == object.GetGeneration() && slices.Contains(updating, nodeName)
}

// validate returns the first fault of a HostSetup.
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
