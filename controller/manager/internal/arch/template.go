package arch

import (
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/narrow"
)

// This file works out how a DaemonSet's pod template should change to suit the CPU architectures of its images. nodefit adds tolerations
// for tainted nodes that can run the images, and a node affinity if the pods would reach nodes that cannot. It records what it has added,
// so that it can always get back to the template that the author wrote.

// added is what nodefit has put in a DaemonSet's template. The request that changes the template also stores this in an annotation.
type added struct {
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// Architectures are required by node affinity.
	Architectures []string `json:"architectures,omitempty"`
	// ExceptIn lists the affinity terms in which the author had already required these Architectures. nodefit has added nothing to those
	// terms, so it must take nothing out of them.
	ExceptIn []corev1.NodeSelectorTerm `json:"exceptIn,omitempty"`
}

// retarget returns the pod spec that a DaemonSet should have, and what nodefit has added to that spec.
//
//   - previous is what nodefit has added to the current spec.
//   - shared lists the architectures that all the images have.
//   - nodes has each [kind] of node, by architecture and taint, that the DaemonSet is meant for.
//
// Every change restarts the DaemonSet's pods. So something is added only if a node needs it, and it stays when that node goes.
func retarget(
	settings *config.ImageArchitecture, current *corev1.PodSpec, previous added, shared []string, nodes sets.Set[kind],
) (*corev1.PodSpec, added) {
	var next added
	spec := previous.removedFrom(current)
	edit := narrow.NewEdit(spec, narrow.InTemplate)
	kinds := nodes.UnsortedList()
	// tolerations returns the candidates: one for each shared architecture that the settings list and the spec allows.
	for _, toleration := range tolerations(settings, spec, shared) {
		if slices.Contains(previous.Tolerations, toleration) || // It stays, even if no node needs it now.
			opensAny(kinds, toleration) {
			before := len(spec.Tolerations)
			edit.Tolerate(toleration) // This adds nothing if the author already tolerates the taint.
			next.Tolerations = append(next.Tolerations, spec.Tolerations[before:]...)
		}
	}
	if required := architecturesToRequire(spec, previous.Architectures, shared, kinds); len(required) > 0 {
		authorsTerms := termsRequiring(spec, required)
		// require narrows the node affinity, and reports whether that changed the spec. nil says that the spec has no requirement of
		// nodefit's, which removedFrom has taken out.
		if require(spec, edit, required, nil) {
			next.Architectures, next.ExceptIn = required, authorsTerms
		}
	}
	if sameButForOrder(spec.Tolerations, current.Tolerations) {
		spec.Tolerations = current.Tolerations // Keep the current order, so that no pod restarts.
	}
	return spec, next
}

// opensAny reports whether a toleration lets a pod onto a kind of node that is tainted.
func opensAny(kinds []kind, toleration corev1.Toleration) bool {
	for _, k := range kinds {
		// A kind that admits a pod with no tolerations has no taint.
		if !k.admits(nil) && k.admits([]corev1.Toleration{toleration}) {
			return true
		}
	}
	return false
}

// architecturesToRequire returns the architectures for the node affinity, or nil if no node calls for one. Only the nodes whose taints the
// spec tolerates count. An affinity is first called for when such a node cannot run the images.
//
// The previous list then stays until it names an architecture that the images have lost, or shuts out a node that could run them. So
// [amd64] stays when the images gain arm64, until an arm64 node joins.
func architecturesToRequire(spec *corev1.PodSpec, previous, shared []string, kinds []kind) []string {
	cannotRunImages := func(k kind) bool {
		// A node that lacks the label kubernetes.io/arch has the architecture "", and may well run them.
		return k.architecture != "" && !slices.Contains(shared, k.architecture) && k.admits(spec.Tolerations)
	}
	needlesslyExcluded := func(k kind) bool {
		return slices.Contains(shared, k.architecture) && !slices.Contains(previous, k.architecture) && k.admits(spec.Tolerations)
	}
	previousStillSuits := len(previous) > 0 && sets.New(shared...).HasAll(previous...) && !slices.ContainsFunc(kinds, needlesslyExcluded)
	switch {
	case previousStillSuits:
		return previous
	case slices.ContainsFunc(kinds, cannotRunImages):
		return shared
	default:
		return nil
	}
}

// termsRequiring returns the spec's node affinity terms that already require exactly these architectures.
func termsRequiring(spec *corev1.PodSpec, architectures []string) (terms []corev1.NodeSelectorTerm) {
	for _, term := range agent.RequiredTerms(spec) {
		if hasRequirement(&term, architectures) {
			terms = append(terms, term)
		}
	}
	return terms
}

func sameButForOrder(a, b []corev1.Toleration) bool {
	for _, toleration := range a {
		if indexOfEqual(b, toleration) < 0 {
			return false
		}
	}
	return len(a) == len(b)
}

func parseAdded(record string) (a added) {
	if json.Unmarshal([]byte(record), &a) != nil {
		return added{} // Treat an unreadable record as empty, so that nothing is removed.
	}
	return a
}

// String returns the annotation's value, which is empty if nothing was added.
func (a added) String() string {
	if len(a.Tolerations)+len(a.Architectures) == 0 {
		return ""
	}
	record, _ := json.Marshal(a) // Plain data cannot fail.
	return string(record)
}

// removedFrom returns a copy of a spec without the additions, and so as its author wrote it.
func (a added) removedFrom(spec *corev1.PodSpec) *corev1.PodSpec {
	spec = spec.DeepCopy()
	for _, ours := range a.Tolerations {
		if i := slices.Index(spec.Tolerations, ours); i >= 0 {
			spec.Tolerations = slices.Delete(spec.Tolerations, i, i+1)
		}
	}
	if len(a.Architectures) > 0 {
		a.removeRequirement(spec)
	}
	return spec
}

// removeRequirement takes the architectures out of the node affinity terms to which they were added.
func (a added) removeRequirement(spec *corev1.PodSpec) {
	terms := agent.RequiredTerms(spec)
	authorsTerms := slices.Clone(a.ExceptIn)
	emptied := false
	for i := range terms {
		term := &terms[i]
		if j := indexOfEqual(authorsTerms, *term); j >= 0 {
			authorsTerms = slices.Delete(authorsTerms, j, j+1) // Each recorded term spares only one term of the spec.
			continue
		}
		if !hasRequirement(term, a.Architectures) {
			continue
		}
		term.MatchExpressions = slices.DeleteFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return isRequirement(e, a.Architectures)
		})
		if len(term.MatchExpressions) == 0 && len(term.MatchFields) == 0 {
			emptied = true
		}
	}
	// An emptied term should match every node, and so then should the affinity, since one matching term is enough. But Kubernetes
	// takes an empty term to match no node.
	if emptied {
		removeRequiredAffinity(spec)
	}
}

// removeRequiredAffinity removes a spec's required node affinity, and the enclosing structs if that leaves them empty.
func removeRequiredAffinity(spec *corev1.PodSpec) {
	affinity := spec.Affinity
	affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution = nil
	if len(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
		affinity.NodeAffinity = nil
	}
	if *affinity == (corev1.Affinity{}) {
		spec.Affinity = nil
	}
}

// indexOfEqual is [slices.Index] for parts of API objects, which may have pointers.
func indexOfEqual[T any](list []T, wanted T) int {
	return slices.IndexFunc(list, func(item T) bool { return equality.Semantic.DeepEqual(item, wanted) })
}
