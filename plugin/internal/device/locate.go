package device

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Finder looks for hardware in one view of the host.
type Finder struct {
	View     *host.View
	Hardware *hardware.Resolver
}

// Locate finds where a holder's file is now, whatever the policies say by now. After a replug, for example, /dev/ttyUSB0 may have become
// /dev/ttyUSB1. was is the file's record, and slot is its key in [Record.Files]. With udev, the result has udev's entries too.
//
// A file's Name is the path that the policy asked for, and its Path is that with symlinks resolved. A file that is "pinned", as a glob's
// match is, follows its hardware, and never whatever has its old name now.
func (f Finder) Locate(slot string, was FileRecord, udev bool) (File, bool) {
	found, key, located := f.find(was)
	if !located {
		return File{}, false
	}
	// Common marks a file that several devices get on purpose. That is always so for a helper file, such as /dev/vfio/vfio.
	file := File{File: found, Placement: was.Placement, Permissions: was.Permissions, Common: was.Common || IsHelper(was.Name)}
	// Keep the recorded name, unless it is the kernel's name for a pinned file: that name may have changed.
	mayBeRenamed := was.Pinned && was.Name == was.Path
	if !mayBeRenamed && was.Name != "" {
		file.Name = was.Name
	}
	file.ContainerPath = Place(file.Placement, file.Name) // Placement is the policy's containerPath.
	if was.Linked {                                       // Containers reach the file through a symlink, which is named after the slot.
		file.Slot = slot
	}
	if found.Type == host.Directory {
		all, _ := f.View.Contents(found)
		file.Contents = slices.DeleteFunc(slices.Clone(all), f.hostUses) // Leave out what the host depends on.
		file.Partial = len(file.Contents) < len(all)
	}
	if udev {
		f.addUdev(&file)
	}
	f.setKey(&file, key, was.Pinned)
	// Check the vendor: a USB device with no serial number is known by its port alone, where anything may have been plugged in.
	return file, was.Vendor == "" || was.Vendor == file.Vendor
}

// find looks for a file by its name. It looks by hardware instead if the file is pinned, or the name no longer leads to its hardware.
// That needs a stable key, which means that sysfs can identify the hardware.
func (f Finder) find(was FileRecord) (host.File, hardware.Key, bool) {
	if !was.Pinned && was.Name != "" {
		file := f.View.File(was.Name)
		key, known := f.Hardware.KeyOf(file)
		isKnownOnlyByName := !was.Key.Stable()
		isSameHardware := !file.Missing && was.Key.Is(key)
		if isKnownOnlyByName || isSameHardware {
			return file, key, known && refusal(file) == ""
		}
	}
	file, found := f.Hardware.Locate(was.Key, was.Path)
	return file, was.Key, found
}

// setKey records a file's hardware in Key, and sets the fields that follow from it: Pinned, Vendor and Target, which is what symlinks to
// the file point to. pin takes effect only if the key is stable.
func (f Finder) setKey(file *File, key hardware.Key, pin bool) {
	file.Key, file.Pinned, file.Target = key, pin && key.Stable(), file.Path
	if key.Stable() {
		file.Target = f.Hardware.GuardedPath(file.File) // This path stops resolving when the hardware goes.
	}
	if usb := f.Hardware.USBDevice(key); usb != nil {
		file.Vendor = usb.Vendor
	}
}

// addUdev gives a file, or the files in a directory, what udev knows of them.
func (f Finder) addUdev(file *File) {
	file.Udev = map[string]*host.UdevEntry{}
	for _, node := range file.Nodes() {
		file.Udev[node.Path] = f.View.Udev(node.File)
	}
}
