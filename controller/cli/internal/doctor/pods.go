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

func checkPods(f *facts, c *Check) {
	if f.Controller == nil || f.Controller.Status.ReadyReplicas == 0 {
		for _, name := range f.gatedPods {
			c.add(Error, name, "Fix the controller, or run nodefit-controller ungate.", "pods wait behind the gate %s, and no controller is there to lift it", f.Gate())
		}
	}
	for _, s := range f.nodes {
		for _, r := range s.resources() {
			s.checkUsers(c, &r, f.now)
		}
	}
}

// checkUsers compares the pods that request a resource with its holders.
func (s *nodeInfo) checkUsers(c *Check, r *v1alpha1.Resource, now time.Time) {
	holders := sets.New[string]()
	for _, d := range r.Devices {
		for _, h := range d.Holders {
			name := h.Namespace + "/" + h.Pod
			holders.Insert(name)
			if d.Conflict {
				c.add(Error, name, "Delete one of them.", "the kubelet has given one share of device %s of %s on %s to two pods", d.ID, r.Name, s.Name)
			}
		}
	}
	for _, u := range s.users {
		if s.devices.Status.HoldersKnown && u.shouldHold(r.Name, now) && !holders.Has(u.name) {
			c.add(Error, u.name, "Delete these pods, or drain their nodes. Their replacements get nodefit's IDs.",
				"pods hold %s under IDs that nodefit does not list, such as another plugin's, so that hardware can be handed out twice", r.Name)
		}
		if u.rejectedFor == r.Name {
			c.add(Warning, u.name, rejectedFix(r), "pods failed admission because %s was unavailable, as happens after a reboot", r.Name)
		}
	}
}

// shouldHold reports whether a pod has run with a resource for long enough to be in its node's report.
func (u user) shouldHold(resource string, now time.Time) bool {
	return !u.runningSince.IsZero() && now.Sub(u.runningSince) > reportDelay && slices.Contains(u.resources, resource)
}

func rejectedFix(r *v1alpha1.Resource) string {
	if r.ReplacePods {
		return "Delete them. nodefit deletes those that have a controller, once the node has a healthy device."
	}
	return fmt.Sprintf("Delete them. Without recovery: None in DevicePolicy %s, nodefit deletes those that have a controller.", r.Policy)
}
