package hardware

import (
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file answers questions about hardware that a pod was given earlier, and that may have been unplugged or renumbered since: where its
// device file is now, who has its old device number, and what a stored device ID stands for.

// Locate returns the device file that has a key now, such as /dev/ttyUSB1 for a stick that was /dev/ttyUSB0. oldPath is the path that the
// file had before.
func (r *Resolver) Locate(key Key, oldPath string) (host.File, bool) {
	if r.Ambiguous(key) { // Several disks have this key, and a guess could hand over the wrong one.
		return host.File{}, false
	}
	if file, found := r.firstWithKey(key, oldPath); found { // Try the old path first, to spare a search of sysfs.
		return file, true
	}
	return r.firstWithKey(key, r.candidates(key, oldPath)...)
}

// firstWithKey returns the device file at the first of the paths whose hardware has the given key.
func (r *Resolver) firstWithKey(key Key, names ...string) (host.File, bool) {
	for _, name := range names {
		if file := r.view.File(name); name != "" && file.Refusal == "" { // A missing file has a Refusal too.
			if now, known := r.KeyOf(file); known && now.Is(key) {
				return file, true
			}
		}
	}
	return host.File{}, false
}

// candidates returns the paths of the device files that may have a key.
func (r *Resolver) candidates(key Key, oldPath string) (names []string) {
	root := r.view.Root()
	switch {
	case !key.Stable(): // Sysfs cannot identify this hardware, so only the old path can lead to it.
	case key.Kind == IOMMUGroup: // The key is named after a PCI function in the group, and the file is /dev/vfio/<group>.
		if f := r.PCI().ByAddress[key.Name]; f != nil {
			names = append(names, r.GroupFile(f.IOMMUGroup))
		}
	case key.Kind == Disk || key.Kind == Partition:
		for _, d := range r.diskIndex().byKey[key.Ancestor(Disk).mapKey()] {
			for _, volume := range d.Volumes() {
				names = append(names, volume.File())
			}
		}
	case key.Kind == Mdev:
		mdevs, _ := r.view.Mdevs()
		for _, m := range mdevs {
			if m.UUID == key.Name {
				names = append(names, r.GroupFile(m.IOMMUGroup))
			}
		}
	case key.Ancestor(USB).Kind != "": // The hardware is part of a USB device.
		for name, other := range r.usbIndex().files { // This maps both device files and sysfs directories to their keys.
			if other.Is(key) && strings.HasPrefix(name, "/dev/") {
				names = append(names, name)
			}
		}
	default: // Try each character device whose name differs from the old one only in its numbers.
		numbers, _ := root.Reader().List("/sys/dev/char")
		for _, number := range numbers {
			if sysPath := root.Link("/sys/dev/char/" + number); host.Stem(sysPath) == host.Stem(oldPath) {
				names = append(names, root.FileName(sysPath))
			}
		}
	}
	return names
}

// OwnerOf returns the hardware that has a device number now. There are three outcomes:
//
//   - Sysfs shows the number, and its hardware is known. The result is that hardware's key, and true.
//   - Sysfs does not show the number. The result is the key that a bare device file with that number has, and false.
//   - The hardware is being added or removed, or cannot be read. The result is the zero Key, and false.
func (r *Resolver) OwnerOf(t host.FileType, major, minor uint32) (owner Key, inSysfs bool) {
	sysPath := r.view.Root().SysPathOf(t, major, minor)
	owner, known := r.KeyOf(host.File{Type: t, Major: major, Minor: minor, SysPath: sysPath})
	// A file such as /dev/vfio/12 takes its key from the hardware in its IOMMU group. An unstable key means that none was found there.
	isUnidentifiedGroup := !owner.Stable() && path.Base(path.Dir(sysPath)) == "vfio"
	if !known || isUnidentifiedGroup {
		return Key{}, false
	}
	return owner, sysPath != ""
}

// GuardedPath returns a path to a device file that stops resolving when its hardware goes, even if other hardware takes the file's name and
// no plugin is running to see it. The path leads into the hardware's directory in sysfs, which vanishes with the hardware, and back up:
//
//	/sys/devices/platform/serial8250/tty/ttyS0/../../../../../../dev/ttyS0
//
// The next USB device in the same port would get the same directory. So for USB the path goes through /sys/dev/char/<major>:<minor>, since
// a USB device gets a new number each time that it is plugged in.
func (r *Resolver) GuardedPath(file host.File) string {
	// The plain path must do if the container runtime may not find sysfs, or if the file has no hardware there, like /dev/fuse.
	sysfs := r.view.RuntimeSysfs() // usually /sys
	if sysfs == "" || file.SysPath == "" || isVirtual(file.SysPath) {
		return file.Path
	}
	through := file.SysPath
	if usbDir := host.AnchorOf(through); host.IsUSBPort(path.Base(usbDir)) {
		for _, d := range r.USBDevices() {
			if d.SysPath == usbDir && d.Number != "" {
				through = "/sys/dev/char/" + d.Number + strings.TrimPrefix(through, usbDir)
			}
		}
	}
	// Climb back to the root with one ".." for each level of the hardware's real directory: the kernel resolves ".." from there, even after
	// a symlink such as /sys/dev/char/189:4.
	depth := strings.Count(sysfs, "/") + strings.Count(strings.TrimPrefix(file.SysPath, "/sys"), "/")
	return sysfs + strings.TrimPrefix(through, "/sys") + strings.Repeat("/..", depth) + file.Path
}

// KeysOfID returns the hardware that a device ID may stand for. It is for a held device of which only the ID is known. If the ID names a
// part of a USB device, PCI function or disk, such as usb:0001/if0, the result is the whole, to be safe.
func (r *Resolver) KeysOfID(deviceID string) (keys []Key) {
	whole, _, _ := strings.Cut(deviceID, "/")
	switch {
	case strings.HasPrefix(deviceID, "/"): // The ID is one path, or several joined with "+".
		separated := strings.ReplaceAll(deviceID, "+/", "\x00/") // A path may have a "+" of its own, but no NUL.
		for name := range strings.SplitSeq(separated, "\x00") {
			if file := r.view.File(name); file.Refusal == "" {
				key, _ := r.KeyOf(file)
				keys = append(keys, key)
			}
		}
	case host.IsPCIAddress(whole):
		keys = append(keys, r.PCI().Key(whole))
	case strings.HasPrefix(deviceID, "usb"):
		for i := range r.USBDevices() {
			d := &r.usb.devices[i] // This is the list that USBDevices has returned.
			usual, withPort := deviceid.USBNames(d.Serial, d.Port)
			if isIDOf(deviceID, usual) || isIDOf(deviceID, withPort) {
				keys = append(keys, r.USBName(d).Key())
			}
		}
	case strings.HasPrefix(deviceID, "disk:"):
		for _, key := range r.diskIndex().keys {
			if isIDOf(deviceID, key.Name) {
				keys = append(keys, key)
			}
		}
	default:
		// The ID is that of a mediated or an auxiliary device. A mediated device's key is just its ID, so it needs no look-up. If the device is
		// an auxiliary one, that key matches nothing and does no harm.
		keys = append(keys, Key{Kind: Mdev, Name: deviceID})
		auxiliaries, _ := r.view.Auxiliaries()
		if i := slices.IndexFunc(auxiliaries, func(a host.Auxiliary) bool { return a.Address == deviceID }); i >= 0 {
			keys = append(keys, r.AuxiliaryKey(&auxiliaries[i]))
		}
	}
	return keys
}

// isIDOf reports whether an ID was made from a name, or from the name of one of its parts.
func isIDOf(deviceID, name string) bool {
	return deviceID == deviceid.New(name) || deviceid.MayStartWith(deviceID, name+"/")
}
