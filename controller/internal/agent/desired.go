package agent

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
)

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

// NodeInfo is what is known about one node.
type NodeInfo struct {
	Node *node.State
	// Labels are the labels that the node will have once the changes from rules and device policies are applied.
	Labels labels.Labels
	// FeaturesUnknown and DevicesUnknown are true while the node has no NodeFeature or no NodeDevices, as on
	// a new node. The labels that derive from the missing report may still appear.
	FeaturesUnknown, DevicesUnknown bool
	// RulesMaySet reports whether a rule could give the node a label.
	RulesMaySet func(key string) bool
	// Pods returns an agent's pods on the node, or false if they have not been listed yet.
	Pods func(*Agent) ([]*Pod, bool)
}

// wants reports whether the agent should run on a node. known is false if that cannot be decided yet.
func (a *Agent) wants(info *NodeInfo) (wanted, known bool) {
	if len(a.Faults) > 0 {
		return false, false
	}
	known = len(a.policies) == 0 || !info.DevicesUnknown
	for _, name := range a.policies {
		if info.Labels.Has(v1alpha1.DeviceLabelPrefix + name) {
			return true, true
		}
	}
	for _, selector := range a.selectors {
		matches, decided := info.matches(selector)
		if matches {
			return true, true
		}
		known = known && decided
	}
	return false, known
}

// matches tests the node's labels against a selector. known is false if the answer depends on a label that may still appear.
func (info *NodeInfo) matches(selector labels.Requirements) (matches, known bool) {
	waiting := false
	for _, requirement := range selector {
		if info.awaits(requirement.Key()) {
			waiting = true
		} else if !requirement.Matches(info.Labels) {
			return false, true
		}
	}
	if waiting {
		return false, false
	}
	return true, true
}

// awaits reports whether an absent label may still appear when a missing report arrives.
func (info *NodeInfo) awaits(key string) bool {
	switch {
	case info.Labels.Has(key):
		return false
	case strings.HasPrefix(key, v1alpha1.DeviceLabelPrefix):
		return info.DevicesUnknown
	}
	return info.FeaturesUnknown && (strings.Contains(key, nfd.FeatureLabelNs+"/") || info.RulesMaySet(key))
}

// Desired returns the labels and annotations that the agents want on a node, and the start-up taints to remove.
func (s *Set) Desired(instance string, info NodeInfo, now time.Time) node.Desired {
	b := builder{
		Desired: node.Desired{Owner: node.NewOwner("agent").In(instance), Labels: map[string]string{}, Annotations: map[string]string{}},
		info:    &info, now: now, frozen: sets.New[string](), starting: map[string]bool{},
	}
	orphaned := s.selected.Clone()
	for _, a := range s.agents {
		orphaned.Delete(a.RunLabel())
		done := b.add(a)
		if taint := a.Spec.StartupTaint; taint != "" {
			b.starting[taint] = b.starting[taint] || !done // Several agents may share a taint.
		}
	}
	for taint, needed := range b.starting {
		if !needed {
			b.removeTaint(taint)
		}
	}
	// Removing a deleted agent's run label would delete the pods of any DaemonSet that still selects on it.
	b.Frozen = func(key node.Key) bool { return b.frozen.Has(key.Name) || orphaned.Has(key.Name) }
	return b.Desired
}

// builder accumulates the desired state of one node, agent by agent.
type builder struct {
	node.Desired
	info *NodeInfo
	now  time.Time

	frozen   sets.Set[string] // keys that keep their current value
	starting map[string]bool  // by taint, whether an agent still needs it
}

// removeTaint removes a taint, whatever its effect, by adopting it: package node removes adopted keys that are not desired.
func (b *builder) removeTaint(key string) {
	for _, effect := range node.TaintEffects {
		b.Adopted = append(b.Adopted, node.TaintKey(corev1.Taint{Key: key, Effect: effect}))
	}
}

// add adds one agent's labels and annotations, and reports whether its start-up taint can be removed.
func (b *builder) add(a *Agent) (done bool) {
	wanted, known := a.wants(b.info)
	pods, podsKnown := b.info.Pods(a)
	if known {
		b.setRunLabel(a, wanted, !podsKnown || len(pods) > 0)
	} else {
		// The agent keeps running where it is. The ready label describes its pod, so that label is still updated.
		b.frozen.Insert(a.RunLabel())
	}
	switch {
	case known && !wanted:
		return true
	case !podsKnown:
		b.frozen.Insert(a.ReadyLabel(), bootPrefix+a.Name)
		return false
	case !known && !b.info.Node.Labels.Has(a.RunLabel()) && !b.info.Node.Labels.Has(a.ReadyLabel()):
		return false // The agent does not run here, and may yet be wanted.
	}
	return b.setReadyLabel(a, pods) && len(a.Faults) == 0
}

// setRunLabel sets or withholds the run label, and removes a restart request that has been carried out.
func (b *builder) setRunLabel(a *Agent, wanted, mayHavePods bool) {
	b.Adopted = append(b.Adopted, node.Key{Kind: node.Label, Name: a.RunLabel()}) // Adopt the run label, which a node pool may have set.

	// A restart withholds the run label until the pods have gone. The request and the label are its whole state, so a new leader can
	// continue it.
	request := v1alpha1.RestartAnnotationPrefix + a.Name
	stillRuns := b.info.Node.Labels.Has(a.RunLabel()) || mayHavePods
	restarting := wanted && b.info.Node.Annotations.Has(request) && stillRuns
	if !restarting {
		b.Adopted = append(b.Adopted, node.Key{Kind: node.Annotation, Name: request})
	}
	if wanted && !restarting {
		b.Labels[a.RunLabel()] = "true"
	}
}

// setReadyLabel sets, keeps or withdraws the ready label of a wanted agent, and reports whether it is ready now.
func (b *builder) setReadyLabel(a *Agent, pods []*Pod) bool {
	state := b.info.Node
	record := a.bootRecordOf(state, b.now)
	pod, recheck := record.current(state, pods, b.now)
	b.RecheckBy(recheck)
	switch {
	case pod != nil:
		record = bootRecord{ID: state.BootID, Started: pod.Started}
		b.Labels[a.ReadyLabel()] = pod.Variant
	case record.Started.IsZero(): // The agent has never been ready here.
		return false
	case !record.Rebooted.IsZero(): // A reboot withdraws the label at once.
	case a.Spec.OnNotReady != v1alpha1.OnNotReadyWithdraw:
		record.Unready = time.Time{}
		b.frozen.Insert(a.ReadyLabel())
	default:
		if record.Unready.IsZero() {
			record.Unready = b.now.UTC().Truncate(time.Millisecond)
		}
		if due := record.Unready.Add(a.grace()); b.now.Before(due) {
			b.frozen.Insert(a.ReadyLabel())
			b.RecheckBy(due)
		}
	}
	b.Annotations[bootPrefix+a.Name] = record.String()
	return pod != nil
}
