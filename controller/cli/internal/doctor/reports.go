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

// checkReports checks that each node has its reports, NodeDevices and NodeFeature, and passes on the faults that they describe.
// It skips a node that has no NodeDevices and that nodefit's DaemonSet does not select.
func checkReports(f *facts, c *Check) {
	for _, n := range f.nodes {
		// Mismatch says why a pod's selector or affinity rules a node out, or returns "".
		isLeftOut := f.daemonSet != nil && agent.Mismatch(n.Node, &f.daemonSet.Spec.Template.Spec) != ""
		if isLeftOut && n.nodeDevices == nil {
			continue
		}
		// The companion writes the reports, so its log is the place to look, provided that its pod is ready.
		fix := "Fix the node's pod"
		if isReady(n.nodePod) {
			fix = fmt.Sprintf("Run kubectl logs --namespace %s %s --container companion", n.nodePod.Namespace, n.nodePod.Name)
		}
		if n.hasLeftOverReport {
			c.add(Error, n.Name, "a report is of an earlier Node with this name, and is ignored").withFix(fix)
		}
		if n.nodeDevices == nil && !n.hasLeftOverReport {
			c.add(Error, n.Name, "the NodeDevices is missing, so the node's device labels stay as they are").
				withFix(fix)
		}
		if f.target.WithFeatures && !n.hasNodeFeature && !n.hasLeftOverReport {
			c.add(Error, n.Name, "the NodeFeature is missing, so what rules gave the node stays as it is").
				withFix(fix + "; or take core.noPublish out of plugin.config.")
		}
		if n.nodeDevices != nil {
			n.checkDevices(f, c, fix)
		}
	}
}

// checkDevices checks the node's NodeDevices. fix is the advice for a report that is not kept up to date.
func (n *nodeInfo) checkDevices(f *facts, c *Check, fix string) {
	report := &n.nodeDevices.Status
	for _, p := range f.policies {
		selector, err := p.NodeSelector()
		selectsNode := err == nil && selector.Matches(labels.Set(n.Labels))
		if selectsNode && !hasObserved(report, p) {
			c.add(Warning, n.Name, "the report is stale: it lacks the last edit of DevicePolicy %s", p.Name).
				withFix("If that lasts: " + fix)
		}
	}
	for _, r := range report.Resources {
		if !r.Registered && r.DRA {
			c.add(Error, n.Name, "%s is not offered through DRA", r.Name).
				withFix("Check that the kubelet is running, kubelet.rootDir, and the node's problems.")
		} else if !r.Registered {
			c.add(Error, n.Name, "%s is not registered with the kubelet", r.Name).
				withFix("Check that the kubelet is running, and kubelet.devicePluginDir.")
		}
	}
	for _, h := range report.Hardware {
		if h.Cordon != "" {
			c.add(Warning, n.Name, "%s is cordoned: %s", h.ID, h.Cordon).
				withFix("When it is mended, run kubectl nodefit uncordon NODE " + h.ID)
		}
	}
	n.checkHolders(c)
	n.checkProblems(c)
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

// checkHolders reports each pod that holds a device and cannot use it, or can reach other hardware. It includes the withdrawn
// resources, which no policy serves any more but which pods still hold.
func (n *nodeInfo) checkHolders(c *Check) {
	for _, r := range slices.Concat(n.nodeDevices.Status.Resources, n.nodeDevices.Status.Withdrawn) {
		for _, d := range r.Devices {
			for _, h := range d.Holders {
				// Broken is nil for a holder that is fine. Reaching the wrong hardware is one of the ways to be broken.
				if devices.ReachesWrongHardware(h) {
					c.add(Error, n.Name, "pod %s/%s can reach hardware that is not its own: %s", h.Namespace, h.Pod, h.Broken.Message).
						withFix("Delete the pod.")
				} else if h.Broken != nil {
					c.add(Warning, n.Name, "pod %s/%s cannot use device %s of %s: %s", h.Namespace, h.Pod, d.ID, r.Name, h.Broken.Message).
						withFix("Delete the pod.")
				}
			}
		}
	}
}

// checkProblems passes on the problems that the node reports, such as a container runtime that does not answer.
func (n *nodeInfo) checkProblems(c *Check) {
	const (
		runtimeFix     = "Check that the container runtime is running, and set runtime.socket, or the plugin's --runtime-socket, to its socket."
		holdersUnknown = "it is not known who holds devices, and running containers do not follow their hardware"
	)
	// If the node does not know which pods hold devices, that gets a warning of its own, unless a problem below gives the cause.
	mustWarnOfHolders := !n.nodeDevices.Status.HoldersKnown
	for _, p := range n.nodeDevices.Status.Problems {
		switch p.Source {
		case policy.RuntimeSource:
			mustWarnOfHolders = false
			c.add(Warning, n.Name, "%s: %s: %s", holdersUnknown, p.Source, p.Reason).withFix(runtimeFix)
		case policy.ReleaseSource: // The plugin and the companion are of different releases.
			mustWarnOfHolders = false
			c.add(Warning, n.Name, "%s", p.Reason).
				withFix("Run the same release of both. Devices are served meanwhile, but holders may be missing.")
		default:
			c.add(Warning, n.Name, "%s: %s", p.Source, p.Reason).
				withFix("Fix it on the node or in the chart's values. Its last good values are kept until then.")
		}
	}
	if mustWarnOfHolders {
		c.add(Warning, n.Name, "%s", holdersUnknown).withFix(runtimeFix)
	}
}
