package devices

import (
	"regexp"
	"strings"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

var (
	partitionSuffix = regexp.MustCompile(`/part[0-9]+$`)
	// diskPlace matches the name of a disk that is known by where it is: below a controller, at a PCI address, or at a slot of Xen's.
	diskPlace = regexp.MustCompile(`/|^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.|^vbd-`)
)

// IsPortable reports whether a device's ID names its hardware wherever that is, as a USB serial number or a disk's WWID does.
func IsPortable(id string) bool {
	name, isDisk := strings.CutPrefix(id, "disk:")
	if strings.HasPrefix(name, "usb:") || strings.HasPrefix(name, "usb@") {
		return !strings.Contains(name, "@")
	}
	return isDisk && !diskPlace.MatchString(partitionSuffix.ReplaceAllString(name, ""))
}

// Inventory has the devices on a node whose IDs are portable, by resource. Each resource that the node serves has an entry.
type Inventory map[string][]Portable

// Portable is a device that another node could have had under the same ID.
type Portable struct {
	ID string
	// Free is true if it is healthy, is offered to the kubelet, and has no holder.
	Free bool
}

// NewInventory returns the inventory of a NodeDevices.
func NewInventory(object *v1alpha1.NodeDevices) Inventory {
	inventory := Inventory{}
	for _, r := range object.Status.Resources {
		var present []Portable
		for _, d := range r.Devices {
			if !d.Gone && IsPortable(d.ID) {
				present = append(present, Portable{ID: d.ID, Free: r.Registered && d.Healthy && len(d.Holders) == 0})
			}
		}
		inventory[r.Name] = present
	}
	return inventory
}

// Find returns a device, and whether the node has it.
func (i Inventory) Find(key Key) (Portable, bool) {
	for _, d := range i[key.Resource] {
		if d.ID == key.ID {
			return d, true
		}
	}
	return Portable{}, false
}
