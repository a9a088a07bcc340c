package agent

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/text"
)

const (
	// maxBlockers is how many blocked nodes the status lists.
	maxBlockers = 10
	// maxCauses is how many of their reasons the Ready condition quotes.
	maxCauses = 3
	// maxReason and maxFault limit the length of a node's reason, and of a validation error.
	maxReason = 256
	maxFault  = 512
)

// StatusOn returns the status that the NodeAgent should have: counts of nodes, the nodes where its pod is blocked, and its conditions.
// daemonSet is nil if the agent's DaemonSet is missing. The order of nodes does not matter. now dates the conditions that change, and
// tells how long ago a node rebooted.
func (a *Agent) StatusOn(
	daemonSet *appsv1.DaemonSet, nodes []*node.State, podsOn func(node string) []*Pod, now time.Time,
) v1alpha1.NodeAgentStatus {
	status := v1alpha1.NodeAgentStatus{ObservedGeneration: a.Generation, Conditions: slices.Clone(a.Status.Conditions)}
	// A blocker is a node that should have a ready pod, has none, and has a known reason for that.
	var blockers []v1alpha1.Blocker
	if daemonSet != nil {
		spec := &daemonSet.Spec.Template.Spec
		labelKeys := SelectorKeys(spec) // Only these labels of each node are needed.
		for _, state := range nodes {
			pods := podsOn(state.Name)
			eligibility := eligibilityWith(pods, state.NodeWith(labelKeys), spec)
			ready := a.isReadyOn(state, pods, now)
			countNode(&status, eligibility, ready)

			// The run label is the one by which nodefit calls the agent to a node. It counts even if the DaemonSet leaves that node out.
			shouldHavePod := eligibility.WantToRun || state.Labels.Has(a.RunLabel())
			reason := strings.Join(eligibility.Reasons, ", ")
			if shouldHavePod && !ready && reason != "" {
				blockers = append(blockers, v1alpha1.Blocker{Node: state.Name, Reason: text.Shorten(reason, maxReason)})
			}
		}
	}
	slices.SortFunc(blockers, func(a, b v1alpha1.Blocker) int { return text.CompareNatural(a.Node, b.Node) })
	status.Blockers = blockers[:min(len(blockers), maxBlockers)]

	accepted := a.acceptance(daemonSet)
	for _, c := range []metav1.Condition{accepted, readiness(&status, blockers, accepted)} {
		c.ObservedGeneration, c.LastTransitionTime = a.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	return status
}

// isReadyOn reports whether one of the agent's pods is ready in the node's current boot.
func (a *Agent) isReadyOn(state *node.State, pods []*Pod, now time.Time) bool {
	record := a.bootRecordOf(state, now)
	pod, _ := record.current(state, pods, now)
	return pod != nil
}

// eligibilityWith says whether a DaemonSet's pod can run on a node, like [EligibilityOf]. It adds the scheduler's reasons for not
// scheduling the pods that are meant for that node.
func eligibilityWith(pods []*Pod, n *corev1.Node, spec *corev1.PodSpec) Eligibility {
	eligibility := EligibilityOf(n, spec)
	for _, pod := range pods {
		shortages := pod.shortages() // what the scheduler's message says that this node lacks
		switch {
		case len(shortages) > 0:
			eligibility.Block(shortages...)
		case pod.Unschedulable != "" && eligibility.ShouldSchedule:
			// Quote the scheduler's own message only if no other reason is known. Any other reason has made ShouldSchedule false.
			eligibility.Block(pod.Unschedulable)
		}
	}
	return eligibility
}

// countNode adds a node to the status's counts. WantToRun means that the DaemonSet selects the node, ShouldSchedule that a new pod could
// start there now, and ShouldContinueRunning that a pod which is there may stay.
func countNode(status *v1alpha1.NodeAgentStatus, e Eligibility, ready bool) {
	if e.WantToRun {
		status.WantToRun++
	}
	if e.ShouldSchedule {
		status.ShouldSchedule++
	}
	if e.ShouldContinueRunning {
		status.ShouldContinueRunning++
	}
	if e.WantToRun && ready {
		status.Ready++
	}
}

// acceptance returns the Accepted condition, which is true if the NodeAgent is valid and its DaemonSet selects on the agent's run label.
func (a *Agent) acceptance(d *appsv1.DaemonSet) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionAccepted, Status: metav1.ConditionFalse}
	switch {
	case len(a.Faults) > 0:
		c.Reason, c.Message = "Invalid", text.Shorten(a.Faults[0].Error(), maxFault)
	case d == nil:
		c.Reason, c.Message = "DaemonSetMissing", "there is no DaemonSet "+a.DaemonSetKey()
	case !selectsOn(&d.Spec.Template.Spec, a.RunLabel()):
		c.Reason = "DaemonSetNotSelecting"
		c.Message = fmt.Sprintf(`DaemonSet %s does not select on the label: add %s: "true" to its nodeSelector`, a.DaemonSetKey(), a.RunLabel())
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Accepted", "the DaemonSet selects on "+a.RunLabel()
	}
	return c
}

// selectsOn reports whether a pod's node selector, or else every term of its required affinity, asks for the label key in a way that
// the value "true" satisfies. An affinity may accept other values too.
func selectsOn(spec *corev1.PodSpec, key string) bool {
	if spec.NodeSelector[key] == "true" {
		return true
	}
	terms := RequiredTerms(spec)
	for _, term := range terms {
		if !termSelectsOn(term, key) {
			return false
		}
	}
	return len(terms) > 0
}

func termSelectsOn(term corev1.NodeSelectorTerm, key string) bool {
	for _, e := range term.MatchExpressions {
		asksForTrue := e.Operator == corev1.NodeSelectorOpIn && slices.Contains(e.Values, "true")
		if e.Key == key && (asksForTrue || e.Operator == corev1.NodeSelectorOpExists) {
			return true
		}
	}
	return false
}

// readiness returns the Ready condition.
func readiness(s *v1alpha1.NodeAgentStatus, blockers []v1alpha1.Blocker, accepted metav1.Condition) metav1.Condition {
	c := metav1.Condition{
		Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse,
		Message: fmt.Sprintf("%d wanted, %d ready", s.WantToRun, s.Ready),
	}
	switch {
	case accepted.Status != metav1.ConditionTrue:
		c.Reason, c.Message = accepted.Reason, accepted.Message
	case len(blockers) > 0:
		c.Reason = "Blocked"
		c.Message += fmt.Sprintf(", %d blocked: %s", len(blockers), mostCommonReasons(blockers))
	case s.WantToRun == 0:
		c.Reason = "NoNodes"
	case s.Ready < s.WantToRun:
		c.Reason = "PodsNotReady"
	default:
		c.Status, c.Reason = metav1.ConditionTrue, "PodsReady"
	}
	return c
}

// mostCommonReasons joins the reasons that block the most nodes. Ties are in alphabetical order.
func mostCommonReasons(blockers []v1alpha1.Blocker) string {
	nodeCounts := map[string]int{}
	for _, b := range blockers {
		nodeCounts[b.Reason]++
	}
	reasons := slices.Sorted(maps.Keys(nodeCounts))
	slices.SortStableFunc(reasons, func(a, b string) int { return nodeCounts[b] - nodeCounts[a] })
	return strings.Join(reasons[:min(len(reasons), maxCauses)], "; ")
}
