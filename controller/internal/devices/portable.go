package devices

import (
	"regexp"
	"strings"
	"time"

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

// reportSkew is how much sooner one node may see a device's arrival than another sees its loss.
const reportSkew = 5 * time.Second

// Inventory lists the free devices on a node that could have come from another node.
type Inventory map[Key]Arrival

// Arrival is when a device came to a node, and when it had gone from there before, if ever.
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

// MayHaveMoved reports whether another node could have the device now.
func (d *ImpairedDevice) MayHaveMoved() bool { return d.Gone && d.LostAt != nil && IsPortable(d.ID) }

// Has reports whether a device that another node has lost has turned up here. Cheap hardware often shares a serial number, so a device
// does not count if it was already here when the other node lost its own.
func (i Inventory) Has(lost *ImpairedDevice) bool {
	arrival, free := i[lost.Key()]
	if !free || !lost.MayHaveMoved() {
		return false
	}
	return arrival.lostAt <= lost.LostAt.Unix() && arrival.appearedAt >= lost.LostAt.Add(-reportSkew).Unix()
}
