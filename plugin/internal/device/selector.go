package device

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file has what the entries with a selector, such as usb and pci, have in common: matching a selector's fields, and "attaching" the
// device files of the selected hardware, which means adding them to a Device with their paths in the container.

// anyOf reports whether any value of a selector's field matches. A field that is not set matches everything.
func anyOf[T any](values []T, matches func(T) bool) bool {
	return len(values) == 0 || slices.ContainsFunc(values, matches)
}

// anyID is [anyOf] for a field of hex IDs, such as vendors. sysfs has the hardware's values.
func anyID(ids []policy.HexID, sysfs ...string) bool {
	return anyOf(ids, func(id policy.HexID) bool { return slices.ContainsFunc(sysfs, id.Is) })
}

// anyName is [anyOf] for a field whose values must equal name.
func anyName[T ~string](names []T, name string) bool {
	return len(names) == 0 || slices.Contains(names, T(name))
}

// exposed returns the files of the kinds that an entry's expose lists. With no kinds, that is all but storage.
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
// Primary files are those that the hardware is mainly used through, such as a stick's tty. They go where the entry's containerPath says.
// Each other file goes there too if that path is free, or else to its path on the host. If both are taken, it is left out.
//
// A file that cannot be handed out disables the device. The exception is a file that nobody asked for: one that is not primary, of an entry
// that has no expose.
func (r *resolver) attachAll(d *Device, entry *policy.Entry, files []host.DeviceFile) map[string]string {
	files = rankForName(entry, files) // If containerPath names one file, only the best candidates for it stay primary.
	// Reserve the paths of the device's earlier files and of the primary files, so that the other files cannot take them.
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
			// Nobody asked for this file, and it cannot be handed out. Skip it, or attach would disable the device.
		case !exposesAll && !hasPrimary:
			// expose names only kinds that are not primary, so these files are treated as primary ones. A clash of paths is reported later.
			containerPaths[file.Name] = r.attach(d, file, entry.ContainerPath)
		default: // The file gets a path only if one is free.
			if placement, found := taken.claim(entry.ContainerPath, file.Name); found {
				containerPaths[file.Name] = r.attach(d, file, placement)
			}
		}
	}
	return containerPaths
}

// takenPaths is the set of paths in a container that have a file.
type takenPaths map[string]bool

// claim reserves a path in the container for the host's file called name. It returns the placement that makes [resolver.attach] use that
// path: containerPath if the path that it leads to is free, or else "" for the file's path on the host. It returns false if both are taken.
func (t takenPaths) claim(containerPath, name string) (placement string, found bool) {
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

// attach gives a device one of the files that sysfs lists for its hardware, and returns where the container sees it. placement is the
// policy's containerPath, or "". If the file cannot be handed out, the device is disabled, since it is not what the policy promises.
func (r *resolver) attach(d *Device, listed host.DeviceFile, placement string) string {
	if IsHelper(listed.Name) { // A helper, such as /dev/vfio/vfio, always keeps its own path.
		placement = ""
	}
	file := File{
		File: r.View.File(listed.Name), Placement: placement, ContainerPath: Place(placement, listed.Name),
		Permissions: defaultPermissions, Slot: listed.Slot,
	}
	reason := refusal(file.File)
	if reason == "" && !IsHelper(listed.Name) {
		key, identified := r.Hardware.KeyOf(file.File)
		// Check that the file is still this hardware's: the bus's list may be out of date, if the hardware cannot be read now.
		leadsElsewhere := file.SysPath != "" && listed.SysPath != "" && file.SysPath != listed.SysPath
		if !identified || leadsElsewhere {
			reason = listed.Name + " belongs to other hardware now"
		}
		// A slot must stay the same when the kernel renumbers the file. It is usually the file's rank among its siblings, as in video0.
		// Disks can change their order, so a disk's slot is the name of its key instead. So is that of a file that came with no slot.
		if key.Ancestor(hardware.Disk).Kind != "" || file.Slot == "" {
			file.Slot = key.Name
		}
		r.setKey(&file, key, true) // true pins the file: a holder's copy follows this hardware, wherever the path leads later.
	}
	if reason != "" {
		d.Disable(reason)
	} else if !slices.ContainsFunc(d.Files, func(other File) bool { return other.Name == file.Name }) {
		d.Files = append(d.Files, file)
	}
	return file.ContainerPath
}

// requireFiles disables a device that has no file of the kinds in its entry's expose, if that is set. Helpers do not count.
func requireFiles(d *Device, entry *policy.Entry) {
	if len(entry.Expose) > 0 && !slices.ContainsFunc(d.Files, func(f File) bool { return !IsHelper(f.Name) }) {
		d.Disable(fmt.Sprintf("has no device file of the kinds %v: its driver may be unbound", entry.Expose))
	}
}
