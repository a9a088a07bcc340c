package rule

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// NodeFeature decodes the same JSON as [nfd.NodeFeature], but into the compact, immutable maps of package packed, because the controller
// keeps the features of every node in memory. Its spec must not be changed.
type NodeFeature struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec struct {
		Features struct {
			Flags      map[string]set[packed.Keys] `json:"flags"`
			Attributes map[string]set[packed.Map]  `json:"attributes"`
			Instances  map[string]set[[]instance]  `json:"instances"`
		} `json:"features"`
		Labels packed.Map `json:"labels"`
	} `json:"spec"`
}

// set holds the elements of one feature: its flags, its attributes or its instances.
type set[E any] struct {
	Elements E `json:"elements"`
}

// instance is one item of a feature that is a list, such as one device of pci.device.
type instance struct {
	Attributes packed.Item `json:"attributes"`
}

// DeepCopyObject copies the metadata, and shares the spec, which is immutable. n.DeepCopy is the method of the embedded ObjectMeta.
func (n *NodeFeature) DeepCopyObject() runtime.Object {
	return &NodeFeature{n.TypeMeta, *n.DeepCopy(), n.Spec}
}

// Pack converts an object of NFD's own type. The result is the same as if the object's JSON had been decoded into a NodeFeature.
func Pack(object *nfd.NodeFeature) *NodeFeature {
	n := &NodeFeature{TypeMeta: object.TypeMeta, ObjectMeta: object.ObjectMeta}
	n.Spec.Labels = packed.Pack(object.Spec.Labels)
	from, to := &object.Spec.Features, &n.Spec.Features
	to.Flags, to.Attributes, to.Instances = map[string]set[packed.Keys]{}, map[string]set[packed.Map]{}, map[string]set[[]instance]{}
	for name, flags := range from.Flags {
		to.Flags[name] = set[packed.Keys]{packed.Keys{Map: packed.PackKeys(flags.Elements)}}
	}
	for name, attributes := range from.Attributes {
		to.Attributes[name] = set[packed.Map]{packed.Pack(attributes.Elements)}
	}
	for name, instances := range from.Instances {
		all := make([]instance, len(instances.Elements))
		for i, element := range instances.Elements {
			all[i].Attributes = packed.PackItem(element.Attributes)
		}
		to.Instances[name] = set[[]instance]{all}
	}
	return n
}
