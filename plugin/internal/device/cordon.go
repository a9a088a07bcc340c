package device

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// Cordon takes a piece of hardware out of service. It is stored as JSON.
type Cordon struct {
	// ID is one of a device's Hardware.
	ID     string `json:"id"`
	Reason string `json:"reason"`
	// USB keeps the ID with its device, if another with the same serial number comes.
	USB hardware.USBName `json:"usb,omitzero"`
}

// IsAmong reports whether any of a device's Hardware is cordoned. It needs only the IDs, so it works for a device that has gone.
func (d *Device) IsAmong(cordons []Cordon) bool {
	return slices.ContainsFunc(cordons, func(c Cordon) bool { return slices.Contains(d.Hardware, c.ID) })
}

// hardwareOf returns the IDs of the hardware that a device has for itself. They do not depend on the policy.
func hardwareOf(d *Device) (ids []string) {
	if len(d.Whole) == 1 && d.Whole[0].Kind == hardware.IOMMUGroup {
		return []string{d.pciAddress}
	}
	for _, u := range d.ownUses() {
		if id := idOf(u); !u.Common && id != "" {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return slices.Compact(ids)
}

// idOf returns the ID by which a use's hardware is cordoned, or "". For a file with no hardware in sysfs, the ID comes from the path.
func idOf(u Use) string {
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

// cordonOf returns the reason for which some of the hardware in uses is cordoned, or "". Hardware that is common to several devices counts
// only if it is cordoned as a whole, so that a cordon on one part spares the other parts.
func (r *resolver) cordonOf(uses ...Use) string {
	for _, c := range r.cordons {
		unit := r.Hardware.UnitByID(c.ID)
		for _, u := range uses {
			isWithinCordon := u.Key.IsPartOf(unit)
			containsCordon := idOf(u) == c.ID || unit.IsPartOf(u.Key)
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
	if reason := r.cordonOf(d.Uses()...); reason != "" {
		d.Cordoned = true
		d.Block("is cordoned: " + reason)
	}
}

// leavesOutCordoned reports whether to leave out some cordoned hardware. Only allocation: All does so, and goes on serving the rest.
func (r *resolver) leavesOutCordoned(name string, uses ...Use) bool {
	if r.resource.Policy.Spec.Allocation != policy.All {
		return false
	}
	reason := r.cordonOf(uses...)
	if reason != "" {
		r.note("%s is cordoned: %s", name, reason)
	}
	return reason != ""
}
