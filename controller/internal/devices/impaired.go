package devices

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// Key identifies a device on a node.
type Key struct{ Resource, ID string }

// ImpairedDevice is a held device that its holders may be unable to use, or have been without.
type ImpairedDevice struct {
	v1alpha1.Device
	Resource    string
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
				d.Nodes, d.NUMA = nil, nil
				all = append(all, ImpairedDevice{Device: d, Resource: r.Name, ReplacePods: r.ReplacePods})
			}
		}
	}
	// Replacing a pod cannot get it a withdrawn device, so list one only if a holder can reach other hardware, or is forbidden to start.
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

func isImpaired(d *v1alpha1.Device) bool {
	for _, h := range d.Holders {
		if !d.Healthy || d.Conflict || h.Losses > 0 || h.Broken != nil {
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

// Replaceable reports whether a pod's controller is certain to replace it. A Job may count the loss as a failure instead, and nothing is
// known about other kinds.
func Replaceable(owner *metav1.OwnerReference) bool {
	return owner != nil && slices.Contains([]string{"ReplicaSet", "StatefulSet", "DaemonSet", "ReplicationController"}, owner.Kind)
}

// Recovered reports whether a resource is registered with the kubelet, has a healthy device, and is set to `recovery: ReplacePods`.
func (r *Report) Recovered(name string) bool {
	for _, res := range r.resources {
		if res.name == name && res.registered && res.replacePods && res.healthy > 0 {
			return true
		}
	}
	return false
}
