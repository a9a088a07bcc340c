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

// checkPolicies computes each policy's status itself, because the controller may be down.
func checkPolicies(f *facts, c *Check) {
	var reports []*devices.Report
	for _, s := range f.nodes {
		if s.devices == nil {
			continue
		}
		reports = append(reports, devices.NewReport(s.devices))
		for _, r := range s.devices.Status.Refusals {
			if r.File != "" {
				c.add(Error, s.Name, "Fix the file on the node.", "%s is refused: %s", r.File, r.Reason)
			}
		}
	}
	for _, p := range f.policies {
		checkPolicy(c, p, reports)
	}
}

func checkPolicy(c *Check, p *v1alpha1.DevicePolicy, reports []*devices.Report) {
	extended := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionExtendedResource)
	if extended != nil && extended.Reason == devices.ForeignDeviceClass {
		c.add(Warning, "", "Delete that class, or give the policy another resourceName.", "DevicePolicy %s: %s", p.Name, extended.Message)
	}
	conditions := devices.Status(p, reports, time.Time{}).Conditions
	ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady)
	switch {
	case meta.IsStatusConditionFalse(conditions, v1alpha1.ConditionAccepted):
		c.add(Error, "", "Edit it. Until then nodes serve its last good version, if any.", "DevicePolicy %s is refused: %s", p.Name, ready.Message)
	case ready.Status != metav1.ConditionTrue && ready.Reason != devices.NotRegistered: // checkReports covers NotRegistered.
		c.add(Warning, "", fmt.Sprintf("Run kubectl nodefit devices NODE --resource %s", p.Name), "DevicePolicy %s: %s", p.Name, ready.Message)
	}
}

func checkRules(f *facts, c *Check) {
	var compiled []*rule.Object
	for _, object := range f.rules {
		compiled = append(compiled, rule.Compile(object))
	}
	for _, defect := range rule.NewSet(compiled...).Defects() {
		c.add(Error, "", "Edit it. Until then the keys that it names stay as they are.", "%s", defect)
	}
	if f.brake != nil && f.brake.Data[fleet.BrakeEngagedKey] == "true" {
		c.add(Warning, "", "Fix the reports; or, if they are right, run "+fleet.BrakeReleaseCommand(f.brake), "the brake is on: changed reports would take something from too many nodes")
	}
}

func checkAgents(f *facts, c *Check) {
	for _, object := range f.agents {
		a := agent.Compile(object)
		for _, fault := range a.Faults {
			c.add(Error, "", "Edit it. Until then it changes no Node.", "NodeAgent %s is invalid: %v", a.Name, fault)
		}
		ready := meta.FindStatusCondition(a.Status.Conditions, v1alpha1.ConditionReady)
		if len(a.Faults) > 0 || ready == nil || ready.Status == metav1.ConditionTrue {
			continue
		}
		status := Warning
		if meta.IsStatusConditionFalse(a.Status.Conditions, v1alpha1.ConditionAccepted) {
			status = Error
		}
		c.add(status, "", "Run kubectl describe nodeagent "+a.Name, "NodeAgent %s: %s", a.Name, ready.Message)
	}
}
