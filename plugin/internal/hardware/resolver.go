package hardware

import (
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Resolver gives keys to the hardware in one snapshot of the host. It reads a bus only when a question needs it.
type Resolver struct {
	view   *host.View
	issued []USBName
	// units maps an ID to the key of its unit; see [Key.Unit]. It is nil until it is needed.
	units map[string]Key

	usb   *usbIndex
	pci   *PCIIndex
	disks *diskIndex
	// controlledDirs maps a file's key to the sysfs directory that the file controls. See [Resolver.controlledDir].
	controlledDirs map[id]string
	// auxiliaries caches [Resolver.auxiliaryDirs].
	auxiliaries map[string]string
	// marks is the outcome of [Resolver.ReviewMarks]. held maps the name of each held volume to [Holding.FromPool].
	marks Marks
	held  map[string]bool
}

// NewResolver returns a Resolver under which USB devices keep the names that they were issued.
func NewResolver(view *host.View, issued []USBName) *Resolver {
	return &Resolver{view: view, issued: issued, controlledDirs: map[id]string{}}
}

// KeyOf returns the key of a device file or directory. It returns false while the file's USB device or disk is being added or removed,
// or cannot be read. It also remembers what the file controls, for [Resolver.HostUse].
func (r *Resolver) KeyOf(file host.File) (Key, bool) {
	key, known := r.identify(file)
	if dir := r.controlledDir(file); known && dir != "" {
		r.controlledDirs[key.id()] = dir
	}
	return key, known
}

func (r *Resolver) identify(file host.File) (Key, bool) {
	if key, found := r.groupKey(file); found {
		return key, true
	}
	switch anchor := host.AnchorOf(file.SysPath); {
	case !file.IsDevice() || file.SysPath == "":
		return r.keyWithoutSysfs(file), true
	case file.Type == host.Block:
		return r.volumeKey(file.SysPath)
	case host.IsUSBPort(path.Base(anchor)):
		key, known := r.usbIndex().files[file.SysPath]
		return r.underItsDisk(key, file), known
	default:
		key := r.charKey(file, anchor)
		if partition := r.partitionOf(file.SysPath); partition.Kind != "" {
			key = partition.child(key.Kind, key.Name)
		}
		return key, true
	}
}

// keyWithoutSysfs returns the key of a file that /sys/dev does not list. In a copy of sysfs, a USB device may still list the file.
func (r *Resolver) keyWithoutSysfs(file host.File) Key {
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

// underItsDisk makes the key of a file such as /dev/sg0 a part of the disk that the file leads to. A key with no name is named after the
// disk. For any other file it returns the key unchanged.
func (r *Resolver) underItsDisk(key Key, file host.File) Key {
	disks, class := r.DisksOf(file), path.Base(path.Dir(file.SysPath))
	isBesideDisk := class == "nvme" || strings.HasSuffix(file.SysPath, "rpmb") // An NVMe controller and an RPMB are no parts of a disk.
	if len(disks) != 1 || isBesideDisk {
		return key
	}
	disk, known := r.DiskKey(disks[0])
	if !known {
		return key
	}
	if key.Name == "" {
		key.Name = disk.Name + "/" + class
	}
	return disk.child(key.Kind, key.Name)
}

// charKey returns the key of a character device that is not on USB. anchor is the sysfs directory of its PCI function, or "".
func (r *Resolver) charKey(file host.File, anchor string) Key {
	if key := r.underItsDisk(Key{Kind: File}, file); key.Name != "" {
		return key
	}
	owner := r.ParentDir(file.SysPath)
	if owner == "" || isVirtual(file.SysPath) {
		return NumberKey(file.Type, file.Major, file.Minor)
	}
	if anchor == "" {
		return Key{Kind: File, Name: strings.TrimPrefix(owner, "/sys/devices/") + "/" + r.slotOf(file.SysPath, owner)}
	}
	if sub := r.subdeviceKey(file.SysPath, anchor); sub.Kind != "" {
		return sub.child(File, sub.Name+"/"+host.Stem(file.SysPath))
	}
	function, _ := r.anchorKey(anchor)
	return function.child(File, function.Name+"/"+r.slotOf(file.SysPath, owner))
}

// anchorKey returns the key of an anchor: the USB device or PCI function that [host.AnchorOf] found. It returns false for a USB device that
// has not been read.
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
