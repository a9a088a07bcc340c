package arch

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/narrow"
)

// To place a pod is to fit it to the CPU architectures that all its images share. If those are amd64 and arm64, the pod gets the node
// affinity "kubernetes.io/arch In [amd64, arm64]", and tolerations for the taints that mark such nodes. Where the pod's author has already
// chosen an architecture, that choice stays.

const (
	// optLabel opts a namespace in with the value enabled. With disabled, it opts a namespace, a pod or a DaemonSet out.
	optLabel          = "nodefit.io/arch"
	enabled, disabled = "enabled", "disabled"

	// requiredAnnotation lists, on a pod, the architectures that nodefit required. If a later webhook adds a container, the annotation
	// distinguishes nodefit's requirement from the author's.
	requiredAnnotation = "nodefit.io/architectures"
	// none is an architecture that no node has. A pod whose images share no architecture requires it, and so stays Pending.
	none = "none"
)

// place keeps a pod to the shared architectures, and lets it onto their nodes.
func place(settings *config.ImageArchitecture, pod *corev1.Pod, edit *narrow.Edit, shared []string) {
	for _, toleration := range tolerations(settings, &pod.Spec, shared) {
		edit.Tolerate(toleration)
	}
	if len(shared) == 0 {
		shared = []string{none}
	}
	if require(&pod.Spec, edit, shared, strings.Split(pod.Annotations[requiredAnnotation], ",")) {
		edit.Annotate(&pod.ObjectMeta, requiredAnnotation, strings.Join(shared, ","))
	}
}

// tolerations returns a toleration for each shared architecture that the settings list and that the spec allows, in order.
func tolerations(settings *config.ImageArchitecture, spec *corev1.PodSpec, shared []string) (all []corev1.Toleration) {
	for _, architecture := range shared {
		if slices.Contains(settings.Architectures, architecture) && admits(spec, architecture) {
			all = append(all, corev1.Toleration{
				Key: settings.Toleration.Key, Operator: corev1.TolerationOpEqual, Value: architecture, Effect: settings.Toleration.Effect,
			})
		}
	}
	return all
}

// admits reports whether a spec's nodeSelector and required node affinity allow an architecture.
func admits(spec *corev1.PodSpec, architecture string) bool {
	for key, value := range spec.NodeSelector {
		if isArchKey(key) && value != architecture {
			return false
		}
	}
	terms := agent.RequiredTerms(spec)
	for _, term := range terms {
		if termAdmits(term, architecture) {
			return true
		}
	}
	return len(terms) == 0
}

func termAdmits(term corev1.NodeSelectorTerm, architecture string) bool {
	for _, e := range term.MatchExpressions {
		if !isArchKey(e.Key) {
			continue
		}
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{e.Key: architecture}}}
		if !agent.Meets(node, e) {
			return false
		}
	}
	return true
}

// require adds the architectures to each node affinity term in which the author has not chosen one, and reports whether that changed the
// spec. requiredEarlier is the list that nodefit added before, which does not count as the author's choice.
func require(spec *corev1.PodSpec, edit *narrow.Edit, architectures, requiredEarlier []string) bool {
	for key := range spec.NodeSelector {
		if isArchKey(key) {
			return false
		}
	}
	before := len(edit.Patch())
	authorHasChosen := func(term *corev1.NodeSelectorTerm) bool {
		return namesArchitecture(term) && !hasRequirement(term, requiredEarlier)
	}
	edit.RequireExcept(authorHasChosen, corev1.LabelArchStable, architectures...)
	return len(edit.Patch()) > before
}

func namesArchitecture(term *corev1.NodeSelectorTerm) bool {
	return slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool { return isArchKey(e.Key) })
}

// hasRequirement reports whether a term has the requirement that nodefit would write for some architectures.
func hasRequirement(term *corev1.NodeSelectorTerm, architectures []string) bool {
	return slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
		return isRequirement(e, architectures)
	})
}

func isRequirement(e corev1.NodeSelectorRequirement, architectures []string) bool {
	return e.Key == corev1.LabelArchStable && e.Operator == corev1.NodeSelectorOpIn && slices.Equal(e.Values, architectures)
}

func isArchKey(key string) bool {
	return key == corev1.LabelArchStable || key == "beta.kubernetes.io/arch"
}

// optedIn reports whether pods in a namespace with the given labels should be placed.
func optedIn(settings *config.ImageArchitecture, namespace string, labels map[string]string) bool {
	switch labels[optLabel] {
	case enabled:
		return true
	case disabled:
		return false
	default:
		return settings.AllNamespaces && namespace != metav1.NamespaceSystem
	}
}
