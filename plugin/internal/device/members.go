package device

import (
	"path"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file looks up the paths of a policy's entry on the host. In paths: [/dev/ttyUSB*, /dev/fuse], each of the two paths is a "member",
// and /dev/ttyUSB0 is a "match" of the first.

// A member is one of an entry's paths, with what it matches.
type member struct {
	policy.Path // the path's settings; the path itself is Path.Path
	glob        bool
	// common is true if several devices get the member's files.
	common  bool
	matches []match
}

// A match is a file that a path leads to, with its hardware.
type match struct {
	host.File // Its Name is the path as the policy names it, or as a glob has matched it.
	key       hardware.Key
}

// name returns the text from which a match's device ID is made. The kernel renumbers the files of GPUs, USB devices and disks, so those
// go by their hardware: 0000:00:02.0/renderD or usb:0001/1.0-ttyUSB0. Any other file goes by its path: /dev/fuse.
func (m *match) name() string {
	classDir := path.Dir(m.SysPath) // For .../0000:00:02.0/drm/renderD128, the class is drm and the owner 0000:00:02.0.
	class, owner := path.Base(classDir), path.Base(path.Dir(classDir))
	onGPU := (class == "drm" || class == "accel") && owner == m.key.Ancestor(hardware.PCI).Name
	if onGPU || m.key.Ancestor(hardware.USB).Kind != "" || m.key.Ancestor(hardware.Disk).Kind != "" {
		return m.key.Name
	}
	return m.Name
}

func newMember(p policy.Path) member {
	p.Path = path.Clean(p.Path)
	return member{Path: p, glob: policy.IsGlob(p.Path)}
}

// lookUpMembers looks up an entry's paths. lacking is the first required path with no match, or "". A path is required unless it is
// marked optional, and an entry's only path is always required.
func (r *resolver) lookUpMembers(paths []policy.Path) (members []member, lacking string) {
	members = make([]member, len(paths))
	for i, p := range paths {
		members[i] = newMember(p)
		m, name := &members[i], members[i].Path.Path
		m.common = !m.glob && r.isCommon(name, paths)
		if r.resource.Policy.Spec.Allocation != policy.All {
			r.namedPaths = append(r.namedPaths, name) // Policies with allocation: All check this list, so as not to take these files.
		}
		files := r.View.Glob(name)
		m.matches = r.usableMatches(files, m.glob)
		if len(m.matches) > 0 || !deviceid.IsRequired(paths, i) {
			continue
		}
		if lacking == "" {
			lacking = name
		}
		switch {
		case len(files) > 0: // The files were refused, and checkMatch has noted why.
		case len(paths) == 1: // Such entries are often alternatives, so this note is dropped if another entry gives a device.
			r.noteUnmatched("nothing matches %s", name)
		default:
			r.note("nothing matches %s", name)
		}
	}
	return members, lacking
}

// lookUpExtraMembers is [resolver.lookUpMembers] for extraPaths, whose files all the entry's devices get.
func (r *resolver) lookUpExtraMembers(paths []policy.Path) (members []member, lacking string) {
	members = make([]member, len(paths))
	for i, p := range paths {
		members[i] = newMember(p)
		m, name := &members[i], members[i].Path.Path
		m.common = true
		files := r.View.Glob(name)
		m.matches = r.usableMatches(files, m.glob)
		if len(m.matches) > 0 || p.Optional {
			continue
		}
		if lacking == "" {
			lacking = name
		}
		if len(files) == 0 { // Otherwise the files were refused, and checkMatch has noted why.
			r.note("nothing matches %s", name)
		}
	}
	return members, lacking
}

// isCommon reports whether several devices get the file at name, which is one of an entry's paths and is no glob. That is so if the entry
// makes a device for each match of a glob, if the file is a helper such as /dev/net/tun, or if several entries name the file.
func (r *resolver) isCommon(name string, paths []policy.Path) bool {
	return deviceid.FansOut(paths) || IsHelper(name) || r.entriesNaming(name) > 1
}

// entriesNaming counts the policy's entries that list the path name.
func (r *resolver) entriesNaming(name string) (count int) {
	for _, entry := range r.resource.Policy.Spec.Devices {
		if slices.ContainsFunc(entry.Paths, func(p policy.Path) bool { return path.Clean(p.Path) == name }) {
			count++
		}
	}
	return count
}

// usableMatches returns those of a path's files that may be handed out. A device file and a symlink to it are one match, since
// file.Path has its symlinks resolved.
func (r *resolver) usableMatches(files []host.File, byGlob bool) (matches []match) {
	seen := map[string]bool{}
	for _, file := range files {
		if found, usable := r.checkMatch(file, byGlob, files); usable && !seen[file.Path] {
			seen[file.Path] = true
			matches = append(matches, found)
		}
	}
	return matches
}

// checkMatch identifies a file's hardware, and reports whether the file may be handed out. A glob may match more than its author meant,
// so it is refused hardware that the host uses or that has somebody's data. A plain path is taken to be meant, and is served.
// matched lists all the files that the same path has matched.
func (r *resolver) checkMatch(file host.File, byGlob bool, matched []host.File) (match, bool) {
	if reason := refusal(file); reason != "" {
		r.note("%s", reason)
		return match{}, false
	}
	if r.Hardware.IsIdlePartition(file) {
		r.note("the files of GPU partitions that their GPU's mode does not use are not offered")
		return match{}, false
	}
	key, identified := r.Hardware.KeyOf(file)
	if !identified { // The hardware is being added or removed. An event will start another sync.
		return match{}, false
	}
	m := match{file, key}
	if !byGlob {
		if use := r.Hardware.HostUse(key); use != "" {
			r.note("%s is served because the policy names it, although %s", file.Name, use)
		}
	} else if reason := r.unnamedRefusal(file, key, matched); reason != "" {
		r.withhold(deviceid.New(m.name()), file.Name, reason) // This records why the device is not offered.
		return m, false
	}
	return m, true
}
