package policy

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	apipolicy "github.com/nodefit/nodefit/api/policy"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// Restrictions returns the spec.namespaces of each DevicePolicy that sets it, ordered by the policy's name. Only pods in those namespaces
// may use the policy's resource. That holds on every node, whichever nodes the policy selects, and even if the rest of the policy is
// invalid.
func Restrictions(byName map[string]*unstructured.Unstructured) (all []*nodefitv1.Restriction) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		var spec apipolicy.Spec
		spec.Namespaces, _, _ = unstructured.NestedStringSlice(byName[name].Object, "spec", "namespaces")
		spec.ResourceName, _, _ = unstructured.NestedString(byName[name].Object, "spec", "resourceName")
		if len(spec.Namespaces) > 0 {
			all = append(all, &nodefitv1.Restriction{Resource: spec.Resource(name), Policy: name, Namespaces: spec.Namespaces})
		}
	}
	return all
}
