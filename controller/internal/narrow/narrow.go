// Package narrow adds scheduling constraints and tolerations to a pod's spec, and returns the JSON
// patch that makes the same change. It does no I/O.
//
// The patch only adds values and never replaces a parent object, so fields that this build does not know survive. It
// reorders nothing, which the API server requires for a gated pod. Repeating an edit adds nothing.
package narrow

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Where the spec is in the object that is patched.
const (
	InPod      = "/spec"
	InTemplate = "/spec/template/spec"
)

// Operation is one step of a JSON patch.
type Operation struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value"`
}

// Edit changes a spec in place, and records each change as a patch operation.
type Edit struct {
	spec  *corev1.PodSpec
	root  string // InPod or InTemplate. The paths in this package are relative to it.
	patch []Operation
}

// NewEdit starts an edit of a spec that came from the API server. root is the spec's path in its object: InPod or InTemplate.
func NewEdit(spec *corev1.PodSpec, root string) *Edit { return &Edit{spec: spec, root: root} }

// Patch returns the operations so far, or nil.
func (e *Edit) Patch() []Operation { return e.patch }

// Require restricts the pod to nodes whose label key has one of the values.
func (e *Edit) Require(key string, values ...string) {
	e.RequireExcept(func(*corev1.NodeSelectorTerm) bool { return false }, key, values...)
}

// RequireExcept is like [Edit.Require], but does not touch the terms of the node affinity for which exempt returns true.
func (e *Edit) RequireExcept(exempt func(*corev1.NodeSelectorTerm) bool, key string, values ...string) {
	const path = "/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution"
	wanted := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: slices.Clone(values)}
	newSelector := &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{wanted}}},
	}
	// A JSON patch cannot add below a missing parent, so add the outermost field that is missing.
	switch affinity := e.spec.Affinity; {
	case affinity == nil:
		set(e, "/affinity", &e.spec.Affinity, &corev1.Affinity{
			NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: newSelector},
		})
	case affinity.NodeAffinity == nil:
		set(e, "/affinity/nodeAffinity", &affinity.NodeAffinity,
			&corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: newSelector})
	case affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil:
		set(e, path, &affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution, newSelector)
	default:
		// Add the requirement to each term: terms are ORed, so a new term would allow more nodes. Skip an empty term: it matches no node,
		// and would begin to match some if it got the requirement.
		terms := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
		for i := range terms {
			term := &terms[i]
			empty := len(term.MatchExpressions) == 0 && len(term.MatchFields) == 0
			if !empty && !implies(term, wanted) && !exempt(term) {
				push(e, fmt.Sprintf("%s/nodeSelectorTerms/%d/matchExpressions", path, i), &term.MatchExpressions, wanted)
			}
		}
	}
}

// implies reports whether a term already has an In requirement that is at least as strict as wanted.
func implies(term *corev1.NodeSelectorTerm, wanted corev1.NodeSelectorRequirement) bool {
	for _, r := range term.MatchExpressions {
		if r.Key == wanted.Key && r.Operator == corev1.NodeSelectorOpIn && sets.New(wanted.Values...).HasAll(r.Values...) {
			return true
		}
	}
	return false
}

// Tolerate adds a toleration, unless the pod has one that covers the same taints.
func (e *Edit) Tolerate(wanted corev1.Toleration) {
	for _, t := range e.spec.Tolerations {
		if covers(t, wanted) {
			return
		}
	}
	push(e, "/tolerations", &e.spec.Tolerations, wanted)
}

// covers reports whether t tolerates every taint that wanted does. An empty effect matches all effects, and with Exists an empty key
// matches all keys.
func covers(t, wanted corev1.Toleration) bool {
	if t.Effect != "" && t.Effect != wanted.Effect {
		return false
	}
	if t.Operator == corev1.TolerationOpExists {
		return t.Key == "" || t.Key == wanted.Key
	}
	return t.Key == wanted.Key && operatorOf(t) == operatorOf(wanted) && t.Value == wanted.Value
}

func operatorOf(t corev1.Toleration) corev1.TolerationOperator {
	if t.Operator == "" {
		return corev1.TolerationOpEqual
	}
	return t.Operator
}

// Request makes the first container request one unit of an extended resource, unless some container
// already requests it. The API server allows that only while a pod is being created.
func (e *Edit) Request(name corev1.ResourceName) {
	if len(e.spec.Containers) == 0 || slices.Contains(LimitedResources(e.spec), name) {
		return
	}
	// The patch need not create resources itself: the API server always sends that field, even if empty.
	resources, one := &e.spec.Containers[0].Resources, *resource.NewQuantity(1, resource.DecimalSI)
	put := func(path string, list *corev1.ResourceList) {
		if len(*list) == 0 {
			set(e, path, list, corev1.ResourceList{name: one})
			return
		}
		(*list)[name] = one
		record(e, path+"/"+pointerEscaper.Replace(string(name)), one)
	}
	put("/containers/0/resources/limits", &resources.Limits)
	put("/containers/0/resources/requests", &resources.Requests)
}

// LimitedResources returns the sorted names of the resources for which some container has a non-zero limit. That
// covers every extended resource that the pod requests, since those require a limit.
func LimitedResources(spec *corev1.PodSpec) (names []corev1.ResourceName) {
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			for name, limit := range containers[i].Resources.Limits {
				if !limit.IsZero() {
					names = append(names, name)
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// pointerEscaper escapes a map's key for use in the path of a JSON patch.
var pointerEscaper = strings.NewReplacer("~", "~0", "/", "~1")

// set fills a field that is absent.
func set[T any](e *Edit, path string, field *T, value T) {
	*field = value
	record(e, path, value)
}

// push appends to a list, which may be absent.
func push[T any](e *Edit, path string, list *[]T, item T) {
	if len(*list) == 0 {
		set(e, path, list, []T{item})
		return
	}
	*list = append(*list, item)
	record(e, path+"/-", item)
}

// record appends an "add" operation to the patch. It encodes the value at once, since a later step may change the value in the spec.
func record[T any](e *Edit, path string, value T) {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("part of a pod cannot be encoded: %v", err))
	}
	e.patch = append(e.patch, Operation{"add", e.root + path, encoded})
}
