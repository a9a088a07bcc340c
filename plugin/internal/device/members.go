package device

import (
	"path"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A member is one of an entry's paths, with what it matches.
type member struct {
	policy.Path
	glob bool
	// common is true if several devices get the member's files.
	common  bool
	matches []match
}

// A match is a file that a path leads to, with its hardware.
type match struct {
	host.File
	key hardware.Key
}

// name returns the text from which a match's device ID is made. That is the name of its hardware for a file of a GPU, a USB device or a
// disk, and else the file's path.
func (m *match) name() string {
	classDir := path.Dir(m.SysPath)
	class, owner := path.Base(classDir), path.Base(path.Dir(classDir))
	onGPU := (class == "drm" || class == "accel") && owner == m.key.Ancestor(hardware.PCI).Name
	if onGPU || m.key.Ancestor(hardware.USB).Kind != "" || m.key.Ancestor(hardware.Disk).Kind != "" {
		return m.key.Name
	}
	return m.Name
}

// members looks up an entry's paths, or its extraPaths if extra is set. lacking is the first required path with no match, or "".
func (r *resolver) members(paths []policy.Path, extra bool) (members []member, lacking string) {
	members = make([]member, len(paths))
	for i, p := range paths {
		p.Path = path.Clean(p.Path)
		m := &members[i]
		m.Path, m.glob = p, policy.IsGlob(p.Path)
		m.common = extra || !m.glob && r.isCommon(p.Path, paths)
		if !extra && r.resource.Policy.Spec.Allocation != policy.All {
			r.namedPaths = append(r.namedPaths, p.Path)
		}
		files := r.View.Glob(p.Path)
		m.matches = r.matches(files, m.glob)

		required := !p.Optional
		if !extra {
			required = deviceid.IsRequired(paths, i)
		}
		if len(m.matches) > 0 || !required {
			continue
		}
		if lacking == "" {
			lacking = p.Path
		}
		switch {
		case len(files) > 0: // The files were refused, and match has noted why.
		case len(paths) == 1 && !extra:
			r.noteUnmatched("nothing matches %s", p.Path)
		default:
			r.note("nothing matches %s", p.Path)
		}
	}
	return members, lacking
}

// isCommon reports whether several devices get the file at name, which is one of an entry's paths and is no glob.
func (r *resolver) isCommon(name string, paths []policy.Path) bool {
	return deviceid.FansOut(paths) || IsHelper(name) || r.entriesNaming(name) > 1
}

// matches returns those of a path's files that may be handed out. A device file and a symlink to it are one match.
func (r *resolver) matches(files []host.File, byGlob bool) (matches []match) {
	seen := map[string]bool{}
	for _, file := range files {
		if found, usable := r.match(file, byGlob, files); usable && !seen[file.Path] {
			seen[file.Path] = true
			matches = append(matches, found)
		}
	}
	return matches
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

// match identifies a file, and reports whether it may be handed out. matched lists all the files that the same path has matched.
func (r *resolver) match(file host.File, byGlob bool, matched []host.File) (match, bool) {
	if reason := refusal(file); reason != "" {
		r.note("%s", reason)
		return match{}, false
	}
	if r.Hardware.IsIdlePartition(file) {
		r.note("the files of GPU partitions that their GPU's mode does not use are not offered")
		return match{}, false
	}
	key, identified := r.Hardware.KeyOf(file)
	if !identified { // An event follows when its hardware has been added or removed.
		return match{}, false
	}
	m := match{file, key}
	if !byGlob {
		if use := r.Hardware.HostUse(key); use != "" {
			r.note("%s is served because the policy names it, although %s", file.Name, use)
		}
	} else if reason := r.unnamedRefusal(file, key, matched); reason != "" {
		r.withhold(deviceid.New(m.name()), file.Name, reason)
		return m, false
	}
	return m, true
}
