// Package node is the only writer of Nodes. Each [Owner] (rules, devices, agents) states what is [Desired], [NewPlan] works out
// the difference, and a [Writer] sends it.
//
// The keys that an owner has set are listed in annotations of the Node, called records. One request writes both a key and its
// record, so a crash cannot orphan a key. A key that is in no record belongs to somebody else, and is left alone.
package node

import (
	"maps"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/types"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/controller/internal/packed"
	"github.com/nodefit/nodefit/internal/kubename"
)

// State is what planning needs of a Node. It is immutable.
type State struct {
	Name            string
	UID             types.UID
	ResourceVersion string

	Labels packed.Map
	// Annotations have their long values truncated, to save memory. One byte more is kept than a rule may set, so a truncated value never
	// equals a desired one. Records are kept whole.
	Annotations packed.Map
	Taints      []corev1.Taint
	// Capacity and Allocatable have only the resources with a prefix, such as example.com/gpu. Nodes with the same amounts share them.
	Capacity, Allocatable corev1.ResourceList
	// Offline is true when the kubelet has stopped reporting.
	Offline bool
	BootID  string
}

// NewState returns the State of n. The State shares memory with n, so n must not be changed afterwards.
func NewState(n *corev1.Node) *State {
	return &State{
		Name:            n.Name,
		UID:             n.UID,
		ResourceVersion: n.ResourceVersion,
		Labels:          packed.Pack(n.Labels),
		Annotations:     packed.Pack(shortenAnnotations(n.Annotations)),
		Taints:          n.Spec.Taints,
		Capacity:        extended(n.Status.Capacity),
		Allocatable:     extended(n.Status.Allocatable),
		BootID:          n.Status.NodeInfo.BootID,
		Offline:         isOffline(n),
	}
}

// shortenAnnotations truncates long values, as [State.Annotations] describes. A record's key is under nodefit's domain or under that of
// Node Feature Discovery.
func shortenAnnotations(all map[string]string) map[string]string {
	const keep = nfd.FeatureAnnotationValueSizeLimit + 1
	short := maps.Clone(all)
	for key, value := range all {
		mayBeRecord := kubename.IsOwnKey(key) || strings.Contains(key, nfd.AnnotationNs+"/")
		if len(value) > keep && !mayBeRecord {
			short[key] = value[:keep]
		}
	}
	return short
}

func isOffline(n *corev1.Node) bool {
	for _, c := range n.Status.Conditions {
		if c.Type == corev1.NodeReady && c.Status == corev1.ConditionUnknown {
			return true
		}
	}
	return false
}

// Equal reports whether two versions of a Node lead to the same plan, as they do
// across a heartbeat.
func (s *State) Equal(o *State) bool {
	return s.UID == o.UID && s.Labels == o.Labels && s.Annotations == o.Annotations && s.Offline == o.Offline && s.BootID == o.BootID &&
		equality.Semantic.DeepEqual(s.Taints, o.Taints) &&
		equality.Semantic.DeepEqual(s.Capacity, o.Capacity) &&
		equality.Semantic.DeepEqual(s.Allocatable, o.Allocatable)
}
