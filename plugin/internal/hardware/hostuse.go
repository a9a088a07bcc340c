package hardware

import (
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// HostUse says why the host depends on the hardware with a key, or on something that can be reached through it. It returns ""
// if the host can spare it. The key of a whole USB device always gives "", since a container gets only the device's files.
func (r *Resolver) HostUse(key Key) string { return r.hostUse(key, r.view.LinkUse) }

// HostUseBeyondAddresses is [Resolver.HostUse] for hardware whose links have addresses for the sake of its holders.
func (r *Resolver) HostUseBeyondAddresses(key Key) string { return r.hostUse(key, r.view.UplinkUse) }

func (r *Resolver) hostUse(key Key, linkUse func(dir string) string) string {
	dir := r.reachOf(key) // All that is below this sysfs directory is in a holder's hands.
	for _, disk := range r.disksReached(key, dir) {
		if use := r.view.DiskUse(disk); use != "" {
			return use
		}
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

// reachOf returns the sysfs directory below which a holder of a key controls everything, or "".
func (r *Resolver) reachOf(key Key) string {
	if dir := r.controlledDirs[key.id()]; dir != "" {
		return dir
	}
	if key.isVolume() {
		if disks := r.diskIndex().byKey[key.id()]; len(disks) > 0 {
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
		return r.usbReachOf(key)
	default: // A disk is found by its key, and nothing else has a disk or a link in it.
	}
	return ""
}

// usbReachOf returns the sysfs directory that a USB file controls. The raw file controls the whole device. Any other file controls its
// interface, as a modem's control port does.
func (r *Resolver) usbReachOf(key Key) string {
	d := r.USBDevice(key)
	if d == nil {
		return ""
	}
	name := r.USBName(d)
	if key.Parent.Kind == USB && key.Is(name.FileKey("raw")) {
		return d.SysPath
	}
	for _, function := range d.Interfaces {
		if key.Parent.Kind == Interface && key.Parent.Is(name.InterfaceKey(function.Number)) {
			return function.SysPath
		}
	}
	return ""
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

// controlledDir returns the sysfs directory that a character device controls, or "" if the file reaches no more than its key shows.
func (r *Resolver) controlledDir(file host.File) string {
	if file.Type != host.Char || file.SysPath == "" {
		return ""
	}
	dir, name := path.Dir(file.SysPath), path.Base(file.SysPath)
	if chip := r.view.FlashChip(name); chip != "" {
		return chip
	}
	switch class := path.Base(dir); {
	case host.IsRootHub(name), class == "nvme":
		return file.SysPath
	// A tty may carry a PPP link. For a tty on USB, usbReachOf covers the whole interface instead.
	case class == "tty" && !host.IsUSBPort(path.Base(host.AnchorOf(dir))):
		return file.SysPath
	case class == "scsi_generic", class == "bsg":
		return r.scsiReach(path.Dir(dir))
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

// scsiReach returns what the generic file of a SCSI unit or transport controls. A RAID controller, an enclosure and
// the units that manage a UFS chip, such as its RPMB, act on all disks of their SCSI host.
func (r *Resolver) scsiReach(unit string) string {
	const raid, enclosure, wellKnown = "12", "13", "30" // SCSI peripheral device types
	if len(r.DisksBelow(unit)) > 0 {
		return unit
	}
	kind := r.view.Root().Reader().Optional(unit + "/type")
	if kind == raid || kind == enclosure || kind == wellKnown || strings.HasPrefix(path.Base(unit), "ufs-bsg") {
		for dir := unit; dir != "/"; dir = path.Dir(dir) {
			if host.Stem(dir) == "host" {
				return dir
			}
		}
	}
	return unit
}

// disksReached returns the disks below dir, and every path to the disk that a key is part of.
func (r *Resolver) disksReached(key Key, dir string) (disks []*host.Disk) {
	if dir != "" {
		disks = append(disks, r.view.DiskPlaces().Behind[dir]...)
	}
	for k := range key.Lineage() {
		if !k.isVolume() {
			continue
		}
		for _, disk := range r.diskIndex().byKey[k.id()] {
			disks = append(disks, disk)
			// An eMMC's general-purpose area also counts as its card.
			if card := r.view.DiskPlaces().ByVolume[disk.Controllers[0]]; card != nil {
				disks = append(disks, card)
			}
		}
	}
	return disks
}

// isVolume reports whether the key is that of a disk or partition.
func (k Key) isVolume() bool {
	return k.Kind == Disk || k.Kind == Partition || k.Kind == Number && strings.HasPrefix(k.Name, string(host.Block))
}
