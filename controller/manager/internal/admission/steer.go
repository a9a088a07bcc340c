package admission

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

// Steer returns the Mutator that keeps each NodeAgent's workloads to the nodes where it is ready.
func Steer(env loop.Env) Mutator { return steer{env.Fleet} }

type steer struct{ fleet *fleet.Fleet }

func (steer) Name() string { return fleet.SteerMutator }

func (s steer) OnChange(changed func()) {
	s.fleet.Agents.OnChange(func(c fleet.Change[agent.Agent]) {
		if c.Old == nil || c.New == nil || !equality.Semantic.DeepEqual(c.Old.Spec, c.New.Spec) { // Its status changes often.
			changed()
		}
	})
}

func (s steer) Selections() (all []Selection) {
	for _, a := range s.fleet.Agents.List() {
		if w := a.Steered(); w != nil {
			all = append(all, Selection{Name: a.Name, Namespaces: w.NamespaceSelector, Pods: w.PodSelector})
		}
	}
	return all
}

func (s steer) Mutate(name string, pod *corev1.Pod, edit *narrow.Edit) {
	a := s.fleet.Agents.Get(name)
	if a == nil {
		return
	}
	w := a.Steered()
	if w == nil || !selects(w.PodSelector, pod.Labels) {
		return
	}
	// If the namespace is not in the cache yet, rely on the API server, which has matched the selector.
	if namespace := s.fleet.Namespaces.Get(pod.Namespace); namespace != nil && !selects(w.NamespaceSelector, namespace.Labels) {
		return
	}
	if w.Steer == v1alpha1.SteerResource {
		edit.Request(corev1.ResourceName(w.ResourceName))
		return
	}
	variant := w.Variant
	if variant == "" {
		variant = v1alpha1.DefaultVariant
	}
	edit.Require(a.ReadyLabel(), variant)
}

func selects(s *metav1.LabelSelector, set labels.Set) bool {
	if s == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(set)
}
