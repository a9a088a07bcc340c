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

// Steer returns the Mutator for NodeAgents. A NodeAgent names a DaemonSet, such as a driver's, and selects in spec.workloads the pods that
// depend on it. The Mutator steers those pods, which means that it keeps them to the nodes where the agent is ready.
func Steer(env loop.Env) Mutator { return steer{env.Fleet} }

type steer struct{ fleet *fleet.Fleet }

func (steer) Name() string { return fleet.SteerMutator }

// OnChange calls changed whenever the Selections may have changed.
func (s steer) OnChange(changed func()) {
	s.fleet.Agents.OnChange(func(c fleet.Change[agent.Agent]) {
		if c.Old == nil || c.New == nil || !equality.Semantic.DeepEqual(c.Old.Spec, c.New.Spec) { // Its status changes often.
			changed()
		}
	})
}

// Selections returns one Selection for each NodeAgent that steers pods, under the agent's name.
func (s steer) Selections() (all []Selection) {
	for _, nodeAgent := range s.fleet.Agents.List() {
		if workloads := nodeAgent.Steered(); workloads != nil {
			all = append(all, Selection{Name: nodeAgent.Name, Namespaces: workloads.NamespaceSelector, Pods: workloads.PodSelector})
		}
	}
	return all
}

// Mutate makes a pod request the agent's resource, or else require the label that marks the nodes where the agent is ready. That label's
// value names the variant of the agent that the pod needs.
func (s steer) Mutate(agentName string, pod *corev1.Pod, edit *narrow.Edit) {
	nodeAgent := s.fleet.Agents.Get(agentName)
	if nodeAgent == nil {
		return
	}
	workloads := nodeAgent.Steered()
	if workloads == nil || !selects(workloads.PodSelector, pod.Labels) {
		return
	}
	// If the namespace is not in the cache yet, rely on the API server, which has matched the selector.
	if namespace := s.fleet.Namespaces.Get(pod.Namespace); namespace != nil &&
		!selects(workloads.NamespaceSelector, namespace.Labels) {
		return
	}
	if workloads.Steer == v1alpha1.SteerResource {
		edit.Request(corev1.ResourceName(workloads.ResourceName))
		return
	}
	variant := workloads.Variant
	if variant == "" {
		variant = v1alpha1.DefaultVariant
	}
	edit.Require(nodeAgent.ReadyLabel(), variant)
}

// selects reports whether a selector matches some labels. A nil selector matches all, and an invalid one matches none.
func selects(s *metav1.LabelSelector, set labels.Set) bool {
	if s == nil {
		return true
	}
	selector, err := metav1.LabelSelectorAsSelector(s)
	return err == nil && selector.Matches(set)
}
