package autoscale

import (
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// This file spells a Template, which is what nodefit adds to a new node, as Cluster Autoscaler and Karpenter each expect it.

const tagPrefix = "k8s.io/cluster-autoscaler/node-template/"

// Tags returns the node group's tags from which Cluster Autoscaler simulates a node. They are never applied to a real node,
// so it is safe to include the label that says that a NodeAgent's pod is ready.
func (t *Template) Tags() map[string]string {
	tags := map[string]string{}
	for name, amount := range t.Resources {
		tags[tagPrefix+"resources/"+string(name)] = amount.String()
	}
	for key, value := range t.Labels {
		tags[tagPrefix+"label/"+key] = value
	}
	for _, taint := range t.Taints {
		tags[tagPrefix+"taint/"+taint.Key] = taint.Value + ":" + string(taint.Effect)
	}
	return tags
}

// azureSpelling escapes the name of a tag, which on Azure may not have a slash: a/b_c becomes a_b~2c.
var azureSpelling = strings.NewReplacer("/", "_", "_", "~2")

// AzureTags is [Template.Tags] for a scale set on Azure. It leaves out each resource with an underscore in its name, and
// returns a note on each: in a resource's tag, Cluster Autoscaler reads both _ and ~2 as a slash.
func (t *Template) AzureTags() (tags map[string]string, notes []string) {
	tags = map[string]string{}
	for key, value := range t.Tags() {
		if name, isResource := strings.CutPrefix(key, tagPrefix+"resources/"); isResource && strings.Contains(name, "_") {
			notes = append(notes, fmt.Sprintf("%s is left out, since no tag on Azure can name a resource that has an underscore.", name))
		} else {
			tags[azureSpelling.Replace(key)] = value
		}
	}
	slices.Sort(notes)
	return tags, notes
}

// NodeOverlay holds the fields of Karpenter's NodeOverlay that declare resources.
type NodeOverlay struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              NodeOverlaySpec `json:"spec"`
}

// NodeOverlaySpec adds capacity to the instance types that meet requirements.
type NodeOverlaySpec struct {
	Requirements []corev1.NodeSelectorRequirement `json:"requirements"`
	Capacity     corev1.ResourceList              `json:"capacity"`
}

// Overlay returns the NodeOverlay for the pool with the given labels, or nil if there is no resource to declare.
func (t *Template) Overlay(pool labels.Set) *NodeOverlay {
	if len(t.Resources) == 0 {
		return nil
	}
	o := &NodeOverlay{
		TypeMeta:   metav1.TypeMeta{APIVersion: "karpenter.sh/v1alpha1", Kind: "NodeOverlay"},
		ObjectMeta: metav1.ObjectMeta{Name: "nodefit"},
		Spec:       NodeOverlaySpec{Capacity: t.Resources},
	}
	if len(pool) == 0 { // With no labels, the overlay is for every Linux node.
		pool = labels.Set{corev1.LabelOSStable: "linux"}
	} else {
		o.Name += fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(pool.String()))) // Each pool's overlay needs its own name.
	}
	for _, key := range slices.Sorted(maps.Keys(pool)) {
		requirement := corev1.NodeSelectorRequirement{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{pool[key]}}
		o.Spec.Requirements = append(o.Spec.Requirements, requirement)
	}
	return o
}
