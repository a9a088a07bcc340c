package device

import (
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Some files are "incidental": they come along with a device, but do not make one. They are an entry's extraPaths, and the contents of a
// directory such as /dev/snd. A device gets them only if no other policy needs their hardware.

// addIncidentals settles the incidental files of the resource being worked on. It runs after the policies have got the devices that they
// name, and removes the files whose hardware conflicts with another policy's.
func (r *resolver) addIncidentals() {
	for i := range r.resource.Devices {
		d := &r.resource.Devices[i]
		files := d.Files[:0]
		for _, file := range d.Files {
			exclusive := d.Shares == 1 && !file.Common // A common file is given to several devices on purpose.
			if file.incidental && !r.takeIncidental(d, Use{Key: file.Key, Name: file.Path, Exclusive: exclusive, Common: file.Common}) {
				continue
			}
			r.takeContents(d, &file, exclusive)
			files = append(files, file)
		}
		d.Files = files
	}
}

// takeContents removes from a directory's contents the files that the device may not have, and takes the hardware of the rest.
func (r *resolver) takeContents(d *Device, dir *File, exclusive bool) {
	var kept []host.File
	for _, content := range dir.Contents {
		key, identified := r.Hardware.KeyOf(content)
		use := Use{Key: key, Name: content.Path, Exclusive: exclusive, Common: dir.Common}
		if !identified || // The file's hardware is being added or removed, or cannot be read.
			!r.mayOfferContent(content, key, dir.Contents) || // The host uses it, for example, or it is a disk with somebody's data.
			!r.takeIncidental(d, use) {
			dir.Partial = true
			continue
		}
		kept = append(kept, content)
		if dir.Common { // Record the hardware as shared with other devices, or else as this device's own.
			d.common = append(d.common, key)
		} else {
			d.Whole = append(d.Whole, key)
		}
	}
	dir.Contents = kept
}

// takeIncidental reports whether the device may have some hardware, and if so records that it does.
func (r *resolver) takeIncidental(d *Device, u Use) bool {
	if r.leavesOutCordoned(u.Name, u) { // Only allocation: All leaves cordoned hardware out. Any other device is blocked as a whole.
		return false
	}
	if other := r.otherPolicyWith(u.Key, u.Exclusive); other != "" {
		r.note("%s is left out: it belongs to policy %s", u.Name, other)
		return false
	}
	r.users.Add(u.Key, user{u, r.resource, d.ID})
	return true
}

// otherPolicyWith names another policy whose use of some hardware rules out ours, or returns "". Two uses conflict if either is exclusive.
// A device that is away still counts: when it returns, its files appear before the udev links by which its policy may select it.
func (r *resolver) otherPolicyWith(key hardware.Key, exclusive bool) string {
	for other := range r.users.Overlapping(key) { // users has the hardware that this sync has given to devices so far.
		if other.resource != r.resource && (other.Exclusive || exclusive) {
			return other.resource.Policy.Name
		}
	}
	for other := range r.reserved().Overlapping(key) {
		if other.Resource != r.resource.Name {
			return r.issued[other.Resource][other.ID].Policy
		}
	}
	return ""
}

// reserved returns the hardware of the unshared devices that earlier syncs have advertised (r.issued), whether or not they are there now.
func (r *resolver) reserved() *hardware.Index[Ref] {
	if r.reservations != nil {
		return r.reservations
	}
	r.reservations = &hardware.Index[Ref]{}
	for resource, devices := range r.issued {
		for id, issued := range devices {
			if issued.Shares != 1 || issued.FollowsMatches { // The latter, as under allocation: All, has no fixed hardware.
				continue
			}
			for _, file := range issued.Files {
				if file.Key.Stable() && !file.Common {
					r.reservations.Add(file.Key, Ref{resource, id})
				}
			}
		}
	}
	return r.reservations
}
