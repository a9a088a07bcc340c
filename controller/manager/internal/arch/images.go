// Package arch places pods by the architectures that their images share: in the
// webhook where those are known, behind a scheduling gate where they are not, and
// for DaemonSets in their templates.
package arch

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
)

// imageSupport is what is known about the architectures of a pod spec's images.
type imageSupport struct {
	// pending are the images with no answer yet.
	pending []registry.Query
	// unknown is the error of an image that could not be looked up.
	unknown error
	// shared lists the architectures that every image has, sorted. It is valid only if pending is empty and unknown is nil.
	shared []string
	// offers names each image with its architectures, for messages, as in "nginx has [amd64 arm64] for linux".
	offers string
}

func (s *imageSupport) incompatibleMessage() string {
	return "Its images share no architecture: " + s.offers + "."
}

// findSupport calls ask for each image of a pod spec, and combines the answers. ask returns false if it has no answer yet.
func findSupport(namespace string, spec *corev1.PodSpec, ask func(registry.Query) (registry.Answer, bool)) (support imageSupport) {
	os := osOf(spec)
	var offers []string
	for _, query := range queries(namespace, spec) {
		answer, answered := ask(query)
		if !answered {
			support.pending = append(support.pending, query)
			continue
		}
		if answer.Err != nil {
			support.unknown = fmt.Errorf("image %s: %w", query.Image, answer.Err)
			continue
		}
		has := architecturesFor(os, answer.Platforms)
		if len(offers) == 0 { // This is the first image with an answer.
			support.shared = has
		} else {
			support.shared = sets.List(sets.New(support.shared...).Intersection(sets.New(has...)))
		}
		offers = append(offers, fmt.Sprintf("%s has %v for %s", query.Image, has, os))
	}
	support.offers = strings.Join(offers, ", ")
	return support
}

// architecturesFor returns the sorted architectures that an image has for one operating system.
func architecturesFor(os string, platforms []registry.Platform) (architectures []string) {
	for _, platform := range platforms {
		if platform.OS == os {
			architectures = append(architectures, platform.Architecture)
		}
	}
	slices.Sort(architectures)
	return slices.Compact(architectures)
}

// queries returns a registry query for each distinct image of a spec.
func queries(namespace string, spec *corev1.PodSpec) (all []registry.Query) {
	var images, secrets []string
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		images = append(images, container.Image)
	}
	for _, secret := range spec.ImagePullSecrets {
		secrets = append(secrets, secret.Name)
	}
	slices.Sort(images)
	account := spec.ServiceAccountName
	if account == "" {
		account = "default"
	}
	for _, image := range slices.Compact(images) {
		all = append(all, registry.Query{Image: image, Namespace: namespace, ServiceAccount: account, Secrets: secrets})
	}
	return all
}

// preloaded reports whether some image is never pulled. A registry cannot say what the node's copy of that image supports.
func preloaded(spec *corev1.PodSpec) bool {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if container.ImagePullPolicy == corev1.PullNever {
			return true
		}
	}
	return false
}

// osOf returns the operating system that a spec asks for in spec.os, its nodeSelector or its node affinity. The default is linux.
func osOf(spec *corev1.PodSpec) string {
	if spec.OS != nil {
		return string(spec.OS.Name)
	}
	osLabels := []string{corev1.LabelOSStable, "beta.kubernetes.io/os"}
	for _, key := range osLabels {
		if os := spec.NodeSelector[key]; os != "" {
			return os
		}
	}
	for _, term := range agent.RequiredTerms(spec) {
		for _, e := range term.MatchExpressions {
			if slices.Contains(osLabels, e.Key) && e.Operator == corev1.NodeSelectorOpIn && len(e.Values) == 1 {
				return e.Values[0]
			}
		}
	}
	return string(corev1.Linux)
}
