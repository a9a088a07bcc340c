package doctor

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// reportDelay is how long a new pod may take to appear among the holders in a report.
const reportDelay = 30 * time.Second

// checkPods finds workloads in trouble: pods that are stuck behind nodefit's scheduling gate, and pods that did not get
// their devices properly.
func checkPods(f *facts, c *Check) {
	if f.target.Controller == nil || f.target.Controller.Status.ReadyReplicas == 0 {
		for _, name := range f.gatedPods {
			c.add(Error, name, "pods wait behind the gate %s, and no controller is there to lift it", f.target.Gate()).
				withFix("Fix the controller, or run nodefit-controller ungate.")
		}
	}
	for _, n := range f.nodes {
		for _, r := range n.currentResources() {
			n.checkRequesters(c, &r, f.now)
		}
	}
}

// checkRequesters compares the pods on a node that request a resource with the holders that the node reports for it.
func (n *nodeInfo) checkRequesters(c *Check, resource *v1alpha1.Resource, now time.Time) {
	holders := sets.New[string]()
	for _, device := range resource.Devices {
		for _, holder := range device.Holders {
			name := holder.Namespace + "/" + holder.Pod
			holders.Insert(name)
			if device.Conflict {
				c.add(Error, name, "the kubelet has given one share of device %s of %s on %s to two pods", device.ID, resource.Name, n.Name).
					withFix("Delete one of them.")
			}
		}
	}
	holdersKnown := n.nodeDevices.Status.HoldersKnown
	for _, pod := range n.requesters {
		if holdersKnown && pod.shouldHold(resource.Name, now) && !holders.Has(pod.name) {
			c.add(Error, pod.name, "pods hold %s under IDs that nodefit does not list, such as another plugin's, so that hardware can be handed out twice", resource.Name).
				withFix("Delete these pods, or drain their nodes. Their replacements get nodefit's IDs.")
		}
		if pod.rejectedFor == resource.Name {
			c.add(Warning, pod.name, "pods failed admission because %s was unavailable, as happens after a reboot", resource.Name).
				withFix(rejectedFix(resource))
		}
	}
}

// shouldHold reports whether a pod has run with a resource for long enough to be in its node's report.
func (r requester) shouldHold(resource string, now time.Time) bool {
	hasRunLongEnough := !r.runningSince.IsZero() && now.Sub(r.runningSince) > reportDelay
	return hasRunLongEnough && slices.Contains(r.resources, resource)
}

// rejectedFix returns the advice for pods that the kubelet failed at admission because a resource was unavailable.
func rejectedFix(r *v1alpha1.Resource) string {
	if r.ReplacePods {
		return "Delete them. nodefit deletes those that have a controller, once the node has a healthy device."
	}
	return fmt.Sprintf("Delete them. nodefit would delete those that have a controller, but DevicePolicy %s has its recovery set to None.", r.Policy)
}
