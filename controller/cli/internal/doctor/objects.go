package doctor

import (
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/rule"
)

// These checks cover the objects that users write: DevicePolicies, NodeFeatureRules and NodeAgents. Each looks at the facts that were read
// from the cluster, and adds problems to its Check. The second argument of add names the node, and is "" for a problem that is on no node.

// checkPolicies reports the policies that are refused or not ready. It computes each policy's status from the nodes' reports,
// because the controller, which writes the stored status, may be down.
func checkPolicies(f *facts, c *Check) {
	var reports []*devices.Report
	for _, n := range f.nodes {
		if n.nodeDevices == nil {
			continue
		}
		reports = append(reports, devices.NewReport(n.nodeDevices))
		for _, r := range n.nodeDevices.Status.Refusals {
			if r.File != "" { // The policy is a file on the node, and has no DevicePolicy object.
				c.add(Error, n.Name, "%s is refused: %s", r.File, r.Reason).withFix("Fix the file on the node.")
			}
		}
	}
	for _, p := range f.policies {
		checkPolicy(c, p, reports)
	}
}

func checkPolicy(c *Check, p *v1alpha1.DevicePolicy, reports []*devices.Report) {
	// Only the stored status can tell that somebody else's DeviceClass is in the way: the nodes' reports do not show it.
	extended := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionExtendedResource)
	if extended != nil && extended.Reason == devices.ForeignDeviceClass {
		c.add(Warning, "", "DevicePolicy %s: %s", p.Name, extended.Message).
			withFix("Delete that class, or give the policy another resourceName.")
	}
	// The time only dates the conditions.
	conditions := devices.Status(p, reports, time.Time{}).Conditions
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady) // Status always sets this condition.
	switch {
	case meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionAccepted):
		c.add(Error, "", "DevicePolicy %s is refused: %s", p.Name, ready.Message).
			withFix("Edit it. Until then nodes serve its last good version, if any.")
	case ready.Status != metav1.ConditionTrue && ready.Reason != devices.NotRegistered: // checkReports covers NotRegistered.
		c.add(Warning, "", "DevicePolicy %s: %s", p.Name, ready.Message).
			withFix(fmt.Sprintf("Run kubectl nodefit devices NODE --resource %s", p.Name))
	}
}

func checkRules(f *facts, c *Check) {
	var compiled []*rule.Object
	for _, object := range f.rules {
		compiled = append(compiled, rule.Compile(object))
	}
	for _, defect := range rule.NewSet(compiled...).Defects() {
		c.add(Error, "", "%s", defect).withFix("Edit it. Until then the keys that it names stay as they are.")
	}
	// The brake is the controller's limit on mass removals from Nodes. Its ConfigMap says whether it is holding any back.
	if f.brake != nil && f.brake.Data[fleet.BrakeEngagedKey] == "true" {
		c.add(Warning, "", "the brake is on: changed reports would take something from too many nodes").
			withFix("Fix the reports; or, if they are right, run " + fleet.BrakeReleaseCommand(f.brake))
	}
}

func checkAgents(f *facts, c *Check) {
	for _, object := range f.agents {
		compiled := agent.Compile(object)
		for _, fault := range compiled.Faults {
			c.add(Error, "", "NodeAgent %s is invalid: %v", compiled.Name, fault).
				withFix("Edit it. Until then it changes no Node.")
		}
		ready := meta.FindStatusCondition(compiled.Status.Conditions, v1alpha1.ConditionReady)
		if len(compiled.Faults) > 0 || ready == nil || ready.Status == metav1.ConditionTrue {
			continue
		}
		status := Warning
		if meta.IsStatusConditionFalse(compiled.Status.Conditions, v1alpha1.ConditionAccepted) {
			status = Error
		}
		c.add(status, "", "NodeAgent %s: %s", compiled.Name, ready.Message).
			withFix("Run kubectl describe nodeagent " + compiled.Name)
	}
}
