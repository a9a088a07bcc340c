package device

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// pair gives each leader, which is a match of the leading glob, at most one partner from the matches of another glob, m.
// ids are the leaders' device IDs. The result has, for each leader, its partner or nothing.
//
// Partners belong to the same hardware, if sysfs shows the hardware of all candidates. Within one piece of hardware, or where sysfs does
// not show it, they pair off in natural order. A device keeps its earlier partner. If that partner is away, a held device waits for it and
// takes no other.
func (r *resolver) pair(leaders []match, ids []string, m *member) [][]match {
	p := pairing{candidates: m.matches, parentOf: r.parentOf, taken: make([]bool, len(m.matches))}
	isOrphan := func(c match) bool { return r.parentOf(c) == "" }
	if slices.ContainsFunc(leaders, isOrphan) || slices.ContainsFunc(m.matches, isOrphan) {
		p.parentOf = func(match) string { return "" } // Treat everything as one piece of hardware.
	}
	p.index()

	partners, waiting := make([][]match, len(leaders)), make([]bool, len(leaders))
	for n, leader := range leaders {
		if was := r.issued[r.resource.Name][ids[n]].Files[m.Path.Path]; was.Name != "" {
			partners[n] = p.takeEarlier(leader, was)
			waiting[n] = r.isHeld(ids[n])
		}
	}
	free := p.freeByParent()
	for n, leader := range leaders {
		parent := p.parentOf(leader)
		if partners[n] == nil && !waiting[n] && len(free[parent]) > 0 {
			partners[n] = free[parent][:1]
			free[parent] = free[parent][1:]
		}
	}
	return partners
}

// A pairing tracks which matches of a glob are partners already.
type pairing struct {
	candidates []match
	taken      []bool
	// byIdentity maps a candidate's identity to its position in candidates.
	byIdentity map[string]int
	parentOf   func(match) string
}

// identity returns what a candidate is known by: its hardware if it can be, and else its path.
func identity(key hardware.Key, name string) string {
	if key.Stable() {
		return key.Name
	}
	return name
}

func (p *pairing) index() {
	p.byIdentity = make(map[string]int, len(p.candidates))
	for i, candidate := range p.candidates {
		p.byIdentity[identity(candidate.key, candidate.Name)] = i
	}
}

// takeEarlier returns the partner that a leader has had, or nil if that has gone, is taken or belongs to other hardware.
func (p *pairing) takeEarlier(leader match, was FileRecord) []match {
	i, present := p.byIdentity[identity(was.Key, was.Name)]
	if !present || p.taken[i] || p.parentOf(p.candidates[i]) != p.parentOf(leader) {
		return nil
	}
	p.taken[i] = true
	return p.candidates[i : i+1]
}

// freeByParent maps the name of each piece of hardware to its candidates that are not taken.
func (p *pairing) freeByParent() map[string][]match {
	free := map[string][]match{}
	for i, candidate := range p.candidates {
		if !p.taken[i] {
			parent := p.parentOf(candidate)
			free[parent] = append(free[parent], candidate)
		}
	}
	return free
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
