package device

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// Cordon takes a piece of hardware out of service, as kubectl cordon does a node: no new pod gets it. It is stored as JSON.
type Cordon struct {
	// ID names the hardware, such as usb:0001. It is one of the IDs in [Device.Hardware].
	ID     string `json:"id"`
	Reason string `json:"reason"`
	// USB is the name of a cordoned USB device, with its port. If a twin with the same serial number is plugged in, the cordoned device
	// therefore keeps its ID.
	USB hardware.USBName `json:"usb,omitzero"`
}

// IsAmong reports whether any of a device's Hardware is cordoned. It needs only the IDs, so it works for a device that has gone.
func (d *Device) IsAmong(cordons []Cordon) bool {
	return slices.ContainsFunc(cordons, func(c Cordon) bool { return slices.Contains(d.Hardware, c.ID) })
}

// hardwareOf returns the IDs of the hardware that a device has for itself. They do not depend on the policy.
func hardwareOf(d *Device) (ids []string) {
	if len(d.Whole) == 1 && d.Whole[0].Kind == hardware.IOMMUGroup { // A VFIO device takes a whole group, but is known by its function.
		return []string{d.pciAddress}
	}
	for _, u := range d.ownUses() { // A Use is a piece of hardware, with a name for messages, which may be a file's path.
		if id := cordonIDOf(u); !u.Common && id != "" {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// cordonIDOf returns the ID by which a user cordons some hardware, or "". That is the ID of the whole USB device, PCI function or disk, if
// there is one: usb:0001 for that stick's tty. For a file with no hardware in sysfs, the ID comes from the path.
func cordonIDOf(u Use) string {
	switch unit := u.Key.Unit(); {
	case unit.Kind != "":
		return unit.ID()
	case u.Key.Stable():
		return u.Key.ID()
	case strings.HasPrefix(u.Name, "/"):
		return deviceid.New(u.Name)
	}
	return ""
}

// cordonReason returns the reason of a cordon that affects any of the hardware in uses, or "". A cordon affects hardware that lies within
// the cordoned hardware, and also hardware that contains it. The second case does not count for hardware that several devices share on
// purpose (common), so that a cordon on one part spares the other parts.
func (r *resolver) cordonReason(uses ...Use) string {
	for _, c := range r.cordons {
		cordoned := r.Hardware.UnitByID(c.ID)
		for _, u := range uses {
			isWithinCordon := u.Key.IsPartOf(cordoned)
			containsCordon := cordonIDOf(u) == c.ID || cordoned.IsPartOf(u.Key)
			if isWithinCordon || containsCordon && !u.Common {
				return c.Reason
			}
		}
	}
	return ""
}

// applyCordons makes a device unhealthy if it would give a container cordoned hardware, even as a file in a directory.
func (r *resolver) applyCordons(d *Device) {
	if len(r.cordons) == 0 {
		return
	}
	if reason := r.cordonReason(d.Uses()...); reason != "" {
		d.Cordoned = true
		d.Block("is cordoned: " + reason)
	}
}

// leavesOutCordoned reports whether to leave some hardware out of a device because it is cordoned, and notes the reason. That happens only
// in a policy with "allocation: All", whose single device goes on serving the rest of its hardware.
func (r *resolver) leavesOutCordoned(name string, uses ...Use) bool {
	if r.resource.Policy.Spec.Allocation != policy.All {
		return false
	}
	reason := r.cordonReason(uses...)
	if reason != "" {
		r.note("%s is cordoned: %s", name, reason)
	}
	return reason != ""
}
