package decide

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// Snapshot is what is known of one node.
type Snapshot struct {
	Node     *node.State
	Features []*rule.Report  // its NodeFeatures
	Devices  *devices.Report // its NodeDevices, or nil if that is missing
	// AgentPods returns an agent's pods on the node. It returns false until their cache has synced.
	AgentPods func(*agent.Agent) ([]*agent.Pod, bool)
	// Keep lists keys that must stay on the Node even if no rule produces them any more. It comes from the limit on mass removals.
	Keep sets.Set[node.Key]
}

// SnapshotOf returns what the caches know of a node.
func SnapshotOf(f *fleet.Fleet, state *node.State) Snapshot {
	return Snapshot{
		Node: state, Features: f.FeaturesOf(state), Devices: f.DevicesOf(state),
		AgentPods: func(a *agent.Agent) ([]*agent.Pod, bool) { return f.PodsOf(a, state.Name) },
	}
}

// Decision is what should happen to one node, and why.
type Decision struct {
	Plan *node.Plan
	// Rules is the result of the NodeFeatureRules, or nil if the node's own NodeFeature is missing. Its refusals include the outputs that
	// were not written because somebody else has set the same key on the Node.
	Rules *rule.Result
	// NodeInfo is the input from which the NodeAgents' labels were decided.
	NodeInfo agent.NodeInfo
}

// Decide works out what rules, devices and agents want on a node, and plans the writes. Keys that derive from a missing report stay as
// they are.
func (c *Cluster) Decide(s Snapshot, now time.Time) Decision {
	decision := Decision{Rules: c.Evaluate(s)}
	var desired []node.Desired
	if decision.Rules != nil {
		// A Frozen key stays as it is on the Node. Those are the keys in Keep, and those that a rule with a defect might have decided.
		desired = append(desired, node.Desired{
			Owner:       c.RulesOwner(),
			Labels:      decision.Rules.Labels,
			Annotations: decision.Rules.Annotations,
			Resources:   decision.Rules.Resources,
			Taints:      decision.Rules.Taints,
			Frozen:      func(key node.Key) bool { return s.Keep.Has(key) || decision.Rules.IsFrozen(key) },
		})
	}
	if s.Devices != nil {
		desired = append(desired, s.Devices.Desired(c.install.Instance))
	}
	decision.Plan = node.NewPlan(s.Node, now, desired...)
	c.planSetup(decision.Plan, s, now)
	// Agents come last, so that a label and the agent that it calls for arrive in one write.
	decision.NodeInfo = agent.NodeInfo{
		Node:            s.Node,
		Labels:          decision.Plan.Outcome(), // the labels as the plan so far leaves them
		Pods:            s.AgentPods,
		RulesMaySet:     c.rules.MaySetLabel,
		FeaturesUnknown: c.install.WithFeatures && decision.Rules == nil,
		DevicesUnknown:  s.Devices == nil,
	}
	decision.Plan.Add(now, c.agents.Desired(c.install.Instance, decision.NodeInfo, now))

	if decision.Rules != nil {
		refuseForeign(decision.Rules, decision.Plan.Foreign)
	}
	return decision
}

// planSetup adds the label that runs nodefit-setup on the nodes that need it. If host setup has been turned off, it removes that label,
// and also the annotation that gives a node its turn to undo a HostSetup.
func (c *Cluster) planSetup(plan *node.Plan, s Snapshot, now time.Time) {
	instance := c.install.Instance
	if c.install.WithSetup {
		plan.Add(now, devices.SetupLabel(instance, c.setups, plan.Outcome(), s.Devices))
	} else if s.Node.Labels.Has(v1alpha1.SetupLabel) {
		// An owner that desires nothing loses the keys that it has set.
		noLabel := node.Desired{Owner: devices.SetupOwner(instance)}
		noTurns := devices.RestoreTurns{}.Desired(instance, s.Node.Name)
		plan.Add(now, noLabel, noTurns)
	}
}

// refuseForeign adds a refusal for each output of rules that is in foreign: the keys that the plan left alone, because they belong to
// somebody else.
func refuseForeign(result *rule.Result, foreign []node.Key) {
	for _, key := range foreign {
		if source, ok := result.Sources[key]; ok {
			result.Refusals = append(result.Refusals, rule.Refusal{
				Source: source, Kind: key.Kind, Item: key.Name, Reason: "the Node has it already, from somebody else",
			})
		}
	}
}

// Rules returns the cluster's rules.
func (c *Cluster) Rules() *rule.Set { return c.rules }

// Input returns what rules see of a node, and false if its own NodeFeature is missing.
func (c *Cluster) Input(s Snapshot) (rule.Input, bool) {
	reports := s.Features
	if c.trusted != nil { // Only the NodeFeatures in these namespaces count. nil trusts every namespace.
		reports = slices.DeleteFunc(slices.Clone(reports), func(r *rule.Report) bool { return !c.trusted.Has(r.Namespace) })
	}
	return rule.Merge(c.install.Namespace, reports)
}

// Evaluate runs the rules on a node. It returns nil if the node's own NodeFeature is missing.
func (c *Cluster) Evaluate(s Snapshot) *rule.Result {
	input, ok := c.Input(s)
	if !ok {
		return nil
	}
	result := c.rules.Evaluate(input, c.limits(s.Devices))
	result.Refusals = append(result.Refusals, input.Refusals()...)
	return result
}

// limits returns the configured limits. They also forbid rules to set a resource that a DevicePolicy advertises, whether the
// policy is in the cluster or in a file on the node.
func (c *Cluster) limits(report *devices.Report) rule.Limits {
	limits := c.Config.Limits()
	limits.Advertiser = func(resource string) (string, bool) {
		if name, ok := c.advertisers[resource]; ok || report == nil {
			return name, ok
		}
		return report.Advertiser(resource)
	}
	return limits
}
