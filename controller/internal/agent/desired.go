package agent

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// An agent has two labels on a Node. Its run label draws its DaemonSet's pod to the node, and its ready label then draws the workloads. A
// node may also start with a taint that keeps pods off until the agent is ready: the start-up taint. This file decides all three for one
// node.

// Set is all of a cluster's agents. It is immutable.
type Set struct {
	agents []*Agent
	// selected are the run labels that some DaemonSet selects on.
	selected sets.Set[string]
}

// NewSet returns a Set of agents. daemonSets must list every DaemonSet, including those that no agent names.
func NewSet(agents []*Agent, daemonSets []*appsv1.DaemonSet) *Set {
	s := &Set{agents, sets.New[string]()}
	for _, d := range daemonSets {
		s.selected.Insert(RunLabels(d)...)
	}
	return s
}

// RunLabels returns the sorted keys of the run labels that a DaemonSet selects on.
func RunLabels(d *appsv1.DaemonSet) []string {
	var keys []string
	for _, key := range SelectorKeys(&d.Spec.Template.Spec) {
		if strings.HasPrefix(key, v1alpha1.RunLabelPrefix) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}

// Desired returns the labels and annotations that the agents want on a node, and the start-up taints to remove. instance tells this
// installation of nodefit from others in the cluster, and is empty by default.
func (s *Set) Desired(instance string, info NodeInfo, now time.Time) node.Desired {
	b := builder{
		Desired: node.Desired{Owner: node.NewOwner("agent").In(instance), Labels: map[string]string{}, Annotations: map[string]string{}},
		info:    &info, now: now, frozen: sets.New[string](),
	}
	// The loop deletes each agent's run label from this set. That leaves those that a DaemonSet selects on, but that have no NodeAgent.
	labelsWithoutAgent := s.selected.Clone()
	taintNeeded := map[string]bool{} // by the key of a start-up taint, which several agents may share
	for _, a := range s.agents {
		labelsWithoutAgent.Delete(a.RunLabel())
		needsTaint := b.add(a)
		if taint := a.Spec.StartupTaint; taint != "" {
			taintNeeded[taint] = taintNeeded[taint] || needsTaint
		}
	}
	for taint, needed := range taintNeeded {
		if !needed {
			b.removeTaint(taint)
		}
	}
	// A frozen key keeps its current value on the Node. Removing a deleted agent's run label would delete the pods of any DaemonSet that
	// still selects on it, so those labels are frozen too.
	b.Frozen = func(key node.Key) bool { return b.frozen.Has(key.Name) || labelsWithoutAgent.Has(key.Name) }
	return b.Desired
}

// builder accumulates the desired state of one node, agent by agent. A label or annotation that nodefit set earlier is removed, unless
// the builder sets it again or freezes it.
type builder struct {
	node.Desired
	info *NodeInfo
	now  time.Time

	frozen sets.Set[string] // keys that keep their current value
}

// add adds one agent's labels and annotations, and reports whether the agent still needs its start-up taint. The taint may go only once
// the agent is known not to be wanted here, or once a valid agent has a ready pod. In any doubt, the taint stays.
func (b *builder) add(a *Agent) (needsTaint bool) {
	wanted, decided := a.wants(b.info) // decided is false if the agent is invalid, or the answer depends on a missing report.
	pods, podsListed := b.info.Pods(a)
	if decided {
		mayHavePods := !podsListed || len(pods) > 0
		b.setRunLabel(a, wanted, mayHavePods)
	} else {
		// An undecided agent neither starts nor stops. Where it already runs, its ready label still follows its pod.
		b.frozen.Insert(a.RunLabel())
	}

	hasEitherLabel := b.info.Node.Labels.Has(a.RunLabel()) || b.info.Node.Labels.Has(a.ReadyLabel())
	switch {
	case decided && !wanted:
		return false // The ready label is neither set nor frozen, so it goes.
	case !podsListed: // The pods' readiness is unknown, so keep the ready label, and the annotation on when it was last ready.
		b.frozen.Insert(a.ReadyLabel(), bootPrefix+a.Name)
		return true
	case !decided && !hasEitherLabel:
		return true // There is no pod to follow, but the agent may yet turn out to be wanted.
	}
	ready := b.updateReadyLabel(a, pods)
	if len(a.Faults) > 0 {
		return true // An invalid spec must not remove a taint, since a removed taint is never put back.
	}
	return !ready
}

// setRunLabel sets or withholds the run label, and removes a restart request that has been carried out.
func (b *builder) setRunLabel(a *Agent, wanted, mayHavePods bool) {
	// Take the run label over, even if a node pool has set it.
	b.removeUnlessDesired(node.Key{Kind: node.Label, Name: a.RunLabel()})

	// A user requests a restart with an annotation. The run label is then withheld until both it and the pods have gone from the node. Then
	// the annotation goes, and the label returns. The Node holds the restart's whole state, so a new leader can continue it.
	request := v1alpha1.RestartAnnotationPrefix + a.Name
	stillRuns := b.info.Node.Labels.Has(a.RunLabel()) || mayHavePods
	restarting := wanted && b.info.Node.Annotations.Has(request) && stillRuns
	if restarting {
		return
	}
	b.removeUnlessDesired(node.Key{Kind: node.Annotation, Name: request})
	if wanted {
		b.Labels[a.RunLabel()] = "true"
	}
}

// updateReadyLabel sets an agent's ready label if a pod is ready now, and reports whether one is. Otherwise the label stays for a while
// or for good, as onNotReady says, but never across a reboot.
//
// An annotation, the [bootRecord], remembers three times for this: when the container that was last seen ready had started, when the node
// was seen to have rebooted since, and when the agent was first seen to be unready.
func (b *builder) updateReadyLabel(a *Agent, pods []*Pod) (ready bool) {
	state := b.info.Node
	record := a.bootRecordOf(state, b.now)
	pod, recheck := record.current(state, pods, b.now) // pod is the one that is ready in the node's current boot, or nil.
	b.RecheckBy(recheck)

	ready = pod != nil
	switch {
	case ready:
		record = bootRecord{ID: state.BootID, Started: pod.Started}
		b.Labels[a.ReadyLabel()] = pod.Variant // The value comes from a label of the pod.
	case record.Started.IsZero():
		return false // The agent has never been ready here, so it gets neither a label nor a record.
	case !record.Rebooted.IsZero():
		// The node has rebooted. Neither set nor freeze the label, which withdraws it at once.
	case a.Spec.OnNotReady == v1alpha1.OnNotReadyWithdraw:
		if record.Unready.IsZero() { // The grace period begins now.
			record.Unready = b.now.UTC().Truncate(time.Millisecond)
		}
		if graceEnds := record.Unready.Add(a.grace()); b.now.Before(graceEnds) {
			b.frozen.Insert(a.ReadyLabel())
			b.RecheckBy(graceEnds)
		}
	default: // With onNotReady: Keep, the label stays.
		record.Unready = time.Time{}
		b.frozen.Insert(a.ReadyLabel())
	}
	b.Annotations[bootPrefix+a.Name] = record.String()
	return ready
}

// removeUnlessDesired has a key removed from the Node, even if somebody else put it there, unless the builder also sets that key.
func (b *builder) removeUnlessDesired(key node.Key) {
	b.Adopted = append(b.Adopted, key)
}

// removeTaint removes a taint, whatever its effect.
func (b *builder) removeTaint(key string) {
	for _, effect := range node.TaintEffects {
		b.removeUnlessDesired(node.TaintKey(corev1.Taint{Key: key, Effect: effect}))
	}
}
