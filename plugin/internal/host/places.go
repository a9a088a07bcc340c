package host

import (
	"path"
	"strings"
)

// This file has two indexes that save searching: PCI functions by address and by IOMMU group, and disks by sysfs directory.

// PCIBus relates the functions on the bus to each other.
type PCIBus struct {
	// Functions are in order of address.
	Functions []PCIFunction
	ByAddress map[string]*PCIFunction
	// Groups maps the number of each IOMMU group to its functions.
	Groups map[string][]*PCIFunction
	// VFIndex maps a virtual function's address to the N of its virtfnN link.
	VFIndex map[string]int
}

// PCIBus returns an index of [View.PCI]. If the bus cannot be read, the index has the last known functions.
func (v *View) PCIBus() *PCIBus {
	functions, _ := v.PCI() // Call this even if the result is cached, since it adds the View's watches.
	if v.pciBus != nil {
		return v.pciBus
	}
	n := len(functions)
	b := &PCIBus{
		Functions: functions,
		ByAddress: make(map[string]*PCIFunction, n),
		Groups:    make(map[string][]*PCIFunction, n),
		VFIndex:   make(map[string]int, n),
	}
	for i := range functions {
		f := &functions[i]
		b.ByAddress[f.Address] = f
		if f.IOMMUGroup != "" {
			b.Groups[f.IOMMUGroup] = append(b.Groups[f.IOMMUGroup], f)
		}
		for index, address := range f.VFs {
			b.VFIndex[address] = index
		}
	}
	v.pciBus = b
	return b
}

// DiskPlaces finds disks by sysfs directories. Below and Behind answer two questions. For a USB disk that is plugged into a hub, Below has
// the disk only under its own USB device, and Behind has it under the hub and the USB controller too.
type DiskPlaces struct {
	// ByVolume maps the directory of each disk and partition to the disk.
	ByVolume map[string]*Disk
	// Below says which disks are part of some hardware, so that its holder gets their files. It lists each disk under the directories from
	// its controller up to its anchor: see [AnchorOf].
	Below map[string][]*Disk
	// Behind says which disks depend on some hardware, so that its holder could disturb them. It lists each disk under all the directories
	// from its controller up to the root.
	Behind map[string][]*Disk
}

// DiskPlaces returns an index of [Inventory.Disks]. If the disks cannot be read, the index has the last known ones.
func (i *Inventory) DiskPlaces() *DiskPlaces {
	if i.diskPlaces != nil {
		return i.diskPlaces
	}
	disks, _ := i.Disks()
	i.diskPlaces = &DiskPlaces{ByVolume: map[string]*Disk{}, Below: map[string][]*Disk{}, Behind: map[string][]*Disk{}}
	for n := range disks {
		i.diskPlaces.add(&disks[n], i.FlashChip(disks[n].Name))
	}
	return i.diskPlaces
}

// add records a disk. chip is the directory of the disk's flash chip, or "". d.Controllers are the sysfs directories of the hardware
// through which the disk is reached.
func (p *DiskPlaces) add(d *Disk, chip string) {
	for _, volume := range d.Volumes() {
		p.ByVolume[volume.SysPath] = d
	}
	for _, dir := range d.Controllers {
		addUpTo(p.Below, d, dir, AnchorOf(dir))
	}
	if chip != "" { // Start from the chip, since a ubiblock disk need not lie below its chip in sysfs.
		addUpTo(p.Behind, d, chip, "")
		return
	}
	for _, dir := range d.Controllers {
		addUpTo(p.Behind, d, dir, "")
	}
}

// addUpTo lists a disk under dir and under each directory above dir. It stops after top, or at the root if top is "".
func addUpTo(places map[string][]*Disk, d *Disk, dir, top string) {
	for ; dir != "/"; dir = path.Dir(dir) {
		places[dir] = append(places[dir], d)
		if dir == top {
			return
		}
	}
}

// AnchorOf returns the "anchor" of a sysfs directory: the directory of the nearest USB device or PCI function at or above it. It returns ""
// if there is none, or if a USB root hub comes first.
func AnchorOf(sysPath string) string {
	for dir := sysPath; strings.HasPrefix(dir, "/sys/"); {
		slash := strings.LastIndexByte(dir, '/')
		switch name := dir[slash+1:]; {
		case IsUSBPort(name), IsPCIAddress(name):
			return dir
		case IsRootHub(name): // Going further would make the hub's file, such as /dev/bus/usb/001/001, part of the USB controller.
			return ""
		}
		dir = dir[:slash]
	}
	return ""
}
