package device

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file has what the entries with a selector, such as usb and pci, have in common.

// anyOf reports whether any value of a selector's field matches. A field that is not set matches everything.
func anyOf[T any](values []T, matches func(T) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, matches)
}

func anyID(ids []policy.HexID, sysfs ...string) bool {
	return anyOf(ids, func(id policy.HexID) bool { return slices.ContainsFunc(sysfs, id.Is) })
}

func anyName[T ~string](names []T, name string) bool {
	return len(names) == 0 || slices.Contains(names, T(name))
}

// exposed returns the files that an entry asks for. With no kinds, that is all but storage.
func exposed(files []host.DeviceFile, kinds []policy.NodeKind) []host.DeviceFile {
	return slices.DeleteFunc(slices.Clone(files), func(file host.DeviceFile) bool {
		if len(kinds) == 0 {
			return file.Is(policy.NodeStorage)
		}
		return !slices.ContainsFunc(kinds, file.Is)
	})
}

// volumes returns the block devices of disks. The files get their slots later, in [resolver.attach].
func volumes(disks []*host.Disk) (files []host.DeviceFile) {
	for _, disk := range disks {
		for _, volume := range disk.Volumes() {
			files = append(files, host.DeviceFile{Name: volume.File(), SysPath: volume.SysPath, Subsystem: "block"})
		}
	}
	return files
}

// attachAll gives a device the files of its hardware. It maps the name of each file on the host to its path in a container.
//
// Primary files, which are those that the hardware is mainly used through, are required, and go where the entry's containerPath says.
// The other files are required only if the entry names their kinds in expose.
func (r *resolver) attachAll(d *Device, entry *policy.Entry, files []host.DeviceFile) map[string]string {
	files = rankForName(entry, files)
	taken := takenPaths{}
	for i := range d.Files {
		taken[d.Files[i].ContainerPath] = true
	}
	hasPrimary := false
	for _, file := range files {
		if file.Primary {
			taken[Place(entry.ContainerPath, file.Name)] = true
			hasPrimary = true
		}
	}
	exposesAll := len(entry.Expose) == 0
	containerPaths := make(map[string]string, len(files))
	for _, file := range files {
		switch {
		case file.Primary:
			containerPaths[file.Name] = r.attach(d, file, entry.ContainerPath)
		case exposesAll && r.View.File(file.Name).Refusal != "":
			// The file cannot be had, and is not required.
		case !exposesAll && !hasPrimary:
			// No file that the entry names has the better right to a place. A clash is reported as an error later.
			containerPaths[file.Name] = r.attach(d, file, entry.ContainerPath)
		default:
			if configured, found := taken.claim(entry.ContainerPath, file.Name); found {
				containerPaths[file.Name] = r.attach(d, file, configured)
			}
		}
	}
	return containerPaths
}

// takenPaths is the set of paths in a container that have a file.
type takenPaths map[string]bool

// claim takes a path for the file called name: the one that containerPath gives it, or else its own. It returns containerPath in the first
// case and "" in the second, and false if both paths are taken.
func (t takenPaths) claim(containerPath, name string) (configured string, found bool) {
	if wanted := Place(containerPath, name); !t[wanted] {
		t[wanted] = true
		return containerPath, true
	}
	if !t[name] {
		t[name] = true
		return "", true
	}
	return "", false
}

// requireFiles disables a device that has none of the files that its entry asks for.
func requireFiles(d *Device, entry *policy.Entry) {
	if len(entry.Expose) > 0 && !slices.ContainsFunc(d.Files, func(f File) bool { return !IsHelper(f.Name) }) {
		d.Disable(fmt.Sprintf("has no device file of the kinds %v: its driver may be unbound", entry.Expose))
	}
}

// attach gives a device one of its files, and returns where the container sees it. If the file
// cannot be had, the device is disabled, since it is not what the policy promises. configured is the policy's containerPath, or "".
func (r *resolver) attach(d *Device, own host.DeviceFile, configured string) string {
	if IsHelper(own.Name) {
		configured = ""
	}
	file := File{File: r.View.File(own.Name), Placement: configured, ContainerPath: Place(configured, own.Name), Permissions: defaultPermissions, Slot: own.Slot}
	reason := refusal(file.File)
	if reason == "" && !IsHelper(own.Name) {
		key, identified := r.Hardware.KeyOf(file.File)
		// Check that the file is still this hardware's: the bus's list may be out of date, if the hardware cannot be read now.
		leadsElsewhere := file.SysPath != "" && own.SysPath != "" && file.SysPath != own.SysPath
		if !identified || leadsElsewhere {
			reason = own.Name + " belongs to other hardware now"
		}
		// Name a disk's slot after its key, since a disk's rank below its controller is not stable.
		if key.Ancestor(hardware.Disk).Kind != "" || file.Slot == "" {
			file.Slot = key.Name
		}
		r.setKey(&file, key, true)
	}
	if reason != "" {
		d.Disable(reason)
	} else if !slices.ContainsFunc(d.Files, func(other File) bool { return other.Name == file.Name }) {
		d.Files = append(d.Files, file)
	}
	return file.ContainerPath
}
