package node

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/packed"
)

// Result returns the State that the Node would have after both of the plan's patches: first p.Status, and then p.Metadata.
func (p *Plan) Result() *State {
	s := *p.node // This is the Node that the plan was made for. The copy shares its maps, so replace them and never change them.
	s.Labels = packed.Pack(edited(maps.Collect(s.Labels.All()), p.Metadata.Labels))
	afterStatus := edited(maps.Collect(s.Annotations.All()), p.Status.Annotations)
	s.Annotations = packed.Pack(edited(afterStatus, p.Metadata.Annotations))
	if !p.Status.Empty() {
		s.Capacity = edited(s.Capacity, p.Status.Resources)
		s.Allocatable = edited(s.Allocatable, p.Status.Resources)
	}
	if p.Metadata.Taints != nil { // Nil leaves the taints as they are, and an empty list removes them all.
		s.Taints = p.Metadata.Taints
	}
	return &s
}

// edited returns a copy of old with the edits applied. An edit with a nil value removes its key.
func edited[M ~map[K]V, K ~string, V any](old M, edits Edits[V]) M {
	m := M{}
	maps.Copy(m, old)
	for key, value := range edits {
		delete(m, K(key))
		if value != nil {
			m[K(key)] = *value
		}
	}
	return m
}

// Node returns a Node with only the fields that selectors and tolerations use.
func (s *State) Node() *corev1.Node {
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: maps.Collect(s.Labels.All())},
		Spec:       corev1.NodeSpec{Taints: s.Taints},
	}
}

// NodeWith is [State.Node] with only the labels that have the given keys, which is far cheaper.
func (s *State) NodeWith(labelKeys []string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.Name, Labels: map[string]string{}}, Spec: corev1.NodeSpec{Taints: s.Taints}}
	for _, key := range labelKeys {
		if value, has := s.Labels.Lookup(key); has {
			n.Labels[key] = value
		}
	}
	return n
}
