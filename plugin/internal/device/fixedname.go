package device

import (
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// An entry may put its device at a fixed name in the container, such as containerPath: /dev/camera. But hardware often has several files: a
// webcam has video0 for the picture, video1 for metadata, and media0. This file picks the file that gets the fixed name.

// A role ranks a file as a candidate for the fixed name. The lowest role is the best.
type role int

const (
	// purpose is a file that shows what a device is for, whatever else it has: a serial port, a camera's picture, a disk.
	purpose role = iota
	ordinary
	// accessory is a file that the kernel makes beside a more useful one, as media0 is beside video0.
	accessory
)

// accessoryStems are the names, without digits, of the files that always have the role accessory.
var accessoryStems = []string{"media", "js", "mouse", "card", "umad", "issm"}

// rankForName returns a device's files with Primary set only on those that get the entry's fixed name: the files with the best role.
// Several may remain, as with two serial ports, since nothing tells which is meant. Without a fixed name, it changes nothing.
func rankForName(entry *policy.Entry, files []host.DeviceFile) []host.DeviceFile {
	if entry.ContainerPath == "" || strings.HasSuffix(entry.ContainerPath, "/") { // A trailing slash names a directory.
		return files
	}
	// A file arrives with Primary set if the hardware is mainly used through it, as through a tty. Usually only those files compete. If the
	// entry's expose has selected no such file, all of the files do.
	allCompete := len(entry.Expose) > 0 && !slices.ContainsFunc(files, func(file host.DeviceFile) bool { return file.Primary })
	competes := func(file *host.DeviceFile) bool { return allCompete || file.Primary }
	best := accessory
	for i := range files {
		if competes(&files[i]) {
			best = min(best, roleOf(&files[i], files))
		}
	}
	ranked := slices.Clone(files)
	for i := range files {
		ranked[i].Primary = competes(&files[i]) && roleOf(&files[i], files) == best
	}
	return ranked
}

// roleOf returns the role of one of a device's files.
func roleOf(file *host.DeviceFile, files []host.DeviceFile) role {
	switch stem := host.Stem(file.Name); {
	case stem == "video" && file.Name != firstVideo(files), slices.Contains(accessoryStems, stem), isPartition(file, files):
		return accessory
	case stem == "video", file.Is(policy.NodeTTY), file.Subsystem == "block":
		return purpose
	}
	return ordinary
}

// firstVideo returns the video node that the driver made first. On a camera that node has the picture, and the next has metadata.
func firstVideo(files []host.DeviceFile) string {
	var first host.DeviceFile
	for _, file := range files {
		if host.Stem(file.Name) == "video" && (first.Name == "" || file.Index < first.Index) {
			first = file
		}
	}
	return first.Name
}

// isPartition reports whether a file lies directly below one of the device's disks in sysfs, as sda1 lies below sda.
func isPartition(file *host.DeviceFile, files []host.DeviceFile) bool {
	return slices.ContainsFunc(files, func(disk host.DeviceFile) bool {
		return disk.Subsystem == "block" && disk.SysPath == path.Dir(file.SysPath)
	})
}
