package device

import (
	"fmt"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// This file decides who gets hardware that several devices want, as when one policy selects a USB stick by its vendor and another by
// /dev/ttyUSB*. A [Use] is one piece of hardware that a device takes. A common use is of hardware that several devices get on purpose, such
// as /dev/net/tun. Any other use by a device with one share is exclusive.
//
// Two overlapping uses matter only if at least one is exclusive. The earlier device always stays, and the later one fares as follows:
//
//   - If their policies differ, it is dropped.
//   - Within one policy, it stays if either use is common.
//   - Otherwise it is dropped if either device comes from a selector, such as usb.
//   - Between two devices from paths entries, it is dropped only if it has no exclusive hardware that is new.

// A user records which device has taken a piece of hardware. r.users indexes them by that hardware.
type user struct {
	Use
	resource *Resource
	id       string
}

// add gives a device to the resource being worked on, unless its hardware is taken.
// Policies are resolved in order of precedence, so the first to ask wins.
func (r *resolver) add(d Device) {
	if r.ids[d.ID] {
		return // An earlier entry has selected it.
	}
	uses := d.ownUses() // This leaves out the files that only come along with the device, as from extraPaths.
	if owner := r.owner(uses); owner != nil {
		if owner != r.resource { // A clash with an earlier device of the same policy gets no note.
			reason := fmt.Sprintf("belongs to policy %s, which has a higher priority, is older, or has an earlier name", owner.Policy.Name)
			// Absences says, by ID, why the resource lacks a device.
			r.resource.Absences[d.ID] = reason
			r.note("%s %s", d.ID, reason)
		}
		return
	}
	if other := r.alreadyOfferedAs(uses); other != "" {
		r.note("%s is not offered: its hardware is offered as %s", d.ID, other)
		return
	}
	placed := occupiedPaths{} // Check that no two of the device's files want the same path in a container.
	for _, file := range d.Files {
		if _, err := placed.put(file); err != nil {
			d.Disable(err.Error())
		}
	}
	for _, u := range uses {
		r.users.Add(u.Key, user{u, r.resource, d.ID})
	}
	r.ids[d.ID] = true
	r.resource.Devices = append(r.resource.Devices, d)
}

// owner returns the resource of an earlier device that conflicts with one of the uses, or nil.
func (r *resolver) owner(uses []Use) *Resource {
	for _, u := range uses {
		for other := range r.users.Overlapping(u.Key) {
			if !u.Exclusive && !other.Exclusive {
				continue
			}
			if other.resource != r.resource || !mayOverlap(u, other.Use) {
				return other.resource
			}
		}
	}
	return nil
}

// mayOverlap reports whether two overlapping uses within one policy are no conflict. [resolver.alreadyOfferedAs] may still drop the device.
func mayOverlap(a, b Use) bool {
	bothByPath := !a.bySelector && !b.bySelector
	return a.Common || b.Common || bothByPath
}

// alreadyOfferedAs returns an earlier device's ID if earlier devices of the same resource offer all the exclusive hardware among the uses,
// and otherwise "". Examples are the same file by another path, and a partition of an offered disk.
func (r *resolver) alreadyOfferedAs(uses []Use) (id string) {
	for _, u := range uses {
		if !u.Exclusive {
			continue
		}
		if id = r.earlierDeviceWith(u); id == "" {
			return ""
		}
	}
	return id
}

// earlierDeviceWith returns the ID of a device of the resource being worked on that already offers a use's hardware, or "".
func (r *resolver) earlierDeviceWith(u Use) string {
	for other := range r.users.Overlapping(u.Key) {
		// Two device files with one number, neither a link to the other, are taken to be meant as two devices. Name is the resolved path.
		isSeparateFile := other.Name != u.Name && other.Key.Is(u.Key)
		if other.resource == r.resource && !other.Common && !isSeparateFile {
			return other.id
		}
	}
	return ""
}

// noteOverlaps notes which hardware of the resource being worked on is served by other resources too. It names no other resource twice.
func (r *resolver) noteOverlaps() {
	noted := map[*Resource]bool{}
	for i := range r.resource.Devices {
		for _, u := range r.resource.Devices[i].Uses() {
			first := r.firstOtherWith(u.Key)
			if first == nil || noted[first] || IsHelper(u.Name) { // Any number of resources may have a helper, such as /dev/net/tun.
				continue
			}
			noted[first] = true
			if more := r.countOthersWith(u.Key) - 1; more > 0 {
				r.note("%s is also served by policy %s and %d more", u.Name, first.Policy.Name, more)
			} else {
				r.note("%s is also served by policy %s", u.Name, first.Policy.Name)
			}
		}
	}
}

// firstOtherWith returns the first resource, other than the one being worked on, that has some hardware. It may be nil.
func (r *resolver) firstOtherWith(key hardware.Key) *Resource {
	for other := range r.users.Overlapping(key) {
		if other.resource != r.resource {
			return other.resource
		}
	}
	return nil
}

// countOthersWith returns how many resources, other than the one being worked on, have some hardware.
func (r *resolver) countOthersWith(key hardware.Key) int {
	others := map[*Resource]bool{}
	for other := range r.users.Overlapping(key) {
		others[other.resource] = true
	}
	delete(others, r.resource)
	return len(others)
}
