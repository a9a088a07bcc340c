package shortage

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/nodefit/nodefit/controller/internal/agent"
)

// A filter tests nodes against one pod's node selector, required node affinity and tolerations.
type filter struct {
	affinity    nodeaffinity.RequiredNodeAffinity
	tolerations []corev1.Toleration
	// Kubernetes' helpers need a corev1.Node, so scratch is filled in for each node in turn. It gets only the labels that the pod selects
	// on, which keys lists. Copying all labels out of the cache's compact form would cost far more than the test.
	scratch corev1.Node
	keys    []string
}

func newFilter(spec *corev1.PodSpec) *filter {
	f := &filter{
		affinity:    nodeaffinity.NewRequiredNodeAffinity(spec.NodeSelector, spec.Affinity),
		tolerations: spec.Tolerations,
		keys:        agent.SelectorKeys(spec),
	}
	f.scratch.Labels = map[string]string{}
	return f
}

// selects reports whether the node selector and the required affinity pick a node.
func (f *filter) selects(n *Node) bool {
	f.scratch.Name = n.Name
	clear(f.scratch.Labels)
	for _, key := range f.keys {
		if value, has := n.Labels.Lookup(key); has {
			f.scratch.Labels[key] = value
		}
	}
	matches, _ := f.affinity.Match(&f.scratch) // As in Kubernetes, a term that cannot be parsed matches nothing.
	return matches
}

// admits reports whether a node is up, and has no taint that keeps the pod off.
func (f *filter) admits(n *Node) bool {
	f.scratch.Spec.Taints = n.Taints
	return !n.Offline && len(agent.Untolerated(&f.scratch, f.tolerations)) == 0
}
