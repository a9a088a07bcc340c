package admission

import (
	"fmt"
	"slices"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/narrow"
)

// Mutator is one reason to change pods as they are created, such as to keep them to the architectures of their images. Its methods make no
// request, and may be called from several goroutines.
type Mutator interface {
	// Name is a DNS label, for webhooks' names, paths and metrics.
	Name() string
	// Selections returns the pods that it wants to see, in any order.
	Selections() []Selection
	// OnChange registers a function to call when the result of Selections may have changed. A reload of the configuration needs no
	// call. OnChange is called before the caches start.
	OnChange(changed func())
	// Mutate edits a pod that the API server matched to the named selection, which may have changed or gone since. The API server may send
	// a pod twice, so Mutate must add nothing that is already there. It must have no other effect, since the request may be a dry run.
	Mutate(selection string, pod *corev1.Pod, edit *narrow.Edit)
}

// Selection is a set of pods, and becomes one webhook in the MutatingWebhookConfiguration.
type Selection struct {
	// Name is a DNS subdomain that is unique within its Mutator.
	Name string
	// Namespaces and Pods select all if they are nil.
	Namespaces, Pods *metav1.LabelSelector
	// Conditions must all hold as well.
	Conditions []registration.MatchCondition
}

// exemptions are the pods that no Mutator sees, in any namespace. Each has a CEL condition, which saves the API server the
// call, and the same test in Go, which the handler applies anyway.
var exemptions = []struct {
	// callOnlyIf is the CEL condition, so it is the opposite of isExempt.
	callOnlyIf registration.MatchCondition
	isExempt   func(*corev1.Pod) bool
}{{
	// Skip a pod that is already bound: if its node did not fit, the kubelet would reject it instead of letting it wait.
	registration.MatchCondition{Name: "not-bound", Expression: `!has(object.spec.nodeName) || object.spec.nodeName == ""`},
	func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" },
}, {
	// Skip a mirror pod: it only shows a static pod that a kubelet runs already.
	registration.MatchCondition{Name: "not-a-mirror", Expression: fmt.Sprintf(
		`!has(object.metadata.annotations) || !(%q in object.metadata.annotations)`, corev1.MirrorPodAnnotationKey)},
	func(pod *corev1.Pod) bool { return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey) },
}, {
	// Skip a DaemonSet's pod: its node has been chosen, so a constraint could only leave it Pending.
	registration.MatchCondition{Name: "not-of-a-daemonset",
		Expression: `!has(object.metadata.ownerReferences) || !object.metadata.ownerReferences.exists(o, o.kind == "DaemonSet")`},
	func(pod *corev1.Pod) bool {
		return slices.ContainsFunc(pod.OwnerReferences, func(o metav1.OwnerReference) bool { return o.Kind == "DaemonSet" })
	},
}}

// exemptNamespaces returns the namespaces of the pods that the webhook itself depends on: kube-system and nodefit's own, which may be the
// same.
func (w *Webhook) exemptNamespaces() []string {
	return slices.Compact([]string{metav1.NamespaceSystem, w.env.Fleet.Namespace})
}

func (w *Webhook) exempt(pod *corev1.Pod) bool {
	for _, e := range exemptions {
		if e.isExempt(pod) {
			return true
		}
	}
	return slices.Contains(w.exemptNamespaces(), pod.Namespace)
}
