package doctor

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/devices"
)

// checkReports checks each node's reports. It skips a node that has no NodeDevices and that nodefit's DaemonSet does not select.
func checkReports(f *facts, c *Check) {
	for _, s := range f.nodes {
		isLeftOut := f.daemonSet != nil && agent.Mismatch(s.Node, &f.daemonSet.Spec.Template.Spec) != ""
		if isLeftOut && s.devices == nil {
			continue
		}
		fix := "Fix the node's pod"
		if isReady(s.pod) {
			fix = fmt.Sprintf("Run kubectl logs --namespace %s %s --container companion", s.pod.Namespace, s.pod.Name)
		}
		if s.leftOver {
			c.add(Error, s.Name, fix, "a report is of an earlier Node with this name, and is ignored")
		}
		if s.devices == nil && !s.leftOver {
			c.add(Error, s.Name, fix, "the NodeDevices is missing, so the node's device labels stay as they are")
		}
		if f.WithFeatures && !s.hasFeatures && !s.leftOver {
			c.add(Error, s.Name, fix+"; or take core.noPublish out of plugin.config.", "the NodeFeature is missing, so what rules gave the node stays as it is")
		}
		if s.devices != nil {
			s.checkDevices(f, c, fix)
		}
	}
}

// checkDevices checks the node's NodeDevices. fix is the advice for a report that is not kept up to date.
func (s *nodeInfo) checkDevices(f *facts, c *Check, fix string) {
	report := &s.devices.Status
	for _, p := range f.policies {
		selector, err := p.NodeSelector()
		selectsNode := err == nil && selector.Matches(labels.Set(s.Labels))
		if selectsNode && !hasObserved(report, p) {
			c.add(Warning, s.Name, "If that lasts: "+fix, "the report is stale: it lacks the last edit of DevicePolicy %s", p.Name)
		}
	}
	for _, r := range report.Resources {
		if !r.Registered && r.DRA {
			c.add(Error, s.Name, "Check that the kubelet is running, kubelet.rootDir, and the node's problems.", "%s is not offered through DRA", r.Name)
		} else if !r.Registered {
			c.add(Error, s.Name, "Check that the kubelet is running, and kubelet.devicePluginDir.", "%s is not registered with the kubelet", r.Name)
		}
	}
	for _, h := range report.Hardware {
		if h.Cordon != "" {
			c.add(Warning, s.Name, "When it is mended, run kubectl nodefit uncordon NODE "+h.ID, "%s is cordoned: %s", h.ID, h.Cordon)
		}
	}
	s.checkHolders(c)
	s.checkProblems(c)
}

func (s *nodeInfo) checkHolders(c *Check) {
	for _, r := range slices.Concat(s.devices.Status.Resources, s.devices.Status.Withdrawn) {
		for _, d := range r.Devices {
			for _, h := range d.Holders {
				if devices.ReachesWrongHardware(h) {
					c.add(Error, s.Name, "Delete the pod.", "pod %s/%s can reach hardware that is not its own: %s", h.Namespace, h.Pod, h.Broken.Message)
				} else if h.Broken != nil {
					c.add(Warning, s.Name, "Delete the pod.", "pod %s/%s cannot use device %s of %s: %s", h.Namespace, h.Pod, d.ID, r.Name, h.Broken.Message)
				}
			}
		}
	}
}

func (s *nodeInfo) checkProblems(c *Check) {
	const (
		runtimeFix     = "Check that the container runtime is running, and set runtime.socket, or the plugin's --runtime-socket, to its socket."
		holdersUnknown = "it is not known who holds devices, and running containers do not follow their hardware"
	)
	// Unknown holders get a warning of their own, unless one of the problems explains them.
	mustWarnOfHolders := !s.devices.Status.HoldersKnown
	for _, p := range s.devices.Status.Problems {
		switch p.Source {
		case policy.RuntimeSource:
			mustWarnOfHolders = false
			c.add(Warning, s.Name, runtimeFix, "%s: %s: %s", holdersUnknown, p.Source, p.Reason)
		case policy.ReleaseSource:
			mustWarnOfHolders = false
			c.add(Warning, s.Name, "Run the same release of both. Devices are served meanwhile, but holders may be missing.", "%s", p.Reason)
		default:
			c.add(Warning, s.Name, "Fix it on the node or in the chart's values. Its last good values are kept until then.", "%s: %s", p.Source, p.Reason)
		}
	}
	if mustWarnOfHolders {
		c.add(Warning, s.Name, runtimeFix, "%s", holdersUnknown)
	}
}

// hasObserved reports whether a node has served or refused the current generation of a policy.
func hasObserved(report *v1alpha1.NodeDevicesStatus, p *v1alpha1.DevicePolicy) bool {
	for _, r := range report.Resources {
		if r.Policy == p.Name && r.Generation >= p.Generation {
			return true
		}
	}
	for _, r := range report.Refusals {
		if r.Policy == p.Name && r.Generation >= p.Generation {
			return true
		}
	}
	return false
}
