package device

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// leaderIDs returns the device ID of each leader. A leader is a match of the glob whose matches each make a device, as /dev/ttyUSB0 is of
// /dev/ttyUSB*. The suffix tells an entry's devices from those of another entry with the same glob, and is otherwise "".
//
// An ID keeps its hardware for as long as a pod holds it, even if the hardware would now get another ID. That happens if the glob was edited,
// the kernel has renamed a file that is known by its path, or an earlier release issued the ID.
func (r *resolver) leaderIDs(leaders []match, suffix string) []string {
	heldIDs := map[hardware.Key][]string{} // by the hardware of their leader
	for id, issued := range r.issued[r.resource.Name] {
		if issued.Held {
			lead := withoutParent(issued.Lead)
			heldIDs[lead] = append(heldIDs[lead], id)
		}
	}
	ids := make([]string, len(leaders))
	for n := range leaders {
		m := &leaders[n]
		ids[n] = r.freshID(m, suffix)
		if suffix == "" {
			ids[n] = r.keptID(m, ids[n], heldIDs[withoutParent(m.key)])
		}
	}
	return ids
}

// withoutParent makes a key fit for a map, where its Parent pointer would tell equal keys apart.
func withoutParent(key hardware.Key) hardware.Key {
	return hardware.Key{Kind: key.Kind, Name: key.Name}
}

// freshID returns the ID that a leader gets from its name. If other hardware is held under that ID, it uses the leader's key instead.
func (r *resolver) freshID(m *match, suffix string) string {
	id := deviceid.New(m.name() + suffix)
	was := r.issued[r.resource.Name][id]
	isOtherHardware := was.Lead.Stable() && !was.Lead.Is(m.key)
	if was.Held && isOtherHardware {
		return deviceid.New(strings.ReplaceAll(m.key.Name, " ", "-") + suffix)
	}
	return id
}

// keptID returns the ID under which a leader is held, or else the fresh ID. held lists the held IDs that have the leader's hardware.
func (r *resolver) keptID(m *match, fresh string, held []string) string {
	records := r.issued[r.resource.Name]
	id := fresh
	byPath := deviceid.New(m.Name)
	// A device whose hardware could not be read when it was recorded is held under its path, with no Lead.
	atPath := records[byPath]
	hasSameEntries := atPath.Selection == r.resource.Selection
	if atPath.Held && atPath.Lead.Kind == "" && hasSameEntries {
		id = byPath
	}
	slices.Sort(held)
	for _, other := range held {
		// An unstable key, such as a device number, can belong to several files. So the path must match too.
		was := records[other]
		isSameDevice := m.key.Stable() || was.hasFileAt(m.Path)
		if other != id && isSameDevice {
			return other
		}
	}
	return id
}

func (r *resolver) isHeld(id string) bool { return r.issued[r.resource.Name][id].Held }
