package devices

import (
	"regexp"
	"strings"
	"time"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// A USB stick or a disk can be unplugged from one node and plugged into another. This file recognizes such a move, so that the pod that
// held the device can be replaced on the device's new node.

var (
	partitionSuffix = regexp.MustCompile(`/part[0-9]+$`)
	// diskPlace matches the name of a disk that is identified only by where it is attached: <controller>/<port>, a PCI address, or a Xen
	// slot such as vbd-768.
	diskPlace = regexp.MustCompile(`/|^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.|^vbd-`)
)

// IsPortable reports whether a device would have the same ID on any node. That is true of usb:<serial> and disk:<WWID>. It is false for an
// ID that names a place, such as usb@<port> or usb:<serial>@<port>.
func IsPortable(id string) bool {
	name, isDisk := strings.CutPrefix(id, "disk:")
	if strings.HasPrefix(name, "usb:") || strings.HasPrefix(name, "usb@") { // a USB device, or a disk on one
		return !strings.Contains(name, "@")
	}
	return isDisk && !diskPlace.MatchString(partitionSuffix.ReplaceAllString(name, ""))
}

// reportSkew is the tolerance in comparing two nodes' times: the new node may date a device's arrival this much before the old node dates
// its loss.
const reportSkew = 5 * time.Second

// Inventory lists the free devices on a node that could have come from another node. A Key is a resource and a device's ID.
type Inventory map[Key]Arrival

// Arrival has two Unix times: when a device last went from a node (zero if it never did), and when it last appeared there.
type Arrival struct{ lostAt, appearedAt int64 }

// NewInventory returns the inventory of a NodeDevices. It is nil if empty.
func NewInventory(object *v1alpha1.NodeDevices) (inventory Inventory) {
	for _, r := range object.Status.Resources {
		for _, d := range r.Devices {
			free := r.Registered && d.Healthy && len(d.Holders) == 0
			if !free || d.AppearedAt == nil || !IsPortable(d.ID) {
				continue
			}
			arrival := Arrival{appearedAt: d.AppearedAt.Unix()}
			if d.LostAt != nil {
				arrival.lostAt = d.LostAt.Unix()
			}
			if inventory == nil {
				inventory = Inventory{}
			}
			inventory[Key{r.Name, d.ID}] = arrival
		}
	}
	return inventory
}

// MayHaveMoved reports whether a device that a pod has lost could be on another node now.
func (d *ImpairedDevice) MayHaveMoved() bool { return d.Gone && d.LostAt != nil && IsPortable(d.ID) }

// Has reports whether a device that another node has lost has turned up on the inventory's node. Cheap hardware often shares a serial
// number, so a device does not count if it was already here when the other node lost its own.
func (i Inventory) Has(lost *ImpairedDevice) bool {
	arrival, free := i[lost.Key()]
	if !free || !lost.MayHaveMoved() {
		return false
	}
	return arrival.lostAt <= lost.LostAt.Unix() && // A device that went from here after the loss is a twin that was replugged.
		arrival.appearedAt >= lost.LostAt.Add(-reportSkew).Unix() // A device that appeared here before the loss is a twin too.
}
