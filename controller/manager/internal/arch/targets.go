package arch

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// A DaemonSet's template is changed only if some node calls for it, such as a tainted arm64 node that could run its images. Thousands of
// nodes come in only a few kinds, so the decision is made from the set of kinds that the DaemonSet is meant for.

// A kind is all that matters about a node here: its CPU architecture, and the taint that keeps pods of other architectures off it.
type kind struct {
	architecture string
	// taint is the node's architecture taint, which is the one with the key of settings.Toleration, or zero if it has none.
	taint corev1.Taint
}

func kindOf(settings *config.ImageArchitecture, state *node.State) kind {
	k := kind{architecture: state.Labels.Get(corev1.LabelArchStable)}
	for _, taint := range state.Taints {
		if taint.Key == settings.Toleration.Key && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			k.taint = corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect}
		}
	}
	return k
}

// admits reports whether a pod with the given tolerations gets past the kind's taint, if there is one.
func (k kind) admits(tolerations []corev1.Toleration) bool {
	return k.taint.Key == "" ||
		len(agent.Untolerated(&corev1.Node{Spec: corev1.NodeSpec{Taints: []corev1.Taint{k.taint}}}, tolerations)) == 0
}

// meantFor reports whether a template, as its author wrote it, would put a pod on a node. It ignores the architecture taint,
// and the taints that Kubernetes sets for node conditions.
func meantFor(settings *config.ImageArchitecture, spec *corev1.PodSpec, state *node.State) bool {
	if os := state.Labels.Get(corev1.LabelOSStable); os != "" && os != osOf(spec) { // osOf is linux unless the spec asks for another.
		return false
	}
	// Build a Node with the labels that the template selects on, and ask what the DaemonSet controller would decide.
	n := state.NodeWith(agent.SelectorKeys(spec))
	n.Spec.Taints = slices.DeleteFunc(slices.Clone(state.Taints), func(taint corev1.Taint) bool {
		return taint.Key == settings.Toleration.Key || strings.HasPrefix(taint.Key, "node.kubernetes.io/")
	})
	return agent.EligibilityOf(n, spec).ShouldSchedule
}

// targets remembers the kinds of node that each DaemonSet is meant for, so that a changed node causes a reconcile only if it is
// of a new kind.
type targets struct {
	mu   sync.Mutex
	last map[string]target // by the DaemonSet's <namespace>/<name>
}

// target is one DaemonSet's pod spec, as its author wrote it, and the kinds of node that it is meant for.
type target struct {
	spec  *corev1.PodSpec
	kinds sets.Set[kind]
}

// gainsKind reports whether the DaemonSet is meant for a node whose kind is not yet in t.kinds.
func (t target) gainsKind(settings *config.ImageArchitecture, state *node.State) bool {
	return !t.kinds.Has(kindOf(settings, state)) && meantFor(settings, t.spec, state)
}

// update finds, stores and returns the kinds of node that a template is meant for.
func (t *targets) update(settings *config.ImageArchitecture, key string, spec *corev1.PodSpec, nodes func() []*node.State) sets.Set[kind] {
	// The lock covers the listing, so that a new node is either listed here or later compared with the result.
	t.mu.Lock()
	defer t.mu.Unlock()
	found := target{spec, sets.New[kind]()}
	for _, state := range nodes() {
		if found.gainsKind(settings, state) {
			found.kinds.Insert(kindOf(settings, state))
		}
	}
	if t.last == nil {
		t.last = map[string]target{}
	}
	t.last[key] = found
	return found.kinds
}

// affectedBy returns the DaemonSets that are meant for a node, and were not meant for any node of its kind before.
func (t *targets) affectedBy(settings *config.ImageArchitecture, state *node.State) (keys []string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key, last := range t.last {
		if last.gainsKind(settings, state) {
			keys = append(keys, key)
		}
	}
	return keys
}

func (t *targets) forget(key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.last, key)
}
