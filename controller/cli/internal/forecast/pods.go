package forecast

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// This file works out which running pods would be harmed if their Node's labels, taints or resources changed as planned.

// Fate is what would become of a pod.
type Fate string

// The fates.
const (
	// Deleted pods are deleted by their DaemonSet.
	Deleted Fate = "Deleted"
	// Evicted pods do not tolerate a new NoExecute taint.
	Evicted Fate = "Evicted"
	// AtRisk pods keep running, but have lost something that they need. The kubelet may fail them when it restarts.
	AtRisk Fate = "AtRisk"
)

// Pod is a pod that a change to its node would harm.
type Pod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Node      string `json:"node"`
	Fate      Fate   `json:"fate"`
	Reason    string `json:"reason"`
}

// affected returns the pods that a plan for their node would harm. changes must be that plan's changes.
func (cs *ClusterState) affected(before *node.State, plan *node.Plan, changes node.Changes) (all []Pod) {
	// Pick the candidates first: if there are none, the resulting Node need not be built.
	var concerned []*corev1.Pod
	for _, pod := range cs.Pods.On(before.Name) {
		template := cs.templateOf(pod)
		if mayConcern(changes, &pod.Spec) || (template != nil && mayConcern(changes, template)) {
			concerned = append(concerned, pod)
		}
	}
	if len(concerned) == 0 {
		return nil
	}
	t := newTransition(before, plan.Result())
	for _, pod := range concerned {
		if fate, reason := t.fateOf(pod, cs.templateOf(pod)); fate != "" {
			all = append(all, Pod{Namespace: pod.Namespace, Name: pod.Name, Node: before.Name, Fate: fate, Reason: reason})
		}
	}
	return all
}

// mayConcern reports whether changes include a taint, a resource, or a label that a spec selects on.
func mayConcern(changes node.Changes, spec *corev1.PodSpec) bool {
	selected := agent.SelectorKeys(spec)
	for _, change := range changes {
		if change.Kind == node.Taint || change.Kind == node.Resource {
			return true
		}
		if change.Kind == node.Label && slices.Contains(selected, change.Name) {
			return true
		}
	}
	return false
}

// templateOf returns the template of a pod's DaemonSet, or nil if it has none. Only the template says which nodes the DaemonSet selects:
// in the pod's own spec, the DaemonSet controller has replaced the node affinity.
func (cs *ClusterState) templateOf(pod *corev1.Pod) *corev1.PodSpec {
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		if d := cs.Fleet.DaemonSets.Get(pod.Namespace + "/" + owner.Name); d != nil && d.UID == owner.UID {
			return &d.Spec.Template.Spec
		}
	}
	return nil
}

// transition is one Node before and after the change.
type transition struct {
	from, to *corev1.Node
	// evicting has the new NoExecute taints and nothing else. It is a Node because agent.Untolerated takes one.
	evicting *corev1.Node
	// shrunk maps each resource whose capacity decreases to the reason that is given for a pod which holds it.
	shrunk map[corev1.ResourceName]string
}

func newTransition(before, after *node.State) transition {
	t := transition{from: before.Node(), to: after.Node(), evicting: &corev1.Node{}, shrunk: map[corev1.ResourceName]string{}}
	for _, taint := range after.Taints {
		if taint.Effect == corev1.TaintEffectNoExecute && !slices.Contains(before.Taints, taint) {
			t.evicting.Spec.Taints = append(t.evicting.Spec.Taints, taint)
		}
	}
	for name, was := range before.Capacity {
		if now := after.Capacity[name]; now.Cmp(was) < 0 {
			t.shrunk[name] = fmt.Sprintf("it holds %s, which goes from %s to %s", name, &was, &now)
		}
	}
	return t
}

// fateOf returns "" for a pod that is not harmed. template is the pod template of the pod's DaemonSet, or nil.
func (t *transition) fateOf(pod *corev1.Pod, template *corev1.PodSpec) (Fate, string) {
	if template != nil {
		if reason := t.mismatch(template); reason != "" {
			return Deleted, reason
		}
	}
	if taints := agent.Untolerated(t.evicting, pod.Spec.Tolerations); len(taints) > 0 {
		return Evicted, "untolerated taint " + taints[0].ToString()
	}
	var lasting []corev1.Toleration // A toleration with tolerationSeconds only delays an eviction.
	for _, toleration := range pod.Spec.Tolerations {
		if toleration.TolerationSeconds == nil {
			lasting = append(lasting, toleration)
		}
	}
	if taints := agent.Untolerated(t.evicting, lasting); len(taints) > 0 {
		return Evicted, "once its tolerationSeconds for " + taints[0].ToString() + " are up"
	}
	if reason := t.mismatch(&pod.Spec); reason != "" {
		return AtRisk, reason
	}
	for _, name := range narrow.LimitedResources(&pod.Spec) {
		if reason, shrunk := t.shrunk[name]; shrunk {
			return AtRisk, reason
		}
	}
	return "", ""
}

// mismatch says why a spec that matched the node before the change would not match it afterwards, or returns "".
func (t *transition) mismatch(spec *corev1.PodSpec) string {
	if agent.Mismatch(t.from, spec) != "" {
		return ""
	}
	return agent.Mismatch(t.to, spec)
}
