// Package autoscale predicts, for autoscalers, what nodefit will add to a node that does not exist yet. It does no I/O.
package autoscale

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// Pool is a group of nodes that are alike, and that an autoscaler grows and shrinks.
type Pool struct {
	fleet.Install
	// Labels are the labels that the pool gives its nodes.
	Labels   labels.Set
	Policies []*v1alpha1.DevicePolicy
	Agents   []*agent.Agent
	// FeatureLabels makes the template include the labels under feature.node.kubernetes.io, which are many.
	FeatureLabels bool

	// A member is a node that the pool has now. common is what nodefit has added to every member, and commonLabels are
	// the labels of any origin that every member has. Both are nil until the pool has a member.
	common       *Template
	commonLabels labels.Set
}

// AddMember adds a node that the pool has now. Set the pool's Install first.
func (p *Pool) AddMember(n *corev1.Node, report *v1alpha1.NodeDevices) {
	t := p.observe(n, report)
	if p.common == nil {
		p.common = t
		p.commonLabels = maps.Clone(n.Labels)
		return
	}
	p.common.intersect(t)
	keepCommon(p.commonLabels, n.Labels)
}

// Template is what nodefit adds to every node of a pool.
type Template struct {
	Resources corev1.ResourceList `json:"resources"`
	Labels    map[string]string   `json:"labels"`
	Taints    []corev1.Taint      `json:"taints,omitempty"`
	// StartupTaints are the taints that a node must register with, and that nodefit removes.
	StartupTaints []corev1.Taint `json:"startupTaints,omitempty"`
	// Notes say what could not be predicted.
	Notes []string `json:"notes,omitempty"`
}

func newTemplate() *Template {
	return &Template{Resources: corev1.ResourceList{}, Labels: map[string]string{}}
}

// Template returns what all members have in common. For a pool with no members, it predicts that from the policies.
func (p *Pool) Template() *Template {
	t := p.common
	nodeLabels := p.commonLabels
	if t == nil {
		t = newTemplate()
		nodeLabels = labels.Merge(labels.Set{corev1.LabelOSStable: "linux"}, p.Labels)
		p.predict(t, nodeLabels)
	}
	p.addAgents(t, labels.Merge(nodeLabels, t.Labels))
	if !p.FeatureLabels {
		maps.DeleteFunc(t.Labels, func(key, _ string) bool { return strings.HasPrefix(key, nfd.FeatureLabelNs+"/") })
	}
	slices.Sort(t.Notes)
	t.Notes = slices.Compact(t.Notes)
	return t
}

// observe returns what nodefit has added to a member, except for agents' labels, which change over time.
func (p *Pool) observe(n *corev1.Node, report *v1alpha1.NodeDevices) *Template {
	t := newTemplate()
	// Plan to prune the Node, which means to take off all that nodefit has put there. Each change is then one key that
	// nodefit owns, and its old value is the value that the Node has now.
	prune := node.NewPrunePlan(node.NewState(n), p.Instance, p.WithFeatures)
	for _, c := range prune.Changes() {
		switch c.Kind {
		case node.Label:
			isAgentLabel := strings.HasPrefix(c.Name, v1alpha1.RunLabelPrefix) || strings.HasPrefix(c.Name, v1alpha1.ReadyLabelPrefix)
			if !isAgentLabel {
				t.Labels[c.Name] = *c.Old
			}
		case node.Resource:
			if amount := n.Status.Capacity[corev1.ResourceName(c.Name)]; !amount.IsZero() {
				t.Resources[corev1.ResourceName(c.Name)] = amount
			}
		case node.Taint:
			key, effect, _ := strings.Cut(c.Name, ":")
			t.Taints = append(t.Taints, corev1.Taint{Key: key, Value: *c.Old, Effect: corev1.TaintEffect(effect)})
		default:
		}
	}
	p.addDevices(t, report)
	return t
}

// intersect keeps in t only what other has too, and the smaller amount of each resource.
// An autoscaler that expects more than a node provides adds useless nodes.
func (t *Template) intersect(other *Template) {
	for name := range sets.KeySet(t.Resources).Union(sets.KeySet(other.Resources)) {
		mine, theirs := t.Resources[name], other.Resources[name]
		if mine.Cmp(theirs) != 0 {
			t.note("The nodes differ in %s, so the least is given. Pick one pool with --selector.", name)
		}
		if mine.Cmp(theirs) > 0 {
			t.Resources[name] = theirs
		}
		if mine.IsZero() || theirs.IsZero() {
			delete(t.Resources, name)
		}
	}
	keepCommon(t.Labels, other.Labels)
	t.Taints = slices.DeleteFunc(t.Taints, func(taint corev1.Taint) bool { return !slices.Contains(other.Taints, taint) })
}

// keepCommon deletes from kept each key that other lacks, or has with another value.
func keepCommon(kept, other map[string]string) {
	maps.DeleteFunc(kept, func(key, value string) bool {
		theirs, has := other[key]
		return !has || theirs != value
	})
}

// addAgents adds two things for each NodeAgent that would run on a node with these labels: the run label, which the agent's
// DaemonSet selects on, and the startup taint, which keeps other pods off until the agent is ready.
func (p *Pool) addAgents(t *Template, nodeLabels labels.Set) {
	newNode := agent.NodeInfo{
		Node:   node.NewState(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Labels: nodeLabels}}),
		Labels: nodeLabels,
		Pods:   func(*agent.Agent) ([]*agent.Pod, bool) { return nil, true }, // A new node has no pods.
	}
	// Only the run labels are used, so neither the cluster's DaemonSets nor the time is given.
	desired := agent.NewSet(p.Agents, nil).Desired(p.Instance, newNode, time.Time{})
	for _, a := range p.Agents {
		value, wanted := desired.Labels[a.RunLabel()]
		if !wanted {
			continue
		}
		t.Labels[a.RunLabel()] = value
		taint := corev1.Taint{Key: a.Spec.StartupTaint, Effect: corev1.TaintEffectNoSchedule}
		if taint.Key != "" && !slices.Contains(t.StartupTaints, taint) {
			t.StartupTaints = append(t.StartupTaints, taint)
		}
		if a.Spec.Workloads != nil {
			t.addWorkloads(a)
		}
	}
}

// addWorkloads is for the pods that need an agent. Depending on the agent's spec.workloads.steer, they find a node by a resource or
// by the agent's ready label. addWorkloads adds that label, and notes what an autoscaler cannot foresee.
func (t *Template) addWorkloads(a *agent.Agent) {
	w := a.Spec.Workloads
	switch w.Steer {
	case v1alpha1.SteerNone:
	case v1alpha1.SteerResource:
		if _, has := t.Resources[corev1.ResourceName(w.ResourceName)]; !has {
			t.note("The pods of NodeAgent %s request %s, which is not in the template. Add it yourself, unless DRA serves it.", a.Name, w.ResourceName)
		}
	default: // The pods select the ready label.
		t.Labels[a.ReadyLabel()] = cmp.Or(w.Variant, v1alpha1.DefaultVariant)
		t.note("The pods of NodeAgent %s require a label that Karpenter cannot foresee. There, give it steer: None.", a.Name)
	}
	if a.Spec.StartupTaint == "" {
		t.note("NodeAgent %s has no startupTaint, so nothing tells pods or an autoscaler that a new node is still starting.", a.Name)
	}
}

func (t *Template) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}
