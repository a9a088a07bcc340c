package ledger

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// A follower brings holders' records up to date with the hardware.
type follower struct {
	sightings Sightings
	// owners has the hardware that holders had at the last sync, as far as sysfs identifies it.
	owners hardware.Index[owner]
}

type owner struct {
	ref       device.Ref
	exclusive bool
}

// followHolders returns a delivery for each holder that has not ended. It changes the ledger's holders, and their devices.
func followHolders(l Ledger, resources []device.Resource, sightings Sightings) (deliveries []Delivery) {
	f := follower{sightings: sightings}
	waiting := l.resume()
	for h, held := range l.holdings() {
		if held.Changing {
			held.dropMoved(sightings.USBNames)
		}
		if !h.Resumed {
			f.addOwner(held)
		}
	}
	for _, held := range l.holdings() {
		if d := device.Find(resources, held.Ref); d != nil && held.isKnown() {
			f.checkSame(held, d)
		}
	}
	for i := range l.Holders {
		if h := &l.Holders[i]; h.holds() {
			deliveries = append(deliveries, f.deliveryFor(h, resources, waiting[h]))
		}
	}
	return deliveries
}

func (f *follower) addOwner(held *Holding) {
	for _, u := range held.uses() {
		if u.Key.Stable() {
			f.owners.Add(u.Key, owner{held.Ref, u.Exclusive})
		}
	}
}

// deliveryFor takes a holder, and what it waits for if it has resumed.
func (f *follower) deliveryFor(h *Holder, resources []device.Resource, waitsFor string) Delivery {
	delivery := Delivery{Holder: h, Lacks: waitsFor}
	for i := range h.Devices {
		switch held := &h.Devices[i]; {
		case !held.isKnown():
		case h.Resumed:
			device.Find(resources, held.Ref).Disable(waitsFor) // That removes its links.
		default:
			f.follow(&delivery, held, device.FindResource(resources, held.Resource))
		}
	}
	delivery.recordPaths()
	return delivery
}

// dropMoved counts as gone the USB devices that are at another port now, although no sync has seen them go.
func (h *Holding) dropMoved(now map[string]hardware.USBName) {
	hasMoved := func(key hardware.Key) bool {
		name := key.Ancestor(hardware.USB).Name
		return slices.ContainsFunc(h.USBNames, func(was hardware.USBName) bool { return was.Name == name && was.Port != now[name].Port })
	}
	h.Whole = slices.DeleteFunc(h.Whole, hasMoved)
	for name, file := range h.Files {
		file.Gone = file.Gone || hasMoved(file.Key)
		h.Files[name] = file
	}
}

// checkSame disables a device whose ID now stands for other hardware than a holder may be given.
func (f *follower) checkSame(held *Holding, d *device.Device) {
	if d.Changing && d.ID == deviceid.All { // It does without such a file.
		d.Files = slices.DeleteFunc(d.Files, func(file device.File) bool { return !held.hasKept(&file) && f.isAnothers(&file, held) })
		return
	}
	for i := range d.Files {
		file := &d.Files[i]
		was, had := held.Files[file.RecordName()]
		isTiedToOld := was.Pinned && !d.BySelector
		if had && !held.hasKept(file) && (isTiedToOld || f.isAnothers(file, held)) {
			d.Disable(file.Name + " is other hardware than its holder was given")
		}
	}
	for _, key := range held.Whole {
		if key.Kind == hardware.Auxiliary && len(d.Whole) > 0 && !slices.ContainsFunc(d.Whole, key.Is) {
			d.Disable("is other hardware than its holder was given, which was " + key.Name) // The CNI finds it by its ID.
		}
	}
}

// hasKept reports whether a file's hardware has been kept for the holder, under that file's name, ever since it last had it.
func (h *Holding) hasKept(file *device.File) bool {
	was, had := h.Files[file.RecordName()]
	return had && was.Key.Is(file.Key) && (!h.Changing || !was.Gone)
}

// isAnothers reports whether the holder of another device has a file's hardware, and may not share it.
func (f *follower) isAnothers(file *device.File, held *Holding) bool {
	for other := range f.owners.Overlapping(file.Key) {
		if other.ref != held.Ref && (other.exclusive || held.isExclusive() && !file.Common) {
			return true
		}
	}
	return false
}

// follow adds a device's files to a delivery. A file that the holder was given stays its own, whatever the policy says now.
// It gains files only while the policy's entries are those that it was given the device under.
func (f *follower) follow(delivery *Delivery, held *Holding, r *device.Resource) {
	d := r.Find(held.ID)
	for _, name := range held.FileNames() {
		was := held.Files[name]
		file, found := f.find(Sought{delivery.Holder.key(), held.Ref, name}, held, d)
		switch {
		case found:
			held.Files[name] = delivery.add(held.Ref, file, was)
		case was.Gained:
			delete(held.Files, name)
		default:
			was.Gone = true
			held.Files[name] = was
			if !d.Unusable {
				d.Spare = append(d.Spare, name)
			} else if !was.Common || !d.Present() {
				delivery.Lacks = fmt.Sprintf("device %s of %s is gone, or has lost the file for %s", held.ID, held.Resource, was.ContainerPath)
			}
		}
	}
	if !d.Unusable && r.Selection == held.Selection {
		f.gain(delivery, held, d)
	} else if held.Changing && !d.Present() {
		held.Whole = nil
	}
}

// find returns one of a holder's files: the device's own, or else the one that was found by its hardware.
func (f *follower) find(sought Sought, held *Holding, d *device.Device) (device.File, bool) {
	was := held.Files[sought.File]
	old, located := f.sightings.Files[sought]
	if file := d.File(sought.File); file != nil && (held.hasKept(file) || !f.isAnothers(file, held)) {
		pathHasMovedOn := was.Key.Stable() && !was.Key.Is(file.Key)
		if pathHasMovedOn && located && !held.Changing {
			held.addWhole(old.Key) // The holder may still have the old hardware open.
		}
		if was.Linked {
			file.Slot = sought.File
		}
		return *file, true
	}
	// A device that stands for whatever matches has no claim to hardware that has once left it.
	hasLapsed := held.Changing && was.Gone
	if !located || hasLapsed {
		return device.File{}, false
	}
	if !was.Key.Is(old.Key) && f.isAnothers(&old, held) {
		return device.File{}, false
	}
	d.Retained = append(d.Retained, old)
	return old, true
}

// gain gives a holder what its device has got since.
func (f *follower) gain(delivery *Delivery, held *Holding, d *device.Device) {
	for i := range d.Files {
		file := &d.Files[i]
		if _, had := held.Files[file.RecordName()]; !had && !f.isAnothers(file, held) {
			record := file.Record()
			record.Gained = true
			if delivery.hasFileAt(file.ContainerPath) { // A fixed name stays with the file that has it.
				record.Placement = ""
			}
			if held.Files == nil {
				held.Files = map[string]device.FileRecord{}
			}
			held.Files[file.RecordName()] = delivery.add(held.Ref, *file, record)
		}
	}
	if held.Changing {
		held.Whole = nil
	}
	for _, key := range d.Whole {
		held.addWhole(key)
	}
	if d.Lead.Kind != "" {
		held.Lead = d.Lead
	}
}
