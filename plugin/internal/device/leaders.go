package device

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// In an entry with the glob /dev/ttyUSB*, each match, such as /dev/ttyUSB0, makes a device and is called that device's leader. This file
// gives those devices their IDs.
//
// The kubelet stores the ID of a held device. So an ID keeps its hardware for as long as a pod holds it, even if the hardware would now get
// another ID. That happens if the glob was edited, if the kernel has renamed a file that is known by its path, or if an earlier release
// issued the ID. r.issued has the records of the devices that earlier syncs advertised, in which Lead is the leader's hardware.

// leaderIDs returns the device ID of each leader. The suffix is usually "". If an earlier entry has the same glob, the suffix names this
// entry's other paths, as in "+/dev/gpiochip0", so that the two entries' IDs differ.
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
		leader := &leaders[n]
		ids[n] = r.freshID(leader, suffix)
		if suffix == "" { // With a suffix, a held ID that has this leader could be that of the earlier entry's device.
			ids[n] = r.keptID(leader, ids[n], heldIDs[withoutParent(leader.key)])
		}
	}
	return ids
}

// withoutParent returns a key that can index a map. Two keys of the same hardware would otherwise differ in their Parent pointers.
func withoutParent(key hardware.Key) hardware.Key {
	return hardware.Key{Kind: key.Kind, Name: key.Name}
}

// freshID returns the ID that a leader gets from its name. If other hardware is held under that ID, it uses the leader's key instead.
func (r *resolver) freshID(leader *match, suffix string) string {
	id := deviceid.New(leader.name() + suffix)
	record := r.issued[r.resource.Name][id]
	isOtherHardware := record.Lead.Stable() && !record.Lead.Is(leader.key)
	if record.Held && isOtherHardware {
		return deviceid.New(strings.ReplaceAll(leader.key.Name, " ", "-") + suffix)
	}
	return id
}

// keptID returns the ID under which a leader is held, or else the fresh ID. held lists the held IDs that have the leader's hardware.
func (r *resolver) keptID(leader *match, fresh string, held []string) string {
	records := r.issued[r.resource.Name]
	id := fresh
	byPath := deviceid.New(leader.Name) // leader.Name is the path that the glob matched, and leader.Path has its symlinks resolved.
	// A device whose hardware could not be read when it was recorded is held under its path, with no Lead.
	atPath := records[byPath]
	hasSameEntries := atPath.Selection == r.resource.Selection // A Selection is a hash of the policy's entries.
	if atPath.Held && atPath.Lead.Kind == "" && hasSameEntries {
		id = byPath
	}
	slices.Sort(held)
	for _, heldID := range held {
		// An unstable key, such as a device number, can belong to several files. So the path must match too.
		record := records[heldID]
		isSameDevice := leader.key.Stable() || record.hasFileAt(leader.Path)
		if heldID != id && isSameDevice {
			return heldID
		}
	}
	return id
}

func (r *resolver) isHeld(id string) bool { return r.issued[r.resource.Name][id].Held }
