package agent

import (
	"fmt"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// Explain says why the agent does or does not run on a node, as in "it is wanted there through the selector {gpu=true}, and its pod is not
// ready".
func (a *Agent) Explain(info NodeInfo) string {
	if len(a.Faults) > 0 {
		return "it is invalid, so its run label and start-up taint stay as they are: " + a.Faults[0].Error()
	}
	wanted, decided := a.wants(&info)
	switch {
	case !decided:
		return "the node's report is missing, so it is not known whether it is wanted there"
	case !wanted:
		return "no entry of spec.nodes picks the node"
	}
	// An entry of spec.nodes names either a DevicePolicy or a selector. Describe one that picks the node; any will do.
	picked := ""
	for _, name := range a.policies {
		if info.Labels.Has(v1alpha1.DeviceLabelPrefix + name) { // A node has this label if it has devices of the policy.
			picked = "the devices of the policy " + name
		}
	}
	for _, requirements := range a.selectors {
		if selector := labels.NewSelector().Add(requirements...); selector.Matches(info.Labels) {
			picked = fmt.Sprintf("the selector {%s}", selector)
		}
	}
	return "it is wanted there through " + picked + a.progress(&info)
}

// progress returns the end of the explanation, which says how far the agent's pod on the node has come.
func (a *Agent) progress(info *NodeInfo) string {
	switch pods, podsListed := info.Pods(a); {
	case info.Node.Annotations.Has(v1alpha1.RestartAnnotationPrefix + a.Name):
		return ", and is being restarted"
	case !podsListed:
		return ""
	case len(pods) == 0:
		return ", and DaemonSet " + a.DaemonSetKey() + " has no pod on it"
	case readyPod(pods) == nil:
		return ", and its pod is not ready"
	default:
		return ", and its pod is ready with the variant " + readyPod(pods).Variant
	}
}
