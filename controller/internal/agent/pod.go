package agent

import (
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// Pod is the part of an agent's pod that is cached. An agent is the DaemonSet that a NodeAgent names.
type Pod struct {
	// Node is the node that the pod is bound to, or that the DaemonSet controller has pinned it to.
	Node    string
	Owner   types.UID // the pod's controller
	Created time.Time
	// Variant comes from a label of the pod. While the pod is ready, it is the value of the agent's ready label on the Node.
	Variant string
	// Ready is true if the pod has the Ready condition and a running container, and is not being deleted. A running container is required
	// because its start time is what tells a status from before a reboot from one after it: see [bootRecord].
	Ready bool
	// Started is the latest start time of the pod's running containers, or zero if none is running.
	Started time.Time
	// Unschedulable is the scheduler's message while the pod cannot be scheduled.
	Unschedulable string
}

// NewPod reduces a pod to a Pod.
func NewPod(object *corev1.Pod) *Pod {
	p := &Pod{Node: nodeOf(object), Created: object.CreationTimestamp.Time, Variant: object.Labels[v1alpha1.VariantLabel]}
	if p.Variant == "" {
		p.Variant = v1alpha1.DefaultVariant
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil {
		p.Owner = owner.UID
	}
	for _, status := range object.Status.ContainerStatuses {
		if running := status.State.Running; running != nil && running.StartedAt.After(p.Started) {
			p.Started = running.StartedAt.UTC()
		}
	}
	for _, c := range object.Status.Conditions {
		switch {
		case c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue:
			p.Ready = object.DeletionTimestamp == nil && !p.Started.IsZero()
		case c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse && object.Spec.NodeName == "":
			p.Unschedulable = c.Message
			if c.Message == "" {
				p.Unschedulable = c.Reason
			}
		}
	}
	return p
}

// nodeOf returns a pod's node. Before the pod is bound, that is the node which the DaemonSet controller names in the node affinity.
func nodeOf(pod *corev1.Pod) string {
	if pod.Spec.NodeName != "" {
		return pod.Spec.NodeName
	}
	for _, term := range RequiredTerms(&pod.Spec) {
		for _, field := range term.MatchFields {
			if field.Operator == corev1.NodeSelectorOpIn && len(field.Values) == 1 {
				return field.Values[0]
			}
		}
	}
	return ""
}

func (p *Pod) isNewerThan(other *Pod) bool {
	if p.Created.Equal(other.Created) {
		return p.Started.After(other.Started)
	}
	return p.Created.After(other.Created)
}

// readyPod returns the newest pod that is ready, or nil. A node has two pods during a rolling update with maxSurge.
func readyPod(pods []*Pod) (newest *Pod) {
	for _, p := range pods {
		if p.Ready && (newest == nil || p.isNewerThan(newest)) {
			newest = p
		}
	}
	return newest
}

// insufficientPattern captures the resource in a scheduler's message such as "0/3 nodes are available: 1 Insufficient cpu, ...".
var insufficientPattern = regexp.MustCompile(`Insufficient (\S*[^\s.,])`)

// shortages extracts from the scheduler's message what the pod's node lacks. The rest of the message
// is mostly about other nodes, which the pod is not meant for.
func (p *Pod) shortages() (reasons []string) {
	message, _, _ := strings.Cut(p.Unschedulable, "preemption:") // What follows is about evicting other pods, and may repeat the reasons.
	for _, match := range insufficientPattern.FindAllStringSubmatch(message, -1) {
		reasons = append(reasons, insufficient(match[1]))
	}
	if strings.Contains(message, "Too many pods") {
		reasons = append(reasons, insufficient(string(corev1.ResourcePods)))
	}
	slices.Sort(reasons) // The resources come first, in order, and the host port last.
	if strings.Contains(message, "free ports") {
		reasons = append(reasons, "a host port is taken")
	}
	return reasons
}
