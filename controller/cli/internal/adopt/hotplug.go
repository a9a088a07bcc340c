package adopt

import (
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// People mount a directory such as /dev/serial, or all of /dev, to get whatever is plugged in, now or later. This package calls
// those hotplug directories. This file says which policy entries (items of spec.devices) take the place of such a mount.

var (
	serialGlobs = []string{"/dev/ttyUSB*", "/dev/ttyACM*"}
	usbGlobs    = []string{"/dev/bus/usb/*/*"}
	videoGlobs  = []string{"/dev/video*", "/dev/media*"}
	inputGlobs  = []string{"/dev/input/event*", "/dev/input/js*"}
	miscGlobs   = []string{"/dev/usb/*"}
	// devGlobs stand for all of /dev. They leave out disks, memory and whatever else would give a container the host.
	devGlobs = slices.Concat(serialGlobs, usbGlobs, videoGlobs, inputGlobs, miscGlobs, []string{
		"/dev/hidraw*", "/dev/ttyAMA*", "/dev/ttyS*", "/dev/gpiochip*", "/dev/i2c-*", "/dev/spidev*",
		"/dev/dri/card*", "/dev/dri/renderD*", "/dev/apex_*", "/dev/snd/*C*", "/dev/snd/timer", "/dev/dvb/*/*",
	})
)

// hotplugGlobs returns globs for the files that a hotplug directory contains or links to. For any other path it returns nil.
func hotplugGlobs(dir string) []string {
	if base := path.Base(dir); base == "by-id" || base == "by-path" {
		dir = path.Dir(dir)
	}
	switch dir {
	case "/dev":
		return devGlobs
	case "/dev/serial":
		return serialGlobs
	case "/dev/bus", "/dev/bus/usb":
		return usbGlobs
	case "/dev/v4l":
		return videoGlobs
	case "/dev/input":
		return inputGlobs
	case "/dev/usb":
		return miscGlobs
	}
	if path.Dir(dir) == "/dev/bus/usb" { // The directory is that of one bus, such as /dev/bus/usb/001.
		return []string{dir + "/*"}
	}
	return nil
}

// isHotplug reports whether a path is a hotplug directory.
func isHotplug(dir string) bool { return hotplugGlobs(dir) != nil }

// hotplugEntries returns the policy entries that give a container what its mount of a hotplug directory gave it.
func hotplugEntries(u pathUse) []policy.Entry {
	switch {
	case u.containerPath == u.hostPath: // Select only the files: the policy's udev: true adds the links.
		return entriesFor(hotplugGlobs(u.hostPath)...)
	case u.hostPath == "/dev":
		return entriesForDevAt(u.containerPath)
	default: // Serve the directory itself, at the container's path. withPath(nil, ...) makes a list of that one path.
		return []policy.Entry{{Paths: withPath(nil, u.hostPath, u.containerPath)}}
	}
}

// entriesForDevAt returns the entries for all of /dev, mounted at another path such as /host/dev.
func entriesForDevAt(mountPath string) []policy.Entry {
	moved := func(name string) string { return path.Join(mountPath, strings.TrimPrefix(name, "/dev")) }
	// The globs match only device files, so the links in /dev/serial need an entry of their own.
	entries := []policy.Entry{{Paths: withPath(nil, "/dev/serial", moved("/dev/serial"))}}
	for _, glob := range devGlobs {
		p := policy.Path{Path: glob, ContainerPath: moved(path.Dir(glob)) + "/"}
		// Under a ContainerPath that ends in a slash, each match keeps only its base name. That would flatten a glob with two
		// levels, such as /dev/bus/usb/*/*, so serve its whole directory instead.
		if dir, isDeep := strings.CutSuffix(glob, "/*/*"); isDeep {
			p = policy.Path{Path: dir, ContainerPath: moved(dir)}
		}
		entries = append(entries, policy.Entry{Paths: []policy.Path{p}})
	}
	return entries
}

// comesWithMount reports whether a path that a container only names, in its command or environment, needs no entry of its own.
// That is so if the path lies in a mounted hotplug directory whose entries will serve it.
func comesWithMount(u pathUse) bool {
	if !u.inMount {
		return false
	}
	// These directories have links, such as /dev/serial/by-id/x, which no glob matches but which come with their device files.
	if within(u.hostPath, "/dev/serial", "/dev/v4l", "/dev/input") {
		return true
	}
	for _, glob := range devGlobs {
		matches, _ := path.Match(glob, u.hostPath) // The globs are valid.
		isParent := within(glob, u.hostPath)       // as /dev/dri is of /dev/dri/card*
		if matches || isParent {
			return true
		}
	}
	return false
}
