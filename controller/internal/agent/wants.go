package agent

import (
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// NodeInfo is what is needed to decide whether an agent's DaemonSet should run on one node.
type NodeInfo struct {
	Node *node.State
	// Labels are the labels that the node will have once the changes from rules and device policies are applied.
	Labels labels.Labels
	// FeaturesUnknown and DevicesUnknown are true while the node has no NodeFeature or no NodeDevices, as on
	// a new node. The labels that derive from the missing report may still appear.
	FeaturesUnknown, DevicesUnknown bool
	// RulesMaySet reports whether some NodeFeatureRule could set a label with this key.
	RulesMaySet func(key string) bool
	// Pods returns an agent's pods on the node, or false if they have not been listed yet.
	Pods func(*Agent) ([]*Pod, bool)
}

// wants reports whether the agent should run on a node. decided is false if the agent is invalid, or if the answer depends on a
// report that the node has yet to make.
func (a *Agent) wants(info *NodeInfo) (wanted, decided bool) {
	if len(a.Faults) > 0 {
		return false, false
	}
	// spec.nodes picks nodes by DevicePolicy, or by label selector. A node that has devices of a policy has that policy's label.
	for _, name := range a.policies {
		if info.Labels.Has(v1alpha1.DeviceLabelPrefix + name) {
			return true, true
		}
	}
	mayMatchLater := len(a.policies) > 0 && info.DevicesUnknown
	for _, selector := range a.selectors {
		matches, selectorDecided := info.matches(selector)
		if matches {
			return true, true
		}
		if !selectorDecided {
			mayMatchLater = true
		}
	}
	return false, !mayMatchLater
}

// matches tests the node's labels against a selector. decided is false if the answer depends on a label that may still appear.
func (info *NodeInfo) matches(selector labels.Requirements) (matches, decided bool) {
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
	// A NodeFeature brings the labels under feature.node.kubernetes.io/ and its subdomains, and whatever rules make of its features.
	return info.FeaturesUnknown && (strings.Contains(key, nfd.FeatureLabelNs+"/") || info.RulesMaySet(key))
}
