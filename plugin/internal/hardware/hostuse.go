package hardware

import (
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file decides whether the host needs a piece of hardware: whether a pod that held it could reach a mounted disk, mounted flash or a
// network interface in use. The reach can be indirect: /dev/nvme0 is no disk, but can erase every disk of its controller. So each key is
// mapped to the sysfs directory that it "controls", and everything below that directory counts as reached.

// HostUse says why the host depends on the hardware with a key, or on something that can be reached through it. It returns ""
// if the host can spare it. The key of a whole USB device always gives "": a container gets only its files, so ask about their keys.
func (r *Resolver) HostUse(key Key) string { return r.hostUse(key, r.view.LinkUse) }

// HostUseBeyondAddresses is like [Resolver.HostUse], but a network interface counts as used only if a default route depends on it. It is
// for hardware such as a shared RDMA card, whose interface has an IP address on the host only because pods need that.
func (r *Resolver) HostUseBeyondAddresses(key Key) string { return r.hostUse(key, r.view.UplinkUse) }

func (r *Resolver) hostUse(key Key, linkUse func(dir string) string) string {
	dir := r.dirControlledByKey(key)
	for _, disk := range r.disksReached(key, dir) {
		if use := r.view.DiskUse(disk); use != "" {
			return use
		}
		// A mount in another mount namespace does not count if a pod holds the disk, since that pod may have made it.
		if use := r.view.MountedElsewhere(disk); use != "" && !r.isHeld(disk) {
			return use
		}
	}
	if dir == "" {
		return ""
	}
	if use := r.view.FlashUse(dir); use != "" {
		return use
	}
	return linkUse(dir)
}

// dirControlledByKey returns the sysfs directory below which a holder of a key controls everything, or "".
func (r *Resolver) dirControlledByKey(key Key) string {
	// A key does not say what class of file it came from. So [Resolver.KeyOf] calls dirControlledByFile, and leaves the answer in this map.
	if dir := r.controlledDirs[key.mapKey()]; dir != "" {
		return dir
	}
	if key.isVolume() { // A disk on raw flash, such as mtdblock3, counts as its whole chip.
		if disks := r.diskIndex().byKey[key.mapKey()]; len(disks) > 0 {
			return r.view.FlashChip(disks[0].Name)
		}
	}
	switch key.Kind {
	case PCI:
		if f := r.PCI().ByAddress[key.Name]; f != nil {
			return f.SysPath
		}
	case Auxiliary:
		return r.auxiliaryDirs()[key.Name]
	case File:
		return r.dirControlledByUSBFile(key)
	default: // disksReached finds a disk by its key. No other kind of hardware contains a disk or a network interface.
	}
	return ""
}

// dirControlledByUSBFile returns the sysfs directory that a USB device's file controls, or "". The raw file, under /dev/bus/usb, controls
// the whole device. Any other file controls its USB interface, as a modem's control port does.
func (r *Resolver) dirControlledByUSBFile(key Key) string {
	d := r.USBDevice(key)
	if d == nil { // Past this, the key is that of a file in a USB device, and so has a Parent.
		return ""
	}
	name := r.USBName(d)
	if key.Parent.Kind == USB && key.Is(name.FileKey("raw")) {
		return d.SysPath
	}
	for _, iface := range d.Interfaces {
		if key.Parent.Kind == Interface && key.Parent.Is(name.InterfaceKey(iface.Number)) {
			return iface.SysPath
		}
	}
	return ""
}

// dirControlledByFile returns the sysfs directory that a character device controls, if its class can reach disks, flash or network
// interfaces. It returns "" for any other file, and leaves most files of USB devices to dirControlledByUSBFile.
func (r *Resolver) dirControlledByFile(file host.File) string {
	if file.Type != host.Char || file.SysPath == "" {
		return ""
	}
	// For .../0000:01:00.0/nvme/nvme0, name is nvme0, and dir is named after the class, nvme.
	dir, name := path.Dir(file.SysPath), path.Base(file.SysPath)
	if chip := r.view.FlashChip(name); chip != "" {
		return chip
	}
	switch class := path.Base(dir); {
	case host.IsRootHub(name), class == "nvme": // A USB bus or an NVMe controller.
		return file.SysPath
	// A tty may carry a PPP link. A tty on USB is left to dirControlledByUSBFile, which covers its whole interface. AnchorOf finds the
	// nearest USB device or PCI function at or above a directory.
	case class == "tty" && !host.IsUSBPort(path.Base(host.AnchorOf(dir))):
		return file.SysPath
	case class == "scsi_generic", class == "bsg":
		return r.dirControlledBySCSIFile(path.Dir(dir))
	case strings.HasSuffix(name, "rpmb"): // An eMMC's replay-protected area counts as its whole card.
		card, _, _ := strings.Cut(dir, "/block/")
		return card
	case strings.HasPrefix(name, "ndctl"): // It controls a bus of persistent memory.
		return strings.TrimSuffix(dir, "/nd")
	case strings.HasPrefix(name, "wwan"): // A modem's port controls its whole USB device or PCI function.
		return host.AnchorOf(file.SysPath)
	}
	return ""
}

// dirControlledBySCSIFile returns the sysfs directory that a file such as /dev/sg0 controls, given the directory of its SCSI unit or
// transport. That is usually the unit itself. But a RAID controller, an enclosure and the units that manage a UFS flash chip act on all the
// disks of their SCSI host, so for those it is the directory of that host.
func (r *Resolver) dirControlledBySCSIFile(unit string) string {
	const raid, enclosure, wellKnown = "12", "13", "30" // SCSI peripheral device types
	// A unit that is itself a disk controls no others.
	if len(r.DisksBelow(unit)) > 0 {
		return unit
	}
	kind := r.view.Root().Reader().Optional(unit + "/type")
	if kind == raid || kind == enclosure || kind == wellKnown || strings.HasPrefix(path.Base(unit), "ufs-bsg") {
		for dir := unit; dir != "/"; dir = path.Dir(dir) {
			if host.Stem(dir) == "host" { // A SCSI host's directory has a name such as host2.
				return dir
			}
		}
	}
	return unit
}

// disksReached returns the disks below the sysfs directory dir, and the disk that key is part of. If the host has several paths to that
// disk, it returns all of them.
func (r *Resolver) disksReached(key Key, dir string) (disks []*host.Disk) {
	if dir != "" {
		disks = append(disks, r.view.DiskPlaces().Behind[dir]...)
	}
	for k := range key.Lineage() {
		if !k.isVolume() {
			continue
		}
		for _, disk := range r.diskIndex().byKey[k.mapKey()] {
			disks = append(disks, disk)
			// An eMMC's general-purpose area is a disk whose parent in sysfs, Controllers[0], is the eMMC's main disk. It counts as the
			// main disk too.
			if card := r.view.DiskPlaces().ByVolume[disk.Controllers[0]]; card != nil {
				disks = append(disks, card)
			}
		}
	}
	return disks
}

// auxiliaryDirs returns the sysfs directories of the auxiliary devices, by the names of their keys.
func (r *Resolver) auxiliaryDirs() map[string]string {
	if r.auxiliaries == nil {
		all, _ := r.view.Auxiliaries() // On an error these are the last known.
		r.auxiliaries = map[string]string{}
		for i := range all {
			r.auxiliaries[r.AuxiliaryKey(&all[i]).Name] = all[i].SysPath
		}
	}
	return r.auxiliaries
}

// isVolume reports whether the key is that of a disk or partition. That includes a block device that is known only by its number.
func (k Key) isVolume() bool {
	return k.Kind == Disk || k.Kind == Partition || k.Kind == Number && strings.HasPrefix(k.Name, string(host.Block))
}
