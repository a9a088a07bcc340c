package device

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// An entry may have several globs, as in paths: [/dev/video*, /dev/snd/pcm*c]. Each match of the first required glob, called a leader,
// makes a device. This file gives each leader its partner from another glob, so that a webcam gets its own microphone.

// pair gives each leader at most one partner from the matches of another glob, the candidates. ids are the leaders' device IDs. The result
// has, for each leader, a slice with its partner, or nil.
//
// Partners belong to the same hardware, if sysfs shows the hardware of all candidates. Within one piece of hardware, or where sysfs does
// not show it, they pair off in natural order. A device keeps its earlier partner. If that partner is away, a held device waits for it and
// takes no other.
func (r *resolver) pair(leaders []match, ids []string, glob *member) [][]match {
	p := pairing{candidates: glob.matches, parentOf: r.parentOf, taken: make([]bool, len(glob.matches))}
	hasUnknownHardware := func(c match) bool { return r.parentOf(c) == "" }
	if slices.ContainsFunc(leaders, hasUnknownHardware) || slices.ContainsFunc(glob.matches, hasUnknownHardware) {
		p.parentOf = func(match) string { return "" } // Treat everything as one piece of hardware.
	}
	p.index()

	// First, give each device the partner that it had when it was last advertised. r.issued has the records of such devices, in which a
	// partner is filed under its glob's pattern, such as /dev/snd/pcm*c.
	partners, waiting := make([][]match, len(leaders)), make([]bool, len(leaders))
	for n, leader := range leaders {
		if was := r.issued[r.resource.Name][ids[n]].Files[glob.Path.Path]; was.Name != "" {
			partners[n] = p.takeEarlier(leader, was)
			waiting[n] = r.isHeld(ids[n])
		}
	}
	// Then give the remaining leaders the first free candidate on their own hardware.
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

// identity returns the name of a file's hardware key if that key survives a replug, and else the file's name.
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

// parentOf names the hardware that a match belongs to, or returns "". That is its disk or USB device, or else the sysfs directory of a
// parent such as its PCI function.
func (r *resolver) parentOf(m match) string {
	for _, kind := range []hardware.Kind{hardware.Disk, hardware.USB} {
		if ancestor := m.key.Ancestor(kind); ancestor.Kind != "" {
			return ancestor.Name
		}
	}
	return r.Hardware.ParentDir(m.SysPath)
}
