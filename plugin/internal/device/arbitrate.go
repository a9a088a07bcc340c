package device

import (
	"fmt"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// A user is a device that takes a piece of hardware.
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
	uses := d.ownUses()
	if owner := r.owner(uses); owner != nil {
		if owner != r.resource {
			reason := fmt.Sprintf("belongs to policy %s, which has a higher priority, is older, or has an earlier name", owner.Policy.Name)
			r.resource.Absences[d.ID] = reason
			r.note("%s %s", d.ID, reason)
		}
		return
	}
	if other := r.repeated(uses); other != "" {
		r.note("%s is not offered: its hardware is offered as %s", d.ID, other)
		return
	}
	placed := placement{}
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

// owner returns the resource that has taken hardware which a device needs, or nil. An overlap counts only if either side is exclusive.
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

// mayOverlap reports whether two devices of one policy may both take some hardware. A common file is shared on purpose.
// An overlap between two paths is left to [resolver.repeated].
func mayOverlap(a, b Use) bool {
	bothByPath := !a.bySelector && !b.bySelector
	return a.Common || b.Common || bothByPath
}

// repeated returns the ID of an earlier device of the same resource, if earlier devices already offer all the exclusive hardware among
// uses, or else "". Examples are the same file by another path, and a disk and its partition.
func (r *resolver) repeated(uses []Use) (id string) {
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
		// Separate files with one device number were made so on purpose, and do not count.
		isSeparateFile := other.Name != u.Name && other.Key.Is(u.Key)
		if other.resource == r.resource && !other.Common && !isSeparateFile {
			return other.id
		}
	}
	return ""
}

// noteOverlaps notes which hardware of the resource being worked on is served by other resources too. It names each of them once.
func (r *resolver) noteOverlaps() {
	noted := map[*Resource]bool{}
	for i := range r.resource.Devices {
		for _, u := range r.resource.Devices[i].Uses() {
			first := r.firstOtherWith(u.Key)
			if first == nil || noted[first] || IsHelper(u.Name) {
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
