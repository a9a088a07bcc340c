package fleet

import (
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Rejected summarizes a failed pod that the kubelet refused to admit because of an extended resource, as can happen after a reboot. It is
// zero for a pod that failed in any other way.
type Rejected struct {
	Node     string
	Pod      corev1.ObjectReference
	Owner    *metav1.OwnerReference
	Resource corev1.ResourceName
	Created  time.Time
}

// PodReference returns what an Event needs of a pod.
func PodReference(pod *corev1.Pod) corev1.ObjectReference {
	return corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}
}

// NewRejected reads from a failed pod's status whether the kubelet rejected it, and for which resource. It never returns nil. A pod
// that is being deleted counts as not rejected.
func NewRejected(pod *corev1.Pod) *Rejected {
	if pod.DeletionTimestamp != nil {
		return &Rejected{}
	}
	var extended []corev1.ResourceName
	for name := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if strings.Contains(string(name), "/") { // An extended resource has a domain, unlike cpu or memory.
			extended = append(extended, name)
		}
	}
	for _, name := range extended {
		if blames(&pod.Status, name, len(extended) == 1) {
			return &Rejected{
				Node: pod.Spec.NodeName, Pod: PodReference(pod), Owner: metav1.GetControllerOf(pod),
				Resource: name, Created: pod.CreationTimestamp.Time,
			}
		}
	}
	return &Rejected{}
}

// blames reports whether the kubelet has rejected a pod over a resource. isOnly says that the pod requests no other extended resource.
func blames(status *corev1.PodStatus, resource corev1.ResourceName, isOnly bool) bool {
	if status.Reason == "OutOf"+string(resource) {
		return true
	}
	if status.Reason != "UnexpectedAdmissionError" {
		return false
	}
	// The kubelet names the resource only in its message, followed by punctuation.
	for word := range strings.FieldsSeq(status.Message) {
		if strings.TrimRight(word, ".,:;") == string(resource) {
			return true
		}
	}
	// When a call to a plugin fails, the message names no resource.
	return isOnly && strings.Contains(status.Message, "rpc error:")
}
