package forecast

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
)

// A pod keeps a device that it holds, whatever becomes of the policy. But after some changes the pod could not get that device
// again. This file finds such pods.

// deprivedHolders returns the pods on a node that would keep their device, but could not get it again: either the node would stop
// offering the device, or the pod's namespace would lose the right to request it. a is the node's answer about the change, with the devices
// that would change and the pods that hold devices now.
func (a *answer) deprivedHolders(node string, before, after restrictions) (all []Pod) {
	lost := map[deviceKey]bool{}
	for _, d := range a.devices {
		lost[deviceKey{d.Resource, d.ID}] = d.Change == Lost
	}
	for _, h := range a.holders {
		var why string
		switch {
		case lost[h.device]:
			why = "the node no longer offers"
		case before.allow(h.device.resource, h.namespace) && !after.allow(h.device.resource, h.namespace):
			why = "its namespace may no longer request"
		default:
			continue
		}
		reason := fmt.Sprintf("it holds %s of %s, which %s", h.device.id, h.device.resource, why)
		all = append(all, Pod{Namespace: h.namespace, Name: h.name, Node: node, Fate: AtRisk, Reason: reason})
	}
	return all
}

// restrictions maps a resource to the lists of namespaces that may request it.
type restrictions map[string]policy.Restrictions

func (r restrictions) allow(resource, namespace string) bool {
	return r[resource].Refusal(resource, namespace) == ""
}

// holder is a pod with one of its devices.
type holder struct {
	namespace, name string
	device          deviceKey
}

func holdersIn(report *v1alpha1.NodeDevices) (all []holder) {
	for _, r := range report.Status.Resources {
		for _, d := range r.Devices {
			for _, h := range d.Holders {
				all = append(all, holder{h.Namespace, h.Pod, deviceKey{r.Name, d.ID}})
			}
		}
	}
	return all
}

// worstFatePerPod keeps one entry for each pod: the first in which the pod is deleted or evicted, or else the first of all.
func worstFatePerPod(pods []Pod) (kept []Pod) {
	for _, pod := range pods {
		i := slices.IndexFunc(kept, func(other Pod) bool { return other.Namespace == pod.Namespace && other.Name == pod.Name })
		if i < 0 {
			kept = append(kept, pod)
		} else if kept[i].Fate == AtRisk && pod.Fate != AtRisk {
			kept[i] = pod
		}
	}
	return kept
}
