package hardware

import (
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// The kernel's name for a disk, such as sda, depends on the order of discovery. This file gives each disk a key that stays the same, and
// finds the disks that a device file leads to.

// diskIndex maps disks to their keys, and back.
type diskIndex struct {
	keys  map[*host.Disk]Key
	byKey map[mapKey][]*host.Disk // A mapKey is a Key's kind and name, without its parent.
}

// diskIndex returns the index of all disks, which it builds on first use. A disk that cannot be identified yet is left out.
func (r *Resolver) diskIndex() *diskIndex {
	if r.disks != nil {
		return r.disks
	}
	disks, _ := r.view.Disks() // On an error these are the last known.
	x := &diskIndex{make(map[*host.Disk]Key, len(disks)), make(map[mapKey][]*host.Disk, len(disks))}
	for i := range disks {
		d := &disks[i]
		if key, known := r.identifyDisk(d); known {
			x.keys[d] = key
			x.byKey[key.mapKey()] = append(x.byKey[key.mapKey()], d)
		}
	}
	r.disks = x
	return x
}

// identifyDisk returns a disk's key, or false while the USB device above the disk has not been read. The key's name is the disk's own
// identifier: its WWID, or else its model and serial number. There are three exceptions:
//
//   - A USB disk's name starts with its bridge, if the bridge has a serial number or the disk has no identifier. Bridges often give every
//     disk the same WWID.
//   - A virtual disk with no identifier, such as a loop device, has only its device number.
//   - Any other disk with no identifier is named after the place where it is attached.
func (r *Resolver) identifyDisk(d *host.Disk) (Key, bool) {
	// A controller is the sysfs directory that a disk is reached through. Only an NVMe disk with several paths has more than one.
	controller := d.Controllers[0]
	anchor := host.AnchorOf(controller) // The sysfs directory of the USB device or PCI function above it, or "".
	parent, known := r.anchorKey(anchor)
	name := d.WWID // An ordinary key is like disk:naa.5000c5000000aa01.
	if name == "" && d.Serial != "" {
		name = d.Model + " " + d.Serial
	}
	name = strings.Join(strings.Fields(name), "_")
	bridgeHasSerial := strings.HasPrefix(parent.Name, "usb:") // Only a USB device that is named by its serial number has this prefix.
	switch {
	case parent.Kind == USB && (name == "" || bridgeHasSerial):
		name = strings.TrimSuffix(parent.Name+"/"+placeOf(controller, anchor)+"/"+name, "/") // disk:usb:0001/0:0:0/<WWID, if any>
	case name == "" && isVirtual(d.SysPath):
		return Key{Kind: Number, Name: string(host.Block) + " " + d.Number}, true // block 7:0
	case name == "":
		name = strings.Trim(parent.Name+"/"+placeOf(controller, anchor), "/") // disk:0000:00:10.0/0:1:0
	}
	// An NVMe controller's file, such as /dev/nvme0, gives access to all its disks (namespaces). Put that file's key above the disk's, so
	// that the two overlap and cannot go to different pods.
	if path.Base(path.Dir(controller)) == "nvme" {
		parent = parent.child(File, parent.Name+"/nvme")
	}
	return parent.child(Disk, "disk:"+name), known
}

// placeOf returns where a disk's controller is below its USB device or PCI function, without the
// numbers that the kernel gives out in order of discovery: <anchor>/host2/target2:0:1/2:0:1:0 becomes 0:1:0.
func placeOf(controller, anchor string) string {
	var parts []string
	below := strings.TrimPrefix(strings.TrimPrefix(controller, anchor), "/sys/devices")
	for part := range strings.SplitSeq(below, "/") {
		switch stem := host.Stem(part); { // A stem is a name without its digits.
		case stem == ":::": // A SCSI address such as 2:0:1:0. Drop the SCSI host's number from its start.
			_, address, _ := strings.Cut(part, ":")
			parts = append(parts, address)
		case part == "", stem == "host", stem == "target::", stem == "virtio": // Skip host2, target2:0:1 and virtio3: their numbers vary.
		case strings.HasPrefix(part, path.Base(anchor)+":"): // Skip a USB interface, whose name contains the port.
		default:
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, "/")
}

// DiskKey returns the key of a disk, and false while the hardware above it is not known.
func (r *Resolver) DiskKey(d *host.Disk) (Key, bool) {
	key, known := r.diskIndex().keys[d]
	return key, known
}

// volumeKey returns the key of the disk or partition at a sysfs directory.
func (r *Resolver) volumeKey(sysPath string) (Key, bool) {
	d := r.view.DiskPlaces().ByVolume[sysPath] // For a partition, this is its disk. It is nil for an unknown directory.
	key, known := r.DiskKey(d)
	if !known || d.SysPath == sysPath {
		return key, known
	}
	for _, p := range d.Partitions {
		if p.SysPath != sysPath {
			continue
		}
		if key.Stable() { // The disk is known by more than its device number.
			return key.child(Partition, key.Name+"/part"+p.Partition), true
		}
		return key.child(Number, string(host.Block)+" "+p.Number), true
	}
	return Key{}, false
}

// DisksOf returns the disks that a device file gives access to.
func (r *Resolver) DisksOf(file host.File) []*host.Disk {
	switch dir := path.Dir(file.SysPath); {
	case file.Type == host.Block:
		if d := r.view.DiskPlaces().ByVolume[file.SysPath]; d != nil {
			return []*host.Disk{d}
		}
	case path.Base(dir) == "scsi_generic" || path.Base(dir) == "bsg": // A file such as /dev/sg0 sends commands to a SCSI unit.
		return r.DisksBelow(path.Dir(dir))
	case path.Base(dir) == "nvme": // An NVMe controller, such as /dev/nvme0.
		return r.DisksBelow(file.SysPath)
	case strings.HasSuffix(file.SysPath, "rpmb"): // An eMMC's replay-protected area lies below the eMMC, or below the eMMC's disk.
		card, _, _ := strings.Cut(dir, "/block/")
		return r.DisksBelow(card)
	case host.Stem(file.SysPath) == "ngn": // ng0n1, whose stem is ngn, is the character device of the disk nvme0n1, and lies beside it.
		if d := r.view.DiskPlaces().ByVolume[dir+"/nvme"+strings.TrimPrefix(path.Base(file.SysPath), "ng")]; d != nil {
			return []*host.Disk{d}
		}
	}
	return nil
}

// DisksBelow returns the disks of the USB device, PCI function or controller at a sysfs directory.
func (r *Resolver) DisksBelow(dir string) []*host.Disk { return r.view.DiskPlaces().Below[dir] }

// Ambiguous reports whether several disks have the identity of the one that a key is part of.
// They are paths to one disk, or disks that cannot be told apart.
func (r *Resolver) Ambiguous(key Key) bool {
	return len(r.disksWithKeyOf(key)) > 1
}

// Disk returns the disk that a key is part of, or nil.
func (r *Resolver) Disk(key Key) *host.Disk {
	if disks := r.disksWithKeyOf(key); len(disks) > 0 {
		return disks[0]
	}
	return nil
}

// disksWithKeyOf returns all the disks that have the identity of the one that a key is part of.
func (r *Resolver) disksWithKeyOf(key Key) []*host.Disk {
	disk := key.Ancestor(Disk)
	if disk.Kind == "" { // The key is no disk, and no part of one.
		return nil
	}
	return r.diskIndex().byKey[disk.mapKey()]
}
