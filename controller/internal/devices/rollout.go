package devices

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/text"
)

// A HostSetup is rolled out to a few nodes at a time. A node may change its host only during its turn, which is while the HostSetup's
// status lists it in Updating. This file computes that status from the nodes' reports, and so hands out the turns.

// Unreported is the state of a node that has not reported on the HostSetup's last edit, that is, on its current generation.
const Unreported setup.State = "Unreported"

// SetupStates are the states that a selected node can be in, the most severe first. A Waiting node waits for pods to let go of devices,
// and a Pending one for its turn. A Refused node has applied all but the parts that it will not touch.
var SetupStates = []setup.State{setup.Failed, setup.Waiting, setup.Refused, setup.Applying, Unreported, setup.Pending, setup.Applied}

// SetupNode is the progress of one node that a HostSetup selects.
type SetupNode struct {
	Name     string
	Offline  bool
	State    setup.State
	Messages []string
	// failedEarlier is true if the node has yet to report on the last edit, and reports that an earlier edit failed.
	failedEarlier bool
}

func (n *SetupNode) isDone() bool { return n.State == setup.Applied || n.State == setup.Refused }

// Nodes returns the progress of each node that the HostSetup selects, in natural order (node-2 before node-10). reportOf returns nil for a
// node whose NodeDevices is missing.
func (s *Setup) Nodes(all []*node.State, reportOf func(*node.State) *Report) (selected []SetupNode) {
	for _, state := range all {
		if !s.Selects(state.Labels) {
			continue
		}
		report := reportOf(state)
		n := SetupNode{Name: state.Name, Offline: state.Offline, State: Unreported}
		// On returns the node's progress with the current generation. A state that this release does not know counts as Unreported.
		if reported := s.On(report); reported != nil && slices.Contains(SetupStates, reported.State) {
			n.State, n.Messages = reported.State, reported.Messages
		}
		for _, reported := range report.Setups() {
			if reported.UID == s.UID && reported.Generation < s.Generation && reported.State == setup.Failed {
				n.failedEarlier = true
			}
		}
		selected = append(selected, n)
	}
	sortByName(selected)
	return selected
}

// StatusOn returns the status that the HostSetup should have, including the next turns. Those depend on the turns in s.Status, so the
// caller must write the result only if the object has not changed since it was read.
func (s *Setup) StatusOn(nodes []SetupNode, now time.Time) v1alpha1.HostSetupStatus {
	counts := CountStates(nodes)
	status := v1alpha1.HostSetupStatus{
		ObservedGeneration: s.Generation, Nodes: int32(len(nodes)),
		Applied: counts[setup.Applied], Refused: counts[setup.Refused], Waiting: counts[setup.Waiting], Failed: counts[setup.Failed],
		Updating: s.Status.Updating, StoppedBy: s.Status.StoppedBy,
		Notes: setupNotes(nodes), Conditions: slices.Clone(s.Status.Conditions),
	}
	if len(s.Faults) == 0 { // Nodes ignore an invalid version, so its roll-out stands still.
		status.StoppedBy = s.stoppedBy(nodes)
		status.Updating = nextTurns(nodes, s.Status.Updating, status.StoppedBy, s.Spec.MaxConcurrent.Of(len(nodes)))
	}
	accepted := s.acceptance()
	for _, c := range []metav1.Condition{accepted, setupReadiness(&status, accepted)} {
		c.ObservedGeneration, c.LastTransitionTime = s.Generation, metav1.NewTime(now)
		meta.SetStatusCondition(&status.Conditions, c)
	}
	return status
}

// stoppedBy returns the nodes that have stopped the roll-out: they have failed, and are not done yet. The status must remember them,
// because an edit or a reboot makes a node try again, and the node then no longer reports its failure.
func (s *Setup) stoppedBy(nodes []SetupNode) (names []string) {
	for _, n := range nodes {
		// An edit can come before the controller has seen a failure. The node then still has the turn in which it failed.
		failedInItsTurn := n.failedEarlier && slices.Contains(s.Status.Updating, n.Name)
		hasFailed := n.State == setup.Failed || failedInItsTurn || slices.Contains(s.Status.StoppedBy, n.Name)
		if hasFailed && !n.isDone() && len(names) < setup.MaxConcurrentNodes { // The limit keeps the status small.
			names = append(names, n.Name)
		}
	}
	return names
}

// nextTurns returns the nodes that may change their host next. withTurn lists the nodes that may do so now.
//
//   - A node keeps its turn until it is done, even across edits. So a node that a change has cut off from the cluster holds up the rest.
//   - No new turn is given while any node reports a failure.
//   - After that, the nodes in stoppedBy go first. No other node gets a new turn until they are all done.
func nextTurns(nodes []SetupNode, withTurn, stoppedBy []string, limit int) (names []string) {
	for _, n := range nodes {
		if !n.isDone() && slices.Contains(withTurn, n.Name) {
			names = append(names, n.Name)
		}
	}
	if CountStates(nodes)[setup.Failed] > 0 {
		return names
	}
	for _, n := range nodes {
		mayGo := len(stoppedBy) == 0 || slices.Contains(stoppedBy, n.Name)
		needsTurn := n.State == setup.Pending && !n.Offline && !slices.Contains(names, n.Name)
		if needsTurn && mayGo && len(names) < limit {
			names = append(names, n.Name)
		}
	}
	slices.SortFunc(names, text.CompareNatural)
	return names
}

// setupNotes returns a few of the nodes' messages, with those of the most severe state first. A node's first message is the reason for its
// state, so within each state those reasons come before the other messages.
func setupNotes(nodes []SetupNode) (notes []string) {
	for _, state := range SetupStates {
		reasons, others := nodeMessages{}, nodeMessages{} // Each maps a message to the nodes that have it.
		for _, n := range nodes {
			switch {
			case n.State != state:
				continue
			case state == Unreported:
				reasons.add(n.Name, "has not reported on the last edit")
			case len(n.Messages) > 0:
				reasons.add(n.Name, n.Messages[0])
				others.add(n.Name, n.Messages[1:min(len(n.Messages), maxMessages)]...)
			}
		}
		notes = slices.Concat(notes, reasons.summary(), others.summary())
	}
	return notes
}

func (s *Setup) acceptance() metav1.Condition {
	if len(s.Faults) == 0 {
		return metav1.Condition{Type: v1alpha1.ConditionAccepted, Status: metav1.ConditionTrue, Reason: "Accepted", Message: "it is valid"}
	}
	var errs []string
	for _, err := range s.Faults {
		errs = append(errs, text.Shorten(err.Error(), maxMessageLength))
	}
	return metav1.Condition{
		Type: v1alpha1.ConditionAccepted, Status: metav1.ConditionFalse,
		Reason: "Invalid", Message: strings.Join(firstFew(errs), "; "),
	}
}

func setupReadiness(s *v1alpha1.HostSetupStatus, accepted metav1.Condition) metav1.Condition {
	c := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse}
	c.Message = fmt.Sprintf("applied on %d of %s", s.Applied, count(s.Nodes, "node"))
	switch {
	case accepted.Status != metav1.ConditionTrue:
		c.Reason, c.Message = accepted.Reason, accepted.Message
	case s.Nodes == 0:
		c.Reason, c.Message = "NoNodes", "it selects no node"
	case s.Applied == s.Nodes:
		c.Status, c.Reason = metav1.ConditionTrue, "Applied"
	case s.Failed > 0:
		c.Reason, c.Message = "Failed", c.Message+", and the roll-out has stopped"
	case s.Waiting > 0:
		c.Reason = "WaitingForHolders"
	case s.Applied+s.Refused == s.Nodes:
		c.Reason = "RefusedByNodes"
	default:
		c.Reason = "RollingOut"
	}
	if c.Status != metav1.ConditionTrue && len(s.Notes) > 0 {
		c.Message += "; " + s.Notes[0]
	}
	return c
}

func sortByName(nodes []SetupNode) {
	slices.SortFunc(nodes, func(a, b SetupNode) int { return text.CompareNatural(a.Name, b.Name) })
}

// CountStates returns how many nodes are in each state.
func CountStates(nodes []SetupNode) map[setup.State]int32 {
	counts := map[setup.State]int32{}
	for _, n := range nodes {
		counts[n.State]++
	}
	return counts
}
