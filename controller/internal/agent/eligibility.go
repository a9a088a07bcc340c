package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/klog/v2"
)

// Eligibility says whether a DaemonSet's pod can run on one node.
type Eligibility struct {
	// WantToRun is true if the pod's node name, selector and required affinity pick the node.
	WantToRun bool `json:"wantToRun"`
	// ShouldSchedule is true if a new pod could start there now.
	ShouldSchedule bool `json:"shouldSchedule"`
	// ShouldContinueRunning is true if a pod that is there should stay.
	ShouldContinueRunning bool `json:"shouldContinueRunning"`
	// Reasons say why any of the fields above is false.
	Reasons []string `json:"reasons,omitempty"`
}

// Block records reasons why a new pod could not start. It does nothing if the DaemonSet does not select the node.
func (e *Eligibility) Block(reasons ...string) {
	if e.WantToRun && len(reasons) > 0 {
		e.ShouldSchedule, e.Reasons = false, append(e.Reasons, reasons...)
	}
}

// EligibilityOf checks a DaemonSet's pod spec against a node's name, labels and taints. [Shortages]
// checks resources and host ports.
func EligibilityOf(node *corev1.Node, spec *corev1.PodSpec) Eligibility {
	if reason := Mismatch(node, spec); reason != "" {
		return Eligibility{Reasons: []string{reason}}
	}
	e := Eligibility{WantToRun: true, ShouldSchedule: true, ShouldContinueRunning: true}
	for _, taint := range Untolerated(node, slices.Concat(spec.Tolerations, defaultTolerations(spec))) {
		e.Block("untolerated taint " + taint.ToString())
		if taint.Effect == corev1.TaintEffectNoExecute {
			e.ShouldContinueRunning = false
		}
	}
	return e
}

// Mismatch says why a pod's node name, selector or required affinity rules a node out, or returns "".
func Mismatch(node *corev1.Node, spec *corev1.PodSpec) string {
	if spec.NodeName != "" && spec.NodeName != node.Name {
		return "nodeName is " + spec.NodeName
	}
	for _, key := range slices.Sorted(maps.Keys(spec.NodeSelector)) {
		if value, has := node.Labels[key]; !has || value != spec.NodeSelector[key] {
			return fmt.Sprintf("the node lacks the label %s=%s", key, spec.NodeSelector[key])
		}
	}
	// Pass nil for the selector, which has matched above. As in Kubernetes, a term that cannot be parsed matches nothing.
	if matches, _ := nodeaffinity.NewRequiredNodeAffinity(nil, spec.Affinity).Match(node); matches {
		return ""
	}
	// No term of the affinity matches. Name the first unmet requirement of each.
	var unmet []string
	for _, term := range RequiredTerms(spec) {
		if first := firstUnmet(node, term); !slices.Contains(unmet, first) {
			unmet = append(unmet, first)
		}
	}
	return "the node affinity requires " + strings.Join(unmet, " or ")
}

// Meets reports whether a node meets one requirement on its labels.
func Meets(node *corev1.Node, r corev1.NodeSelectorRequirement) bool {
	return fits(node, corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{r}})
}

func fits(node *corev1.Node, term corev1.NodeSelectorTerm) bool {
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(&corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}).Match(node)
	return matches
}

// firstUnmet describes the first requirement that a node fails, in a term that does not match. An empty term matches no node.
func firstUnmet(node *corev1.Node, term corev1.NodeSelectorTerm) string {
	for _, r := range term.MatchExpressions {
		if !Meets(node, r) {
			return describeRequirement(r)
		}
	}
	for _, r := range term.MatchFields {
		if !fits(node, corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{r}}) {
			return describeRequirement(r)
		}
	}
	return "an empty term"
}

func describeRequirement(r corev1.NodeSelectorRequirement) string {
	if len(r.Values) == 0 {
		return fmt.Sprintf("%s %s", r.Key, r.Operator)
	}
	return fmt.Sprintf("%s %s %v", r.Key, r.Operator, r.Values)
}

// Untolerated returns the taints that keep a pod off a node.
func Untolerated(node *corev1.Node, tolerations []corev1.Toleration) (taints []corev1.Taint) {
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !tolerates(tolerations, taint) {
			taints = append(taints, taint)
		}
	}
	return taints
}

func tolerates(tolerations []corev1.Toleration, taint corev1.Taint) bool {
	const withComparisons = true // the operators Lt and Gt
	for _, t := range tolerations {
		if t.ToleratesTaint(klog.Logger{}, &taint, withComparisons) {
			return true
		}
	}
	return false
}

// defaultTolerations are those that the DaemonSet controller gives every pod.
func defaultTolerations(spec *corev1.PodSpec) (all []corev1.Toleration) {
	tolerate := func(effect corev1.TaintEffect, keys ...string) {
		for _, key := range keys {
			all = append(all, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: effect})
		}
	}
	tolerate(corev1.TaintEffectNoExecute, corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable)
	tolerate(corev1.TaintEffectNoSchedule,
		corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable)
	if spec.HostNetwork {
		tolerate(corev1.TaintEffectNoSchedule, corev1.TaintNodeNetworkUnavailable)
	}
	return all
}

// RequiredTerms returns the terms of a pod's required node affinity.
func RequiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	if a := spec.Affinity; a != nil && a.NodeAffinity != nil && a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
	}
	return nil
}

// SelectorKeys returns the label keys that a pod's node selector and required affinity use.
func SelectorKeys(spec *corev1.PodSpec) []string {
	keys := slices.Collect(maps.Keys(spec.NodeSelector))
	for _, term := range RequiredTerms(spec) {
		for _, expression := range term.MatchExpressions {
			keys = append(keys, expression.Key)
		}
	}
	return keys
}
