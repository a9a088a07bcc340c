package device

import (
	"path"
	"slices"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A policy with allocation: All takes every matching device that no other policy wants. But another policy may want a new stick by a
// symlink such as /dev/serial/by-id/..., which udev makes a moment after the kernel has made /dev/ttyUSB0. This file makes allocation: All
// wait for udev, so that it does not take the stick in between.

// awaitsUdev reports whether allocation: All must leave a new device alone for now. r.namedPaths has the other policies' paths and globs.
func (r *resolver) awaitsUdev(d *Device) bool {
	if len(r.namedPaths) == 0 || r.isInAll(d) || !r.View.HasUdev() {
		return false
	}
	if r.View.UdevIsBusy() { // Udev may be loading the driver that will make the device's other files.
		return true
	}
	for i := range d.Files {
		// A Common file is one that the policy gives to several devices on purpose, so it is not this device's own.
		if file := &d.Files[i]; !file.Common && r.mayGainLink(file.File) {
			return true
		}
	}
	// Check all of a USB device's character files: another policy may select it by a link to one that d does not include.
	if usb := r.Hardware.USBDevice(d.mainKey()); usb != nil {
		return slices.ContainsFunc(usb.Char, func(own host.DeviceFile) bool { return r.mayGainLink(r.View.File(own.Name)) })
	}
	return false
}

// isInAll reports whether an earlier sync has already put one of a device's files into the resource's single device, "all".
func (r *resolver) isInAll(d *Device) bool {
	for _, was := range r.issued[r.resource.Name][deviceid.All].Files {
		isSame := func(file File) bool { return !file.Common && file.Path == was.Path && file.Key.Is(was.Key) }
		if !was.Gone && slices.ContainsFunc(d.Files, isSame) {
			return true
		}
	}
	return false
}

// mayGainLink reports whether another policy may yet match a file by a link. Either udev has yet to see the file, or udev made the link
// after that policy looked for it.
func (r *resolver) mayGainLink(file host.File) bool {
	if file.SysPath == "" { // Udev makes no link to a file that sysfs does not know.
		return false
	}
	entry := r.View.Udev(file)
	return entry == nil || slices.ContainsFunc(entry.Links, r.wasMissed)
}

// wasMissed reports whether another policy's path matches a link, but did not find the link when this sync looked. The View caches
// each Glob, so the call below returns what that policy found earlier.
func (r *resolver) wasMissed(link string) bool {
	for _, pattern := range r.namedPaths {
		matches, _ := path.Match(pattern, link)
		if matches && !slices.ContainsFunc(r.View.Glob(pattern), func(found host.File) bool { return found.Name == link }) {
			return true
		}
	}
	return false
}
