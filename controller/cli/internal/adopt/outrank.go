package adopt

import (
	"fmt"
	"math"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// outrank lets a new policy win its hardware from the policies that serve that hardware now but cannot be reused.
func (a *adoption) outrank(h *Host, uses []use, spec *policy.Spec) error {
	for _, u := range uses {
		for i := range h.served {
			if err := a.takeFrom(h, &h.served[i], u, spec); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeFrom raises spec's priority above that of r's policy, if both need the hardware of u and cannot share it. It
// fails if taking the hardware would harm a pod, or lift a restriction to some namespaces.
func (a *adoption) takeFrom(h *Host, r *v1alpha1.Resource, u use, spec *policy.Spec) error {
	t := h.paths[u.hostPath]
	d := deviceWith(r, t.files...)
	if d == nil {
		return nil
	}
	if refusal := a.refusal(r.Name); refusal != "" {
		return fmt.Errorf("%s, which has %s", refusal, u.hostPath)
	}
	bothShare := d.Shares > 1 && sharesOf(spec) > 1
	if bothShare && d.ID != deviceid.All {
		return nil // Both policies can serve the hardware.
	}
	yieldsAtAnyPriority := d.ID == deviceid.All || d.Nodes[0].Type == directory
	if yieldsAtAnyPriority {
		a.note("%s leaves the policy %s for one of its own", u.hostPath, r.Policy)
		for _, holder := range d.Holders {
			a.note("pod %s/%s has %s through the policy %s: restart it after you apply this, or the new pod waits", holder.Namespace, holder.Pod, u.hostPath, r.Policy)
		}
		return nil
	}
	if len(d.Holders) > 0 {
		holder := d.Holders[0]
		return fmt.Errorf("pod %s/%s holds %s on %s, under the policy %s: give that more shares, or end the pod", holder.Namespace, holder.Pod, u.hostPath, h.Node.Name, r.Policy)
	}
	if t.isDirectory { // A policy for a directory leaves out another policy's file, whatever its priority.
		return fmt.Errorf("the policy %s serves part of %s on %s with one share: give it more", r.Policy, u.hostPath, h.Node.Name)
	}
	above := a.adopter.specOf(r).Priority
	if above < math.MaxInt32 {
		above++
	}
	spec.Priority = max(spec.Priority, above)
	a.note("%s is taken from the policy %s, through which the container would not be sure to find it at %s", u.hostPath, r.Policy, u.containerPath)
	return nil
}
