// Package policy decides which of the cluster's DevicePolicies and HostSetups are for a node.
package policy

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	apipolicy "github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

const selectorField = "spec.nodeSelector"

// Select returns the policies that select a node, ordered by name. A policy whose selector cannot be
// read is included too, with its Problem set. node is the node's labels.
//
// Only the selector is decoded here. The plugin gets the spec as it is stored, so that all validation
// errors come from one decoder.
//
// whyNoDRA says why the node cannot serve DRA, or returns "". It is called only if a selected policy has api: DRA.
func Select(byName map[string]*unstructured.Unstructured, node labels.Labels, whyNoDRA func() string) []*nodefitv1.Policy {
	var selected []*nodefitv1.Policy
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if p := policyIfSelected(name, byName[name], node, whyNoDRA); p != nil {
			selected = append(selected, p)
		}
	}
	return selected
}

// policyIfSelected returns a policy as the plugin gets it, or nil if it does not select the node.
func policyIfSelected(name string, object *unstructured.Unstructured, node labels.Labels, whyNoDRA func() string) *nodefitv1.Policy {
	p := &nodefitv1.Policy{Name: name, Generation: object.GetGeneration()}
	if created := object.GetCreationTimestamp(); !created.IsZero() {
		p.Created = created.Unix()
	}
	p.Spec, _ = json.Marshal(object.Object["spec"]) // It came from JSON.
	selector, err := selectorOf(name, p.GetSpec())
	if err != nil {
		p.Problem = err.Error()
		return p
	}
	if !selector.Matches(node) {
		return nil
	}
	api, _, _ := unstructured.NestedString(object.Object, "spec", "api")
	if api == string(apipolicy.DRA) {
		if reason := whyNoDRA(); reason != "" {
			p.Problem = "spec.api: " + reason
		}
	}
	return p
}

// selectorOf decodes and validates the nodeSelector in the JSON spec of the policy called name. With no selector, every node matches.
func selectorOf(name string, spec []byte) (labels.Selector, error) {
	var outer struct {
		NodeSelector json.RawMessage `json:"nodeSelector"`
	}
	if err := json.Unmarshal(spec, &outer); err != nil {
		return nil, errors.New("spec: not an object")
	}
	if outer.NodeSelector == nil {
		return labels.Everything(), nil
	}

	// Refuse unknown fields: ignoring one would make the selector match more nodes.
	decoder := json.NewDecoder(bytes.NewReader(outer.NodeSelector))
	decoder.DisallowUnknownFields()
	var p v1alpha1.DevicePolicy
	if err := decoder.Decode(&p.Spec.NodeSelector); err != nil {
		return nil, fmt.Errorf("%s: %w", selectorField, err)
	}
	// Validate checks a whole spec, but only the selector has been decoded into p. So ignore its errors about other fields.
	for _, err := range apipolicy.Validate(name, &p.Spec) {
		if strings.HasPrefix(err.Field, selectorField) {
			return nil, err
		}
	}
	return p.NodeSelector()
}
