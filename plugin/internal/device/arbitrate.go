package device

import (
	"fmt"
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

// owner returns a resource that keeps a device from being served, or nil. That takes one share on one side.
func (r *resolver) owner(uses []Use) *Resource {
	for _, u := range uses {
		for other := range r.users.Overlapping(u.Key) {
			if !u.Exclusive && !other.Exclusive {
				continue
			}
			// Within one policy, a common file is shared on purpose, and paths are left to repeated.
			meant := u.Common || other.Common || !u.bySelector && !other.bySelector
			if other.resource != r.resource || !meant {
				return other.resource
			}
		}
	}
	return nil
}

// repeated returns the ID of an earlier device of the same resource, if such devices have all the
// exclusive hardware among uses: the same file by another path, or a disk and its partition.
// Separate files with one device number were made so on purpose, and do not count.
func (r *resolver) repeated(uses []Use) (id string) {
	for _, u := range uses {
		if !u.Exclusive {
			continue
		}
		id = ""
		for other := range r.users.Overlapping(u.Key) {
			if other.resource == r.resource && !other.Common && (other.Name == u.Name || !other.Key.Is(u.Key)) {
				id = other.id
				break
			}
		}
		if id == "" {
			break
		}
	}
	return id
}

// noteOverlaps tells the resource being worked on which of its hardware other resources serve too.
func (r *resolver) noteOverlaps() {
	noted := map[*Resource]bool{}
	for i := range r.resource.Devices {
		for _, u := range r.resource.Devices[i].Uses() {
			var others []*Resource
			for other := range r.users.Overlapping(u.Key) {
				if other.resource == r.resource || IsHelper(u.Name) {
					continue
				}
				if len(others) == 0 && noted[other.resource] {
					break
				}
				if len(others) == 0 || others[len(others)-1] != other.resource {
					others = append(others, other.resource)
				}
			}
			switch len(others) {
			case 0:
				continue
			case 1:
				r.note("%s is also served by policy %s", u.Name, others[0].Policy.Name)
			default:
				r.note("%s is also served by policy %s and %d more", u.Name, others[0].Policy.Name, len(others)-1)
			}
			noted[others[0]] = true
		}
	}
}
