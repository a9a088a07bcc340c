package arch

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/manager/internal/admission"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
)

// Mutator returns the admission mutator that places a new pod, or gates it if its images' architectures are not cached.
func Mutator(env loop.Env, images *registry.Resolver) admission.Mutator { return mutator{env, images} }

type mutator struct {
	env    loop.Env
	images *registry.Resolver
}

func (mutator) Name() string { return "arch" }

func (mutator) OnChange(func()) {}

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
	if !settings.Enabled || preloaded(&pod.Spec) || narrow.Gated(&pod.Spec, gate) {
		return
	}
	f := find(pod.Namespace, &pod.Spec, m.images.Cached)
	known := len(f.pending) == 0 && f.unknown == nil
	if known && len(f.shared) > 0 {
		place(settings, pod, edit, f.shared)
	} else {
		edit.Gate(gate) // Gate the pod after a failure too, because the failure's Event needs a pod that exists.
	}
}
