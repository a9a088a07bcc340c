package device

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// pair gives each match of the lead at most one partner from the matches of another glob.
//
// Partners belong to the same hardware, if sysfs shows that for all candidates. Within one piece
// of hardware, or where sysfs does not show it, they pair off in natural order. A device keeps the
// partner that it has had. While it is held it takes no other, so that it waits for one that is away.
func (r *resolver) pair(leaders []match, ids []string, m *member) [][]match {
	parent := r.parentOf
	isOrphan := func(c match) bool { return r.parentOf(c) == "" }
	if slices.ContainsFunc(leaders, isOrphan) || slices.ContainsFunc(m.matches, isOrphan) {
		parent = func(match) string { return "" }
	}
	// A candidate is known by its hardware if it can be, and else by its path.
	identity := func(key hardware.Key, name string) string {
		if key.Stable() {
			return key.Name
		}
		return name
	}
	byIdentity := make(map[string]int, len(m.matches))
	for i, candidate := range m.matches {
		byIdentity[identity(candidate.key, candidate.Name)] = i
	}

	partners, taken, waiting := make([][]match, len(leaders)), make([]bool, len(m.matches)), make([]bool, len(leaders))
	for n, leader := range leaders {
		was, had := r.issued[r.resource.Name][ids[n]].Files[m.Path.Path]
		if !had || was.Name == "" {
			continue
		}
		if i, present := byIdentity[identity(was.Key, was.Name)]; present && !taken[i] && parent(m.matches[i]) == parent(leader) {
			partners[n], taken[i] = m.matches[i:i+1], true
		} else {
			waiting[n] = r.isHeld(ids[n])
		}
	}
	free := map[string][]match{}
	for i, candidate := range m.matches {
		if !taken[i] {
			free[parent(candidate)] = append(free[parent(candidate)], candidate)
		}
	}
	for n, leader := range leaders {
		if queue := free[parent(leader)]; partners[n] == nil && !waiting[n] && len(queue) > 0 {
			partners[n], free[parent(leader)] = queue[:1], queue[1:]
		}
	}
	return partners
}

// parentOf names the hardware that a match belongs to, or returns "".
func (r *resolver) parentOf(m match) string {
	for _, kind := range []hardware.Kind{hardware.Disk, hardware.USB} {
		if ancestor := m.key.Ancestor(kind); ancestor.Kind != "" {
			return ancestor.Name
		}
	}
	return r.Hardware.ParentDir(m.SysPath)
}
