package fleet

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/internal/shortage"
)

// Unscheduled summarizes a pod that has no node yet. At most one field is set, and neither is if the pod does not concern nodefit.
type Unscheduled struct {
	// Gated is set if the pod has nodefit's scheduling gate, which holds it back while its images' architectures are looked up. The
	// spec has only what bears on placement.
	Gated *corev1.Pod
	// Unschedulable is set if the pod asks for devices, and the scheduler has found no node for it.
	Unschedulable *shortage.Pod
}

// unscheduledPods selects the pods whose nodeName is empty.
func unscheduledPods(client rest.Interface) Source {
	return Source{Client: client, Resource: "pods", FieldSelector: "spec.nodeName="}
}

// newUnscheduled summarizes a pod. For a pod that does not concern nodefit it returns an empty summary, not nil: the cache keeps a
// summary of every pod that it watches, and to its readers nil means that there is no such pod.
func (i Install) newUnscheduled(pod *corev1.Pod) *Unscheduled {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return &Unscheduled{Unschedulable: shortage.NewPod(pod)} // NewPod gives nil for a pod that asks for no device.
		}
	}
	if !narrow.Gated(&pod.Spec, i.Gate()) {
		return &Unscheduled{}
	}
	pod.ManagedFields = nil
	return &Unscheduled{Gated: &corev1.Pod{ObjectMeta: pod.ObjectMeta, Spec: placement(&pod.Spec)}}
}

// ListGated reads the pods that have our gate once, with a client of the core API group.
func ListGated(ctx context.Context, client rest.Interface, install Install) ([]*corev1.Pod, error) {
	// List leaves out the pods for which the function gives nil.
	return List(ctx, unscheduledPods(client), func(pod *corev1.Pod) *corev1.Pod { return install.newUnscheduled(pod).Gated })
}
