package config

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/registryconfig"
	"github.com/nodefit/nodefit/internal/kubename"
)

// ImageArchitecture places pods by the architectures of their images.
//
// A pod gets a toleration for each architecture that all its images share for its OS, init containers and sidecars included. An
// architecture that its author chose, in the node selector or in an affinity term, is left unchanged. So is a pod with
// `imagePullPolicy: Never`.
//
// A DaemonSet's template gets a toleration only if some node has that taint, and affinity only if some node has an architecture
// that the images lack. A node counts only if the template would otherwise put a pod there. The additions are recorded in the
// annotation `nodefit.io/architecture-added`, and are removed when an image loses the platform or the DaemonSet opts out. The
// author's own tolerations are never touched.
//
// While a look-up fails, the template stays as it is, and the controller tries again after pauses that grow from 5 seconds to 30
// minutes. If something undoes the change, the controller repeats it at once. From then on it waits 5 minutes, then twice as long
// each time, and records a `ChangeReverted` Event. docs/reference/registries.md says how images are looked up.
type ImageArchitecture struct {
	// Enabled turns the feature on. Pods are placed only if the webhook is on too.
	Enabled bool `json:"enabled"`
	// AllNamespaces applies the feature to namespaces that have not opted in. It still leaves out kube-system.
	AllNamespaces bool `json:"allNamespaces"`
	// Architectures lists the architectures whose taints may be tolerated.
	Architectures []string `json:"architectures"`
	// Toleration is added once for each tolerated architecture, with the architecture as its value.
	Toleration Toleration `json:"toleration"`
	// Deadline is the longest that a pod stays gated.
	Deadline Duration `json:"deadline"`
	// DaemonSets says what is done about DaemonSets' templates.
	DaemonSets Mode `json:"daemonSets"`

	registryconfig.Settings
}

// Toleration has the fields of a toleration that are the same for every architecture.
type Toleration struct {
	// Key is the taint's key.
	Key string `json:"key"`
	// Effect is the taint's effect.
	Effect corev1.TaintEffect `json:"effect"`
}

// Mode says what is done about DaemonSets.
type Mode string

// The modes.
const (
	Apply  Mode = "Apply"  // changes them
	Report Mode = "Report" // records what would change in a WouldChange Event
	Ignore Mode = "Ignore" // leaves them alone
)

func defaultImageArchitecture() ImageArchitecture {
	return ImageArchitecture{
		Architectures: []string{"amd64", "arm64"}, Toleration: Toleration{corev1.LabelArchStable, corev1.TaintEffectNoSchedule},
		Deadline: Duration{30 * time.Second}, DaemonSets: Apply,
	}
}

// goArchitectures maps uname's names of architectures to Kubernetes' names, where they differ.
var goArchitectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

func (v *validator) imageArchitecture(a *ImageArchitecture) {
	const field = "imageArchitecture."
	for i, name := range a.Architectures {
		item := fmt.Sprintf("%sarchitectures[%d]", field, i)
		if goName, known := goArchitectures[name]; known {
			v.refuse(item, "Kubernetes calls %s %s", name, goName)
		} else if name == "" || !kubename.IsLabelValue(name) {
			v.refuse(item, "%q is not an architecture such as arm64", name)
		}
	}
	if !kubename.IsLabelKey(a.Toleration.Key) {
		v.refuse(field+"toleration.key", "%q is not the key of a taint", a.Toleration.Key)
	}
	if a.Toleration.Effect != "" && !slices.Contains(node.TaintEffects, a.Toleration.Effect) {
		v.refuse(field+"toleration.effect", `must be NoSchedule, PreferNoSchedule, NoExecute or "" for all, not %q`, a.Toleration.Effect)
	}
	v.atLeast(field+"deadline", a.Deadline, 2*time.Second) // A pod's age is known to the second.
	if !slices.Contains([]Mode{Apply, Report, Ignore}, a.DaemonSets) {
		v.refuse(field+"daemonSets", "must be Apply, Report or Ignore, not %q", a.DaemonSets)
	}
	for _, fault := range a.Validate() { // This method is that of the embedded registryconfig.Settings.
		v.refuse(field+fault.Field, "%s", fault.Reason)
	}
}
