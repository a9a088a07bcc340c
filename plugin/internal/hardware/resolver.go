package hardware

import (
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Resolver gives keys to the hardware in one snapshot of the host. A [Key] names a piece of hardware, such as usb:0001, and links to the
// key of the hardware that contains it: k.child makes the key of a part of k.
// A Resolver reads a bus only when a question needs it.
type Resolver struct {
	view *host.View
	// issued lists the names that USB devices were given in earlier snapshots.
	issued []USBName

	// These are nil until they are needed.
	usb   *usbIndex
	pci   *PCIIndex
	disks *diskIndex
	// units maps an ID to the key of a unit: something that a person would call a device, such as a USB stick or a disk.
	units map[string]Key
	// auxiliaries maps the name of an auxiliary device's key, such as 0000:3b:00.0/sf7, to its sysfs directory.
	auxiliaries map[string]string

	// controlledDirs has the files that reach more than their keys show, as /dev/nvme0 reaches all the disks of its controller. It maps
	// such a file's key to the sysfs directory below which the file controls everything. [Resolver.KeyOf] fills it.
	controlledDirs map[mapKey]string

	// [Resolver.ReviewMarks] sets these two. marks lists the disks and partitions whose data was written by pods.
	marks Marks
	// held has the name of each disk or partition that a pod may write to now. The value is true if the pod got it from a pool:
	// a policy entry that takes disks without naming them.
	held map[string]bool
}

// NewResolver returns a Resolver for a snapshot of the host. USB devices keep the names that they were given earlier, which issued lists.
func NewResolver(view *host.View, issued []USBName) *Resolver {
	return &Resolver{view: view, issued: issued, controlledDirs: map[mapKey]string{}}
}

// KeyOf returns the key of a device file or directory. It returns false while the file's USB device or disk is being added or removed,
// or cannot be read. The key may then be incomplete: it can show what the file overlaps, but does not identify the file.
//
// KeyOf also remembers what the file controls, so that [Resolver.HostUse] can tell whether the host depends on that.
func (r *Resolver) KeyOf(file host.File) (Key, bool) {
	key, known := r.identify(file)
	if dir := r.dirControlledByFile(file); known && dir != "" {
		r.controlledDirs[key.mapKey()] = dir
	}
	return key, known
}

func (r *Resolver) identify(file host.File) (Key, bool) {
	if key, found := r.groupKey(file); found { // A file such as /dev/vfio/12 stands for a whole IOMMU group.
		return key, true
	}
	// A file's anchor is the sysfs directory of the nearest USB device or PCI function at or above it, or "" if there is none.
	anchor := host.AnchorOf(file.SysPath)
	switch {
	case !file.IsDevice() || file.SysPath == "":
		return r.keyWithoutSysfs(file), true
	case file.Type == host.Block:
		return r.volumeKey(file.SysPath)
	case host.IsUSBPort(path.Base(anchor)):
		return r.usbFileKey(file)
	}
	key := r.charKey(file, anchor)
	if partition, found := r.gpuPartitionOf(file.SysPath); found {
		return partition.child(key.Kind, key.Name), true
	}
	return key, true
}

// keyWithoutSysfs returns the key of a directory, or of a file whose place in sysfs is not known because /sys/dev does not list it.
// Such a file is known only by its number or its path, unless a USB device lists that path. That happens in an incomplete copy of sysfs.
func (r *Resolver) keyWithoutSysfs(file host.File) Key {
	// Read the USB bus only for a name that a USB device's file can have, such as /dev/ttyUSB0. KindOf is "" for the others.
	if file.Type != host.Directory && host.KindOf(file.Path) != "" {
		if key, isUSB := r.usbIndex().files[file.Path]; isUSB {
			return key
		}
	}
	if file.IsDevice() {
		return NumberKey(file.Type, file.Major, file.Minor)
	}
	return Key{Kind: Path, Name: file.Path}
}

// usbFileKey returns the key of a character device on USB, such as usb:0001/1.0-ttyUSB0. It returns false if no USB device lists the file.
//
// A file such as /dev/sg0 of a USB drive gives access to the drive's disk. Its key is therefore a part of the disk's key, even if the file
// is not listed, so that it overlaps the disk.
func (r *Resolver) usbFileKey(file host.File) (Key, bool) {
	key, listed := r.usbIndex().files[file.SysPath] // The index has each file under both its sysfs directory and its path.
	disk, isPartOfDisk := r.diskContaining(file)
	if !isPartOfDisk {
		return key, listed
	}
	if !listed { // The index gave no name, so name the file after its disk.
		key.Name = disk.Name + "/" + classOf(file)
	}
	return disk.child(key.Kind, key.Name), listed
}

// charKey returns the key of a character device that is not on USB. Its anchor is a PCI function's directory, or "".
func (r *Resolver) charKey(file host.File, anchor string) Key {
	if disk, found := r.diskContaining(file); found {
		return disk.child(File, disk.Name+"/"+classOf(file)) // disk:naa.5000c5000000aa01/scsi_generic
	}
	hardwareDir := r.ParentDir(file.SysPath) // This is the anchor or, with none, the file's parent device, such as platform/serial8250.
	if hardwareDir == "" || isVirtual(file.SysPath) {
		return NumberKey(file.Type, file.Major, file.Minor) // char 10:229
	}
	if anchor == "" {
		place := strings.TrimPrefix(hardwareDir, "/sys/devices/")
		// A slot is the file's name within its hardware, if possible without the number that the kernel gave it.
		return Key{Kind: File, Name: place + "/" + r.slotOf(file.SysPath, hardwareDir)} // platform/serial8250/ttyS0
	}
	if subdevice, found := r.subdeviceKey(file.SysPath, anchor); found { // It is an auxiliary or a mediated device.
		return subdevice.child(File, subdevice.Name+"/"+host.Stem(file.SysPath)) // 0000:3b:00.0/sf7/uverbs
	}
	function := r.PCI().Key(path.Base(anchor))
	return function.child(File, function.Name+"/"+r.slotOf(file.SysPath, hardwareDir)) // 0000:00:02.0/renderD
}

// diskContaining returns the key of the disk that a character device such as /dev/sg0 is a part of. It returns false if there is no
// such disk, or its key is not known.
func (r *Resolver) diskContaining(file host.File) (Key, bool) {
	disks := r.DisksOf(file)
	// An NVMe controller and an eMMC's replay-protected area (RPMB) lead to disks, but are no parts of them.
	isBesideDisk := classOf(file) == "nvme" || strings.HasSuffix(file.SysPath, "rpmb")
	if len(disks) != 1 || isBesideDisk {
		return Key{}, false
	}
	return r.DiskKey(disks[0])
}

// classOf returns the name of the sysfs directory that lists a file: scsi_generic for .../scsi_generic/sg0.
func classOf(file host.File) string { return path.Base(path.Dir(file.SysPath)) }

// anchorKey returns the key of the USB device or PCI function at an anchor, or the zero Key for "". It returns false for a USB device
// that has not been read.
func (r *Resolver) anchorKey(anchor string) (Key, bool) {
	switch name := path.Base(anchor); {
	case anchor == "":
		return Key{}, true
	case host.IsPCIAddress(name):
		return r.PCI().Key(name), true
	default:
		usb, known := r.usbIndex().names[name]
		return usb.Key(), known
	}
}
