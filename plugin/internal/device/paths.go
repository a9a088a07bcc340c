package device

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// pathDevices returns the devices of a paths entry. Each of the entry's paths is called a member.
//
// If a required member is a glob, the first such member leads: each of its matches, called a leader, makes a device. That device also gets
// one match of every other glob, called its partner, and all the members that are no globs. So [/dev/ttyUSB*, /dev/fuse] gives a device for
// each serial port, and each of them has /dev/fuse too. Without a required glob there is one device, which has everything.
//
// A file such as that /dev/fuse is called common: several devices get it on purpose, so holding one of them does not block the others.
func (r *resolver) pathDevices(entry *policy.Entry) []Device {
	members, lacking := r.lookUpMembers(entry.Paths)
	if lacking != "" { // A required member matches nothing, and lookUpMembers has noted that.
		return nil
	}
	if id, fixed := deviceid.Fixed(r.resource.Policy.Spec.Devices, entry); fixed { // The ID is fixed if no glob leads.
		return r.singleDevice(id, members)
	}
	return r.globDevices(entry, members)
}

// singleDevice returns the device that has all matches of all members, unless there are none.
func (r *resolver) singleDevice(id string, members []member) []Device {
	d := Device{ID: id}
	for i := range members {
		r.addFiles(&d, &members[i], members[i].matches, false /* onePerGlob */)
	}
	if len(d.Files) == 0 {
		return nil
	}
	if !slices.ContainsFunc(d.Files, func(f File) bool { return !f.Common }) {
		// A device with only common files would take no hardware for itself, so nothing would keep others from it. Give it the first file.
		d.Files[0].Common = false
	}
	return []Device{d}
}

// globDevices returns a device for each leader: a match of the glob that leads.
func (r *resolver) globDevices(entry *policy.Entry, members []member) (devices []Device) {
	lead := deviceid.Lead(entry.Paths) // the index of the member that leads
	leaders := members[lead].matches
	// Distinction is a suffix that keeps the IDs apart from those of an earlier entry with the same leading glob. It is usually "".
	ids := r.leaderIDs(leaders, deviceid.Distinction(r.resource.Policy.Spec.Devices, entry))
	partners := make([][][]match, len(members)) // by member, and then by leader
	for i := range members {
		if members[i].glob && i != lead {
			partners[i] = r.pair(leaders, ids, &members[i])
		}
	}
	for n := range leaders {
		d := Device{ID: ids[n], Lead: leaders[n].key}
		lacking := "" // The first required glob that has no partner for this leader.
		for i := range members {
			m, matches := &members[i], members[i].matches
			if i == lead {
				matches = leaders[n : n+1]
			} else if m.glob {
				matches = partners[i][n] // This has one match, or none.
			}
			lacksPartner := m.glob && !m.Optional && len(matches) == 0
			if lacksPartner && lacking == "" {
				lacking = m.Path.Path
			}
			r.addFiles(&d, m, matches, true /* onePerGlob */)
		}
		switch {
		case lacking != "":
			r.note("%s has no partner among %s", leaders[n].Name, lacking)
		case r.isHeldUnderEarlierID(d.ID, &leaders[n]):
			// If two devices have the same hardware, only the first is offered. That must be the one that a pod holds.
			devices = slices.Insert(devices, 0, d)
		default:
			devices = append(devices, d)
		}
	}
	return devices
}

// isHeldUnderEarlierID reports whether a pod holds the device id, and the leader's present name would give another ID. A held device
// keeps its ID when the kernel renames its leader.
func (r *resolver) isHeldUnderEarlierID(id string, leader *match) bool {
	return id != deviceid.New(leader.name()) && r.isHeld(id)
}

// addFiles gives a device some matches of a member. onePerGlob is true for a device with a leader, which has at most one match of a glob.
func (r *resolver) addFiles(d *Device, m *member, matches []match, onePerGlob bool) {
	for _, found := range matches {
		file := File{
			File: found.File, Placement: m.ContainerPath, ContainerPath: Place(m.ContainerPath, found.Name),
			Permissions: cmp.Or(m.Permissions, defaultPermissions), Common: m.common,
		}
		r.setKey(&file, found.key, m.glob) // This pins a glob's match, which then follows its hardware when the kernel renames it.
		// A file whose path on the host can change needs a slot: a lasting name for the symlink through which containers get the file.
		// A plain path such as /dev/fuse cannot change, so it matches no case.
		switch {
		case found.Type == host.Directory:
			// Give a directory no slot, since some runtimes do not follow a link to a directory.
		case m.glob && onePerGlob:
			file.Slot = m.Path.Path // The device has one match of this glob, so the glob itself can name it.
		case m.glob:
			file.Slot = found.name() // This is a name such as usb:0001/1.0-ttyUSB0 for USB, a GPU or a disk, and else the path.
		case found.Path != found.Name: // The policy names a symlink (Name), whose target (Path) can change.
			file.Slot = found.Name
		}
		d.Files = append(d.Files, file)
		if found.Type == host.Directory {
			r.addContents(d, file)
		} else if !m.common { // A common file says nothing about which device this is.
			r.setSerialAndAddress(d, found.key)
		}
	}
}

// addContents adds the contents of dir, which must be the device's last file. A runtime hands over the device files in a directory but
// skips symlinks, so each link to a device elsewhere becomes a file of its own. Links to disks, or to hardware that the host depends on,
// are left out.
func (r *resolver) addContents(d *Device, dir File) {
	files, links := r.View.Contents(dir.File)
	d.Files[len(d.Files)-1].Contents = files
	for _, link := range links {
		key, identified := r.Hardware.KeyOf(link)
		if link.Type == host.Block || len(r.Hardware.DisksOf(link)) > 0 {
			r.note("the links to disks in %s are left out: use a glob or block", dir.Name)
		} else if use := r.Hardware.HostUse(key); use != "" {
			r.note("%s is left out: %s", link.Name, use)
		} else if identified {
			at := path.Join(dir.ContainerPath, strings.TrimPrefix(link.Name, dir.Path))
			file := File{
				File: link, Placement: at, ContainerPath: at, Permissions: dir.Permissions,
				Slot: link.Name, Common: dir.Common, incidental: true, // An incidental file yields its hardware to other policies.
			}
			r.setKey(&file, key, false) // The file is not pinned: it follows the link.
			d.Files = append(d.Files, file)
		}
	}
}

// addExtras gives each device of an entry its extraPaths. If a required extra path is missing, it disables all the devices.
func (r *resolver) addExtras(devices []Device, paths []policy.Path) {
	if len(devices) == 0 || len(paths) == 0 {
		return
	}
	var extras Device // This only collects the files.
	members, lacking := r.lookUpExtraMembers(paths)
	for i := range members {
		r.addFiles(&extras, &members[i], members[i].matches, false /* onePerGlob */)
	}
	for i := range devices {
		d := &devices[i]
		if lacking != "" {
			d.Disable("lacks the extra path " + lacking)
		}
		for _, file := range extras.Files {
			file.incidental = true // It only comes along with the device, so it yields its hardware to other policies.
			if !slices.ContainsFunc(d.Files, func(own File) bool { return own.Path == file.Path && own.ContainerPath == file.ContainerPath }) {
				d.Files = append(d.Files, file)
			}
		}
	}
}
