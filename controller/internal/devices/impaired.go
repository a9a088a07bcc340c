package devices

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// With `recovery: ReplacePods`, the controller replaces pods that have lost the use of a device. This file picks out of a node's report
// the devices whose holders may need that.

// Key identifies a device on a node.
type Key struct{ Resource, ID string }

// ImpairedDevice is a held device that its holders may be unable to use now, or that has gone at some time while they held it.
type ImpairedDevice struct {
	v1alpha1.Device
	Resource string
	// ReplacePods is true if the device's policy has `recovery: ReplacePods`.
	ReplacePods bool
	// Withdrawn is true if no policy serves the resource any more.
	Withdrawn bool
}

// Key returns the device's key.
func (d *ImpairedDevice) Key() Key { return Key{d.Resource, d.ID} }

func impairedDevices(status *v1alpha1.NodeDevicesStatus) (all []ImpairedDevice) {
	for _, r := range status.Resources {
		for _, d := range r.Devices {
			if isImpaired(&d) {
				d.Nodes, d.NUMA = nil, nil // Recovery needs neither the device files nor the NUMA nodes.
				all = append(all, ImpairedDevice{Device: d, Resource: r.Name, ReplacePods: r.ReplacePods})
			}
		}
	}
	// Replacing a pod is usually no help with a withdrawn device, since a new pod could not get it. So list such a device only if a holder
	// can reach other hardware, or may not start because its namespace is forbidden to use the resource.
	for _, r := range status.Withdrawn {
		for _, d := range r.Devices {
			if slices.ContainsFunc(d.Holders, ReachesWrongHardware) || slices.ContainsFunc(d.Holders, isForbidden) {
				d.Nodes, d.NUMA = nil, nil
				all = append(all, ImpairedDevice{Device: d, Resource: r.Name, ReplacePods: r.ReplacePods, Withdrawn: true})
			}
		}
	}
	return all
}

// isImpaired reports whether a device has a holder that may be in trouble.
func isImpaired(d *v1alpha1.Device) bool {
	for _, h := range d.Holders {
		if !d.Healthy ||
			d.Conflict || // The kubelet has given one share to two pods.
			h.Losses > 0 || // The device has gone at least once while this pod held it.
			h.Broken != nil { // Only a new pod would have the right hardware.
			return true
		}
	}
	return false
}

// ReachesWrongHardware reports whether a holder can reach hardware that is not its own.
func ReachesWrongHardware(h v1alpha1.Holder) bool {
	return h.Broken != nil && h.Broken.Reason == v1alpha1.WrongHardware
}

func isForbidden(h v1alpha1.Holder) bool {
	return h.Broken != nil && h.Broken.Reason == v1alpha1.Forbidden
}

// Replaceable reports whether a pod's controller is certain to make a new pod if this one is removed. A Job may count the removal as a
// failure instead, and nothing is known about other kinds.
func Replaceable(owner *metav1.OwnerReference) bool {
	return owner != nil && slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"}, owner.Kind)
}

// Recovered reports whether it is worth replacing the pods that the kubelet rejected for lack of a resource. That is so if the resource is
// now registered with the kubelet, has a healthy device, and is set to `recovery: ReplacePods`.
func (r *Report) Recovered(name string) bool {
	for _, res := range r.resources {
		if res.name == name && res.registered && res.replacePods && res.healthy > 0 {
			return true
		}
	}
	return false
}
