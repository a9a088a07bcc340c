package host

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// This file finds the device files of a piece of hardware, by walking its directory in sysfs. Below a webcam, for example, it finds
// video4linux/video4, whose uevent file names /dev/video4. A "stem" is a file's base name without its digits: video.

// DeviceFile is a character device that belongs to a USB device, a PCI function or the like.
type DeviceFile struct {
	// Name is its path, from DEVNAME in its uevent file.
	Name string
	// SysPath is its directory in sysfs.
	SysPath string
	// Subsystem is the name that the subsystem symlink points to, such as tty.
	Subsystem string
	// Slot distinguishes the file from the hardware's other device files, whatever number the kernel gave it: video0 for the first
	// video file, or 1.2-ttyUSB0 for the first serial port of the USB interface 1.2.
	Slot string
	// Primary is true for the files that the hardware is mainly used through, such as its tty. Version 0.1.0 handed out only those. If two
	// files want the same path in a container, the primary one gets it.
	Primary bool
	// Index is a video node's index, which numbers one driver's video nodes in order of creation.
	Index int
}

// storageSubsystems are the subsystems whose files give access to disks, tapes, flash and persistent memory.
var storageSubsystems = []string{
	"block", "nvme", "nvme-generic", "bsg", "scsi_generic", "scsi_tape", "scsi_changer", "mmc_rpmb", "mtd", "ubi", "dax", "nd",
}

// Is reports whether the file is of a kind, as a policy's expose field names it. A "node" there is a device file.
func (f *DeviceFile) Is(kind policy.NodeKind) bool {
	switch kind {
	case policy.NodeRender:
		return Stem(f.Name) == "renderD"
	case policy.NodeStorage:
		return slices.Contains(storageSubsystems, f.Subsystem)
	case policy.NodeRaw:
		return KindOf(f.Name) == kind
	default:
		return KindOf(f.Name) == kind || f.Subsystem == string(kind)
	}
}

// KindOf returns the kind of a USB device's file, such as tty for /dev/ttyUSB0, or "" if the file's name does not show the kind.
func KindOf(name string) policy.NodeKind {
	name = strings.TrimPrefix(name, "/dev/")
	switch {
	case strings.HasPrefix(name, "bus/usb/"):
		return policy.NodeRaw
	case strings.HasPrefix(name, "tty"):
		return policy.NodeTTY
	case strings.HasPrefix(name, "video"), strings.HasPrefix(name, "media"):
		return policy.NodeVideo
	case strings.HasPrefix(name, "input/"):
		return policy.NodeInput
	case strings.HasPrefix(name, "hidraw"):
		return policy.NodeHIDRaw
	case strings.HasPrefix(name, "snd/"):
		return policy.NodeSound
	}
	return ""
}

// Files are the device files below a sysfs directory.
type Files struct {
	Char []DeviceFile
	// HasDisks is true if there are block devices too. Those are found through [Inventory.Disks].
	HasDisks bool
}

const (
	// maxDepth is well beyond the deepest device file below a device: ten levels, behind Bluetooth.
	maxDepth = 24
	// primaryDepth is the greatest depth of a USB device's primary file.
	// It reaches <interface>/<HID device>/input/input3/event3, with one level to spare for wireless receivers.
	primaryDepth = 5
	// bluetoothHID starts the names of the HID devices on Bluetooth, such as 0005:054C:09CC.0002.
	bluetoothHID = "0005:"
)

// FilesOf returns the device files of a PCI function, or of the auxiliary or mediated device at a sysfs directory. It searches the given
// subdirectories. Most functions are never selected, so their files are read only when they are asked for. With an error, it returns the
// files from the last good read.
func (i *Inventory) FilesOf(sysPath string, subdirs []string) (Files, error) {
	if len(subdirs) == 0 {
		return Files{}, nil
	}
	if i.files[sysPath] == nil {
		i.files[sysPath] = &cached[Files]{}
	}
	// get calls the function only if the cache is out of date. TimedRead gives up on a read that hangs.
	return i.files[sysPath].get(func(Files) (Files, error) {
		return TimedRead(i, "the files of", sysPath, func(r Reader) Files {
			c := collector{root: r.Root, isPrimary: isPrimaryOnPCI}
			for _, name := range subdirs {
				c.collect(path.Join(sysPath, name), "", 0) // The slots get no prefix, and the depth starts at 0.
			}
			return c.Files
		})
	})
}

// isPrimaryOnPCI reports whether a file is a function's own GPU, accelerator or UIO file, such as drm/card0.
func isPrimaryOnPCI(file *DeviceFile, depth int) bool {
	return depth == 1 && slices.Contains([]string{"drm", "accel", "uio", "apex"}, path.Base(path.Dir(file.SysPath)))
}

// A collector finds device files, and gives each a [DeviceFile.Slot].
type collector struct {
	Files
	root Root
	// ranks counts the files so far with each prefix and stem.
	ranks map[string]int
	// isPrimary decides [DeviceFile.Primary], from a file and its depth below the directory where collecting began.
	isPrimary func(file *DeviceFile, depth int) bool
}

// collect adds the device files at and below dir, without entering another USB device or PCI function.
// A slot is the prefix, the file's stem, and its rank among the files with the same prefix and stem:
// video4 and video5 become video0 and video1.
func (c *collector) collect(dir, prefix string, depth int) {
	reader := c.root.Reader()
	entries, _ := reader.entries(dir) // A directory that cannot be listed has no device files.
	var uevent string
	if hasEntry(entries, "uevent") {
		uevent = reader.Optional(dir + "/uevent")
		prefix += bluetoothPrefix(dir, uevent)
	}
	file, hasFile := readDeviceFile(reader, dir, entries, uevent)
	if path.Base(dir) == "block" || file.Subsystem == "block" {
		c.HasDisks = true
		return
	}
	if hasFile {
		file.Primary = c.isPrimary(&file, depth)
		c.add(file, prefix)
	}
	for _, entry := range entries {
		if entry.isDir && depth < maxDepth && mayHaveFiles(entry.name) {
			c.collect(path.Join(dir, entry.name), prefix, depth+1)
		}
	}
}

// bluetoothPrefix returns what a Bluetooth device adds to the slots below it, or "" for any other directory. It is the device's
// address, so that its slots stay the same as other devices of the adapter come and go.
func bluetoothPrefix(dir, uevent string) string {
	address := ueventValue(uevent, "HID_UNIQ")
	if address == "" || !strings.HasPrefix(path.Base(dir), bluetoothHID) {
		return ""
	}
	return strings.ReplaceAll(address, ":", "") + "-"
}

// readDeviceFile describes the device file that a sysfs directory stands for, and reports whether there is one.
func readDeviceFile(reader Reader, dir string, entries []dirEntry, uevent string) (DeviceFile, bool) {
	file := DeviceFile{SysPath: dir, Name: parseFileName(uevent)}
	if file.Name == "" && !showsNoFile(entries) {
		file.Name = usualFileName(dir)
	}
	if file.Name == "" {
		return file, false
	}
	file.Subsystem = reader.linkName(dir + "/subsystem")
	if file.Subsystem == "" { // A copy of sysfs may lack the link.
		file.Subsystem = path.Base(path.Dir(dir))
	}
	if file.Subsystem == "video4linux" {
		file.Index, _ = strconv.Atoi(reader.Optional(dir + "/index"))
	}
	return file, true
}

// showsNoFile reports whether a directory's entries prove that it stands for no device file: it has a uevent file, but no device number in
// "dev". A directory without a uevent file proves nothing, since it may be in an incomplete copy of sysfs.
func showsNoFile(entries []dirEntry) bool {
	return hasEntry(entries, "uevent") && !hasEntry(entries, "dev")
}

// mayHaveFiles is false for a subdirectory that is another device, or that is known to have only attributes, as has a USB endpoint such
// as ep_81.
func mayHaveFiles(name string) bool {
	switch name {
	case "power", "net", "link", "msi_irqs", "infiniband", "hwmon", "sriov", "ip_discovery", "mdev_supported_types":
		return false
	}
	return !strings.HasPrefix(name, "ep_") && !IsUSBPort(name) && !IsRootHub(name) && !IsPCIAddress(name)
}

// add gives a file its slot, and appends it to the files found.
func (c *collector) add(file DeviceFile, prefix string) {
	// A USB serial port has two directories with its name: ttyUSB0 and ttyUSB0/tty/ttyUSB0. Prefer the inner one, which comes second and
	// belongs to the device file.
	if last := len(c.Char) - 1; last >= 0 && c.Files.Char[last].Name == file.Name {
		c.Files.Char[last].SysPath, c.Files.Char[last].Subsystem = file.SysPath, file.Subsystem
		return
	}
	if c.ranks == nil {
		c.ranks = map[string]int{}
	}
	stem := prefix + Stem(file.Name)
	file.Slot = stem + strconv.Itoa(c.ranks[stem])
	c.Char = append(c.Char, file)
	c.ranks[stem]++
}

// usualFileName derives a device file's path from the name of its sysfs directory, by the kernel's conventions. It is for a copy of
// sysfs that lacks uevent files. It returns "" for a directory that stands for no device file.
func usualFileName(dir string) string {
	name := path.Base(dir)
	stem := Stem(name)
	if stem == name { // It has no number.
		return ""
	}
	switch stem {
	case "ttyUSB", "ttyACM", "video", "media", "hidraw", "uio", "apex_":
		return "/dev/" + name
	case "event", "js", "mouse":
		return "/dev/input/" + name
	case "controlC", "pcmCDc", "pcmCDp", "midiCD", "hwCD":
		return "/dev/snd/" + name
	case "renderD":
		return "/dev/dri/" + name
	case "card":
		if path.Base(path.Dir(dir)) == "drm" { // A sound card has no file.
			return "/dev/dri/" + name
		}
	case "accel":
		return "/dev/accel/" + name
	case "uverbs", "umad", "issm":
		return "/dev/infiniband/" + name
	}
	return ""
}
