package hardware

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A unit is something that a person would call a device: a USB stick, a PCI function or a disk, but not one of their device files. Users
// name units by ID, as when they cordon one. A mediated device, an auxiliary device and a GPU's partition are units too.

// Unit returns the smallest unit that a key is part of, or the zero Key. For usb:0001/1.0-ttyUSB0 that is usb:0001.
func (k Key) Unit() Key {
	for ancestor := range k.Lineage() { // Lineage yields the key itself, and then each one that contains it.
		if slices.Contains([]Kind{USB, PCI, Disk, Mdev, Auxiliary, GPUPartition}, ancestor.Kind) {
			return ancestor
		}
	}
	return Key{}
}

// ID returns the key's name as people see it: short and plain.
func (k Key) ID() string { return deviceid.New(k.Name) }

// IsPartOf reports whether k is the same hardware as whole, or lies within it. It is false if whole is the zero Key.
func (k Key) IsPartOf(whole Key) bool { return whole.Kind != "" && k.Ancestor(whole.Kind).Is(whole) }

// UnitByID returns the unit that has an ID now, or the zero Key.
func (r *Resolver) UnitByID(id string) Key {
	if r.units == nil {
		r.units = map[string]Key{}
		for _, key := range r.allUnits() {
			r.units[key.ID()] = key
		}
	}
	// A GPU's partition, such as 0000:05:00.0/xcp1, is not in r.units. Its key follows from its ID.
	if gpu, _, isPartition := strings.Cut(id, "/xcp"); isPartition && host.IsPCIAddress(gpu) {
		return r.PCI().Key(gpu).child(GPUPartition, id)
	}
	return r.units[id]
}

// allUnits returns the keys of all units. For a bus that cannot be read, it returns the last known ones.
func (r *Resolver) allUnits() (keys []Key) {
	for _, name := range r.usbIndex().names {
		keys = append(keys, name.Key())
	}
	for address := range r.PCI().ByAddress {
		keys = append(keys, r.PCI().Key(address))
	}
	for _, key := range r.diskIndex().keys {
		keys = append(keys, key)
	}
	mdevs, _ := r.view.Mdevs()
	for i := range mdevs {
		keys = append(keys, r.MdevKey(&mdevs[i]))
	}
	auxiliaries, _ := r.view.Auxiliaries()
	for i := range auxiliaries {
		keys = append(keys, r.AuxiliaryKey(&auxiliaries[i]))
	}
	return keys
}
