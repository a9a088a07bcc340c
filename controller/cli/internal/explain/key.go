// Package explain says why a Node has a key, and why a pod or DaemonSet does not fit on a node. It uses the
// controller's own decision functions, and does no I/O. The CLI prints its types as JSON.
package explain

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/internal/decide"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// Item is a label, annotation, resource or taint that a node has, or that something could give it.
type Item struct {
	node.Key
	// Value is nil if the node lacks the item.
	Value   *string  `json:"value,omitempty"`
	Reasons []string `json:"reasons"`
}

// Key explains every label, annotation, resource and taint of a node that has the given name. The name may omit a taint's effect,
// and the prefix feature.node.kubernetes.io/, which NodeFeatureRules add by default.
func Key(cs *forecast.ClusterState, n *node.State, name string) []Item {
	e := newExplainer(cs, cs.Cluster(), n)
	items := []Item{}
	for _, key := range candidates(name) {
		item := Item{Key: key, Value: valueOf(n, key), Reasons: e.reasons(key)}
		if len(item.Reasons) == 0 && item.Value == nil {
			continue
		}
		if change, isDue := e.dueChange(key); isDue {
			item.Reasons = append(item.Reasons,
				"the controller has yet to write "+change.String()+"; if that lasts, run kubectl nodefit doctor")
		} else if len(item.Reasons) == 0 {
			item.Reasons = []string{"no rule, policy or agent names it, so it is somebody else's"}
		}
		items = append(items, item)
	}
	return items
}

// candidates returns every key that a name may stand for.
func candidates(name string) (keys []node.Key) {
	names := []string{name}
	if !strings.Contains(name, "/") {
		names = append(names, nfd.FeatureLabelNs+"/"+name)
	}
	for _, name := range names {
		if hasTaintEffect := strings.Contains(name, ":"); hasTaintEffect {
			keys = append(keys, node.Key{Kind: node.Taint, Name: name})
			continue
		}
		for _, kind := range []node.Kind{node.Label, node.Annotation, node.Resource} {
			keys = append(keys, node.Key{Kind: kind, Name: name})
		}
		for _, effect := range node.TaintEffects {
			keys = append(keys, node.TaintKey(corev1.Taint{Key: name, Effect: effect}))
		}
	}
	return keys
}

// valueOf returns the value that a Node has for a key, or nil.
func valueOf(n *node.State, key node.Key) *string {
	var value string
	var has bool
	switch key.Kind {
	case node.Label:
		value, has = n.Labels.Lookup(key.Name)
	case node.Annotation:
		value, has = n.Annotations.Lookup(key.Name)
	case node.Resource:
		amount, present := n.Capacity[corev1.ResourceName(key.Name)]
		value, has = amount.String(), present
	case node.Taint:
		for _, taint := range n.Taints {
			if node.TaintKey(taint) == key {
				value, has = taint.Value, true
			}
		}
	}
	if !has {
		return nil
	}
	return &value
}

// explainer explains the keys of one node.
type explainer struct {
	// state has the objects of the whole cluster.
	state *forecast.ClusterState
	// cluster and snapshot are the inputs of the controller's decision: what all nodes share, and what is known of this node.
	cluster  *decide.Cluster
	snapshot decide.Snapshot
	// decision is what the controller would decide now. It is worked out on first use, since many nodes need no explanation.
	decision func() decide.Decision
}

func newExplainer(cs *forecast.ClusterState, cluster *decide.Cluster, n *node.State) *explainer {
	snapshot := cs.Snapshot(n)
	decision := sync.OnceValue(func() decide.Decision { return cluster.Decide(snapshot, cs.Now) })
	return &explainer{state: cs, cluster: cluster, snapshot: snapshot, decision: decision}
}

// dueChange returns the change to a key that the controller has yet to write.
func (e *explainer) dueChange(key node.Key) (node.Change, bool) {
	for _, change := range e.decision().Plan.Changes() {
		if change.Key == key {
			return change, true
		}
	}
	return node.Change{}, false
}

// reasons returns what rules, agents, policies and HostSetups have to do with a key.
func (e *explainer) reasons(key node.Key) []string {
	return slices.Concat(e.fromRules(key), e.fromAgents(key), e.fromPolicies(key), e.fromSetups(key))
}

// fromRules says which rule or NodeFeature sets a key, which are refused, and why each other rule that names the key does not set it.
func (e *explainer) fromRules(key node.Key) []string {
	if !strings.Contains(key.Name, "/") {
		return nil // Rules never set an unprefixed key.
	}
	input, _ := e.cluster.Input(e.snapshot) // Even with no NodeFeature, Trace finds the rules that could set the key.
	steps := e.cluster.Rules().Trace(input, key)
	result := e.decision().Rules
	if result == nil { // No rules were evaluated: they are off, or the node has no NodeFeature.
		// Blame the NodeFeature only for a key that it could have given: through a rule, or as one of its own labels.
		isFeatureLabel := key.Kind == node.Label && strings.HasPrefix(key.Name, nfd.FeatureLabelNs+"/")
		couldBeGiven := len(steps) > 0 || isFeatureLabel
		if rulesAreOn := e.state.Fleet.WithFeatures; rulesAreOn && couldBeGiven {
			return []string{"the node's NodeFeature is missing, so rules leave it as it is"}
		}
		return nil
	}
	return ruleReasons(key, result, steps)
}

// ruleReasons explains a key from the rules' result on a node. steps has the outcome of each rule that could set the key.
func ruleReasons(key node.Key, result *rule.Result, steps []rule.Step) (reasons []string) {
	setter, isSet := result.Sources[key] // The setter is a rule, unless its Report field has a NodeFeature's name.
	isSetByNodeFeature := isSet && setter.Report != ""
	if isSetByNodeFeature {
		reasons = append(reasons, setter.String()+" sets it, in spec.labels")
	}
	refused := map[rule.Source]bool{}
	for _, refusal := range result.Refusals {
		if isAbout(refusal, key) {
			reasons = append(reasons, refusal.Source.String()+" asks for it, and is refused: "+refusal.Reason)
			refused[refusal.Source] = true
		}
	}
	for _, step := range steps {
		if !refused[step.Source] {
			isSetter := isSet && setter == step.Source
			reasons = append(reasons, step.Source.String()+" "+describeStep(step, isSetter))
		}
	}
	return reasons
}

// isAbout reports whether a refusal names a key, with or without the rules' default prefix.
func isAbout(refusal rule.Refusal, key node.Key) bool {
	return refusal.Kind == key.Kind && (refusal.Item == key.Name || nfd.FeatureLabelNs+"/"+refusal.Item == key.Name)
}

// describeStep says what came of evaluating one rule. isSetter is true for the rule whose value the key gets.
func describeStep(step rule.Step, isSetter bool) string {
	switch {
	case isSetter && step.Field == "": // Field is the part of the rule that matched. A rule with no conditions has none.
		return "sets it, by matching every node"
	case isSetter:
		return "sets it, by " + step.Field
	case step.Verdict == rule.Matched:
		return "matches, but does not yield it or is overridden"
	case step.Verdict == rule.Unmatched:
		return "does not match: " + step.Detail
	case step.Verdict == rule.Frozen:
		return "is not evaluated, so it neither adds nor removes it: " + step.Detail
	}
	return "fails: " + step.Detail
}

// fromAgents explains a NodeAgent's keys: its run label, its ready label and, if the node has it, its startup taint.
func (e *explainer) fromAgents(key node.Key) (reasons []string) {
	for _, a := range e.state.Fleet.Agents.List() {
		isAgentLabel := key.Kind == node.Label && (key.Name == a.RunLabel() || key.Name == a.ReadyLabel())
		// A taint's name is key:effect, so an empty StartupTaint matches no taint.
		isAgentTaint := key.Kind == node.Taint && strings.HasPrefix(key.Name, a.Spec.StartupTaint+":")
		nodeHasTaint := isAgentTaint && valueOf(e.snapshot.Node, key) != nil
		if isAgentLabel || nodeHasTaint {
			reasons = append(reasons, "NodeAgent "+a.Name+": "+a.Explain(e.decision().NodeInfo))
		}
	}
	isRunLabel := key.Kind == node.Label && strings.HasPrefix(key.Name, v1alpha1.RunLabelPrefix)
	if reasons == nil && isRunLabel {
		return []string{"there is no such NodeAgent; a node that has the label keeps it while a DaemonSet selects on it"}
	}
	slices.Sort(reasons)
	return reasons
}

// fromPolicies explains a DevicePolicy's label or resource from the node's NodeDevices. If that report says nothing of the key,
// fromPolicies says why each policy for the key is not served there.
// The report lists refused policies too, so a policy that is not in it is taken not to select the node.
func (e *explainer) fromPolicies(key node.Key) (reasons []string) {
	if report := e.snapshot.Devices; report != nil {
		if reasons := report.Explain(key); reasons != nil {
			return reasons
		}
	}
	for _, p := range e.state.Fleet.Policies.List() {
		if isKeyOf(p, key) { // The key is the policy's label or its resource.
			reason := "does not select the node"
			if e.snapshot.Devices == nil {
				reason = "may not be served there, since the node's NodeDevices is missing"
			} else if refusal := e.snapshot.Devices.Refusal(p.Name); refusal != "" {
				reason = "is refused there: " + refusal
			}
			reasons = append(reasons, fmt.Sprintf("DevicePolicy %s %s", p.Name, reason))
		}
	}
	slices.Sort(reasons)
	return reasons
}
