package ledger

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// A follower brings holders' records up to date with the hardware. A [Holding] is a holder's record of one device. It has each file that
// the holder was given, with the key of the hardware behind that file. Following a file means finding that hardware again, under whatever
// name it has now: a stick that was /dev/ttyUSB0 may be /dev/ttyUSB1 after a replug.
//
// A device with FollowsMatches (allocation: All, or identity: Port) is the exception. It stands for whatever hardware matches now, so its
// holder has no right to hardware that has once left it.
type follower struct {
	// sightings is what [Look] has read from the host, such as where each recorded file is now.
	sightings Sightings
	// owners says which held device each piece of hardware belongs to. It has only stable keys, which are those that survive a replug.
	owners hardware.Index[owner]
}

// An owner is the held device that a piece of hardware belongs to.
type owner struct {
	ref       device.Ref
	exclusive bool
}

// followHolders returns a delivery for each holder that still has its devices: the files that its containers should have now. It updates
// the holders' records, and may change or disable their devices in resources. resources must have every identified device that is held,
// even one that has gone.
//
// It makes three passes over the holders, and each needs the whole result of the one before: it notes who owns which hardware, takes
// the wrong hardware away from held devices, and then delivers what is left.
func followHolders(l Ledger, resources []device.Resource, sightings Sightings) (deliveries []Delivery) {
	f := follower{sightings: sightings}
	// A holder is Resumed if its pod had ended and runs again. resume clears that mark, unless another holder has got the hardware
	// meanwhile. So from here on, a Resumed holder owns nothing and must wait, and waiting has the reason.
	waiting := l.resume()
	for h, held := range l.holdings() {
		if held.FollowsMatches {
			held.dropMoved(sightings.USBNames)
		}
		if !h.Resumed {
			f.addOwner(held)
		}
	}
	for _, held := range l.holdings() {
		if d := device.Find(resources, held.Ref); d != nil && held.isIdentified() { // An unidentified holding has only an ID.
			f.checkHardware(held, d)
		}
	}
	for i := range l.Holders {
		if h := &l.Holders[i]; h.holds() { // Its pod has not ended, or it is a claim that is still prepared.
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

// deliveryFor returns what a holder's containers should have now. whyWaiting is "" unless the holder is Resumed.
func (f *follower) deliveryFor(h *Holder, resources []device.Resource, whyWaiting string) Delivery {
	delivery := Delivery{Holder: h, Lacks: whyWaiting} // While Lacks is not empty, the holder's containers may not start.
	for i := range h.Devices {
		switch held := &h.Devices[i]; {
		case !held.isIdentified(): // Only the ID is known, so there are no files to follow.
		case h.Resumed:
			device.Find(resources, held.Ref).Disable(whyWaiting) // Disabling the device removes its links.
		default:
			f.follow(&delivery, held, device.FindResource(resources, held.Resource))
		}
	}
	delivery.recordPaths() // The holdings remember at which paths containers get the files.
	return delivery
}

// dropMoved gives up the USB devices that have changed port. Such a device was unplugged, even if no sync saw it gone, so under
// FollowsMatches it is the holder's no longer. current has the present port of each USB device, by the device's name.
func (h *Holding) dropMoved(current map[string]hardware.USBName) {
	hasMoved := func(key hardware.Key) bool {
		name := key.Ancestor(hardware.USB).Name
		return slices.ContainsFunc(h.USBNames, func(was hardware.USBName) bool { return was.Name == name && was.Port != current[name].Port })
	}
	h.Whole = slices.DeleteFunc(h.Whole, hasMoved) // Whole is the hardware that a device takes besides its files, such as its USB device.
	for name, file := range h.Files {
		file.Gone = file.Gone || hasMoved(file.Key)
		h.Files[name] = file
	}
}

// checkHardware keeps a holder from getting the wrong hardware under the ID that it holds. It disables d if one of the holder's files now
// leads to other hardware, and either of these is true:
//
//   - That hardware belongs to another holder.
//   - The file was a match of a glob such as /dev/ttyUSB*. The holder was given that very stick, not the next one to get its name.
//
// Any other file may change its hardware, as when a policy names a symlink and the symlink is changed. The device of allocation: All is
// never disabled, and only loses the files of other holders.
func (f *follower) checkHardware(held *Holding, d *device.Device) {
	if d.FollowsMatches && d.ID == deviceid.All {
		f.dropFilesOfOthers(held, d)
		return
	}
	for i := range d.Files {
		file := &d.Files[i]
		was, had := held.Files[file.RecordName()]
		wasGlobMatch := was.Pinned && !d.BySelector // Files are pinned by globs, and by selectors such as usb.
		isReplaced := had && !held.hasKept(file)
		if isReplaced && (wasGlobMatch || f.belongsToAnother(file, held)) {
			d.Disable(file.Name + " is other hardware than its holder was given")
		}
	}
	// An auxiliary device must stay the same hardware too. The CNI finds it by its ID, and so would give the pod whatever has that ID now.
	for _, key := range held.Whole {
		if key.Kind == hardware.Auxiliary && len(d.Whole) > 0 && !slices.ContainsFunc(d.Whole, key.Is) {
			d.Disable("is other hardware than its holder was given, which was " + key.Name)
		}
	}
}

// dropFilesOfOthers takes the files that belong to other holders out of d, which stays usable.
func (f *follower) dropFilesOfOthers(held *Holding, d *device.Device) {
	d.Files = slices.DeleteFunc(d.Files, func(file device.File) bool { return f.isOutOfBounds(&file, held) })
}

// isOutOfBounds reports whether a holding may not have a file: the file is not its own already, and belongs to another holder.
func (f *follower) isOutOfBounds(file *device.File, held *Holding) bool {
	return !held.hasKept(file) && f.belongsToAnother(file, held)
}

// hasKept reports whether a file is still the holder's: its record has the same hardware under the same [device.File.RecordName]. Under
// FollowsMatches, a file that has once gone is no longer the holder's, even if the same hardware returns.
func (h *Holding) hasKept(file *device.File) bool {
	was, had := h.Files[file.RecordName()]
	return had && was.Key.Is(file.Key) && (!h.FollowsMatches || !was.Gone)
}

// belongsToAnother reports whether a file's hardware belongs to the holder of another device, and cannot be shared with this holding.
func (f *follower) belongsToAnother(file *device.File, held *Holding) bool {
	for other := range f.owners.Overlapping(file.Key) {
		needsItAlone := held.isExclusive() && !file.Common // A Common file is given to several devices on purpose.
		if other.ref != held.Ref && (other.exclusive || needsItAlone) {
			return true
		}
	}
	return false
}

// follow adds a held device's files to a delivery. An edit of the policy must not change what a holder has. So the holder keeps the files
// that it was given, and gains its device's new files only while the policy's entries are those under which it got the device.
func (f *follower) follow(delivery *Delivery, held *Holding, r *device.Resource) {
	d := r.Find(held.ID)
	missing := f.deliverRecorded(delivery, held, d)
	// Judge the missing files only now. noteMissing calls d.Present, which looks at the files that deliverRecorded adds to d.Retained.
	for _, name := range missing {
		delivery.noteMissing(held, name, d)
	}
	entriesAreUnchanged := r.Selection == held.Selection // A Selection is a hash of the policy's entries.
	if entriesAreUnchanged && !d.Unusable {
		f.gain(delivery, held, d)
	} else if held.FollowsMatches && !d.Present() {
		held.Whole = nil // Nothing matches now, so keep no hardware from others.
	}
}

// deliverRecorded adds the files in a holding's record to a delivery. It marks those that it cannot find as gone, and returns their names.
func (f *follower) deliverRecorded(delivery *Delivery, held *Holding, d *device.Device) (missing []string) {
	for _, name := range held.FileNames() {
		was := held.Files[name]
		file, found := f.find(Sought{Holder: delivery.Holder.key(), Device: held.Ref, File: name}, held, d)
		switch {
		case found:
			held.Files[name] = delivery.add(held.Ref, file, was)
		case was.Gained: // The file came only after the holder's admission, so the holder can do without it.
			delete(held.Files, name)
		default:
			was.Gone = true
			held.Files[name] = was
			missing = append(missing, name)
		}
	}
	return missing
}

// find returns one of a holder's files as it is now. It tries the device's own files first. Those lack the file if, for example, the
// policy no longer selects it, and find then goes by the recorded hardware. sought.File is the file's name in the holder's record.
func (f *follower) find(sought Sought, held *Holding, d *device.Device) (device.File, bool) {
	if file, found := f.findByName(sought, held, d); found {
		return file, true
	}
	return f.findByHardware(sought, held, d)
}

// findByName returns the device's current file of the sought name, unless that file is another holder's.
func (f *follower) findByName(sought Sought, held *Holding, d *device.Device) (device.File, bool) {
	file := d.File(sought.File)
	if file == nil || f.isOutOfBounds(file, held) {
		return device.File{}, false
	}
	was := held.Files[sought.File]
	isOtherHardware := was.Key.Stable() && !was.Key.Is(file.Key)
	old, oldIsPresent := f.sightings.Files[sought]
	if isOtherHardware && oldIsPresent && !held.FollowsMatches {
		held.addWhole(old.Key) // The holder may still have the old hardware open, so keep that from others too.
	}
	// Keep the slot, since the reply that the kubelet has stored may name its link.
	if was.Linked {
		file.Slot = sought.File
	}
	return *file, true
}

// findByHardware returns the file that [Look] found by the recorded hardware, and adds it to the device's Retained files: those that
// the device no longer has, but whose links must stay for a holder.
func (f *follower) findByHardware(sought Sought, held *Holding, d *device.Device) (device.File, bool) {
	was := held.Files[sought.File]
	sighted, located := f.sightings.Files[sought]
	hasLapsed := held.FollowsMatches && was.Gone
	if !located || hasLapsed {
		return device.File{}, false
	}
	if !was.Key.Is(sighted.Key) && f.belongsToAnother(&sighted, held) {
		return device.File{}, false
	}
	d.Retained = append(d.Retained, sighted)
	return sighted, true
}

// noteMissing decides whether a file that has gone keeps the holder's containers from starting. It does, except in two cases.
func (d *Delivery) noteMissing(held *Holding, name string, heldDevice *device.Device) {
	was := held.Files[name]
	switch {
	case !heldDevice.Unusable: // The device works without the file. Each name in Spare gets a stand-in, so that the containers can start.
		heldDevice.Spare = append(heldDevice.Spare, name)
	case was.Common && heldDevice.Present(): // The lost file is one that several devices share. The holder's own hardware is still there.
	default:
		d.Lacks = fmt.Sprintf("device %s of %s is gone, or has lost the file for %s", held.ID, held.Resource, was.ContainerPath)
	}
}

// gain gives a holder the files and the hardware that its device has got since the allocation.
func (f *follower) gain(delivery *Delivery, held *Holding, d *device.Device) {
	for i := range d.Files {
		file := &d.Files[i]
		if _, had := held.Files[file.RecordName()]; !had && !f.belongsToAnother(file, held) {
			record := file.Record()
			record.Gained = true
			if delivery.hasFileAt(file.ContainerPath) { // An earlier file is at the policy's containerPath, so use the file's own path.
				record.Placement = ""
			}
			if held.Files == nil {
				held.Files = map[string]device.FileRecord{}
			}
			held.Files[file.RecordName()] = delivery.add(held.Ref, *file, record)
		}
	}
	if held.FollowsMatches {
		held.Whole = nil // Keep only the hardware that matches now.
	}
	for _, key := range d.Whole {
		held.addWhole(key)
	}
	if d.Lead.Kind != "" { // Lead is the hardware of the glob match or disk that the device was made for, if any.
		held.Lead = d.Lead
	}
}
