package adopt

import (
	"fmt"
	"math"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// A workload's hardware may already be served by a policy that the workload cannot reuse, for example because that policy puts
// the device at another path. This file decides whether the new policy may take the hardware over, and at what priority.

// outrank raises the priority of spec, the new policy, until it wins its hardware from the policies that serve that on a host now.
// Each of uses is a path of the host that the workload reaches, such as /dev/ttyUSB0.
func (a *adoptionBuilder) outrank(h *Host, uses []pathUse, spec *policy.Spec) error {
	for _, u := range uses {
		for i := range h.resources {
			if err := a.takeFrom(h, &h.resources[i], u, spec); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeFrom raises spec's priority above that of one resource's policy, if both need the hardware of a use and cannot share it.
// It fails if taking the hardware would harm a pod, or lift a restriction to some namespaces.
func (a *adoptionBuilder) takeFrom(h *Host, resource *v1alpha1.Resource, u pathUse, spec *policy.Spec) error {
	found := h.paths[u.hostPath] // the device files that the path leads to on this host
	device := deviceWith(resource, found.files...)
	if device == nil {
		return nil // The resource has none of this hardware.
	}
	if refusal := a.namespaceRefusal(resource.Name); refusal != "" { // The resource is kept for other namespaces than the workload's.
		return fmt.Errorf("%s, which has %s", refusal, u.hostPath)
	}
	isAllInOne := device.ID == deviceid.All // Under allocation: All, one device has all of a policy's hardware.
	bothShare := device.Shares > 1 && sharesOf(spec) > 1
	if bothShare && !isAllInOne {
		return nil // Both policies can serve the hardware.
	}
	// A policy with allocation: All, or for a directory, gives up a file that another policy selects, whatever the priorities.
	servesDirectory := !isAllInOne && device.Nodes[0].Type == directory // Nodes are the device's files, and deviceWith has found one.
	if isAllInOne || servesDirectory {
		a.note("%s leaves the policy %s for one of its own", u.hostPath, resource.Policy)
		for _, holder := range device.Holders {
			a.note("pod %s/%s has %s through the policy %s: restart it after you apply this, or the new pod waits",
				holder.Namespace, holder.Pod, u.hostPath, resource.Policy)
		}
		return nil
	}
	if len(device.Holders) > 0 {
		holder := device.Holders[0]
		return fmt.Errorf("pod %s/%s holds %s on %s, under the policy %s: give that more shares, or end the pod",
			holder.Namespace, holder.Pod, u.hostPath, h.Node.Name, resource.Policy)
	}
	if found.isDirectory { // The new policy is for a directory, so it would give up the file, whatever its priority.
		return fmt.Errorf("the policy %s serves part of %s on %s with one share: give it more", resource.Policy, u.hostPath, h.Node.Name)
	}
	priority := a.adopter.specOf(resource).Priority
	if priority < math.MaxInt32 {
		priority++
	}
	spec.Priority = max(spec.Priority, priority)
	a.note("%s is taken from the policy %s, through which the container would not be sure to find it at %s",
		u.hostPath, resource.Policy, u.containerPath)
	return nil
}
