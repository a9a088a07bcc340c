package arch

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/manager/internal/admission"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
)

// Mutator returns the admission mutator that keeps a new pod to the CPU architectures that all its images have. The webhook cannot wait for
// a registry. So if the answer is not cached, the mutator adds a scheduling gate, and [Gates] finishes the job.
func Mutator(env loop.Env, images *registry.Resolver) admission.Mutator { return mutator{env, images} }

type mutator struct {
	env    loop.Env
	images *registry.Resolver
}

func (mutator) Name() string { return "arch" }

// OnChange does nothing: the selections depend only on the configuration, whose reloads the webhook follows by itself.
func (mutator) OnChange(func()) {}

// Selections selects pods by the label nodefit.io/arch. A namespace opts in with enabled, unless allNamespaces is set, and a namespace or a
// pod opts out with disabled.
func (m mutator) Selections() []admission.Selection {
	settings := &m.env.Config.Get().ImageArchitecture
	if !settings.Enabled {
		return nil
	}
	notOptedOut := &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: optLabel, Operator: metav1.LabelSelectorOpNotIn, Values: []string{disabled}},
	}}
	selection := admission.Selection{Name: "images", Namespaces: notOptedOut, Pods: notOptedOut}
	if !settings.AllNamespaces {
		selection.Namespaces = &metav1.LabelSelector{MatchLabels: map[string]string{optLabel: enabled}}
	}
	return []admission.Selection{selection}
}

func (m mutator) Mutate(_ string, pod *corev1.Pod, edit *narrow.Edit) {
	settings, gate := &m.env.Config.Get().ImageArchitecture, m.env.Fleet.Gate()
	// A registry cannot speak for a preloaded image, which has imagePullPolicy: Never. A pod that has the gate has been here before.
	if !settings.Enabled || preloaded(&pod.Spec) || narrow.Gated(&pod.Spec, gate) {
		return
	}
	support := findSupport(pod.Namespace, &pod.Spec, m.images.Cached)
	// Every image has a cached answer, and none is an error.
	known := len(support.pending) == 0 && support.unknown == nil
	if known && len(support.shared) > 0 { // The images have some architecture in common.
		place(settings, pod, edit, support.shared)
	} else {
		edit.Gate(gate) // Gate the pod after a failure too, because the failure's Event needs a pod that exists.
	}
}
