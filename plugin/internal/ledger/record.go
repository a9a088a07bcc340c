package ledger

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// These steps of a sync write the listing, which is the set of devices to advertise, into the next ledger. A device in l.absent is still
// listed although no policy selects it now: either its hardware has gone, or a policy was edited.

// countLosses marks the devices whose hardware is not on the host, and counts each new loss. Call it after followHolders, which looks for
// the holders' files. It also changes the holders of next, which the caller's copy of that ledger shares.
func (l *listing) countLosses(next Ledger, cordons []device.Cordon) {
	for i := range l.resources {
		for j := range l.resources[i].Devices {
			d := &l.resources[i].Devices[j]
			ref := device.Ref{Resource: l.resources[i].Name, ID: d.ID}
			entry, absent := l.absent[ref]
			previous, _ := l.previous.entry(ref)
			d.Gone = absent && hasGone(d, &entry)
			if d.Gone { // Keep the device cordoned, so that taking it away for repair raises no alert.
				d.Cordoned = d.IsAmong(cordons)
			}
			d.Losses = previous.Losses
			if d.Gone && !previous.Gone {
				d.Losses++
			}
		}
	}
	// Each holder has its own count, of the losses since it got the device.
	for _, held := range next.holdings() {
		if d := device.Find(l.resources, held.Ref); d != nil {
			if d.Gone && !held.Gone {
				held.Losses++
			}
			held.Gone = d.Gone
		}
	}
}

// hasGone reports whether the hardware of a device that no policy selects has left the host. If the policy has been edited, the device's
// reason is isGoneOrUnselected. Then only missing files can show a loss, so a device that never had files does not count as gone.
func hasGone(d *device.Device, entry *Entry) bool {
	if d.Present() { // Its hardware is still known to be there, as when a holder's file has been found.
		return false
	}
	return d.Reason == isGone || d.Reason == isGoneOrUnselected && len(entry.Files) > 0
}

// record puts the listed devices into the next ledger, and returns the devices that only the previous ledger has. names has the current
// names of USB devices.
func (l *listing) record(next *Ledger, names map[string]hardware.USBName) (dropped []device.Ref) {
	next.Selections = map[string]string{}
	for i := range l.resources {
		r := &l.resources[i]
		if !r.Withdrawn { // A policy still serves the resource. Keep the hash of its entries, by which the next sync sees an edit.
			next.Selections[r.Name] = r.Selection
		}
		for j := range r.Devices {
			d := &r.Devices[j]
			ref := device.Ref{Resource: r.Name, ID: d.ID}
			entry, absent := l.absent[ref]
			if absent { // Keep the old record, and refresh only the names and ports of its USB devices.
				entry.USBNames = device.USBNamesOf(entry.Keys(), names)
			} else {
				// If a HostSetup is about to change the device, its coming absence is no loss.
				entry.Record, entry.Excused = r.Record(d), d.InSetup
			}
			entry.Gone, entry.Losses = d.Gone, d.Losses
			entry.LastAbsence, entry.EarlierAbsence = l.absences(r, d) // An absence says when the device went, and when it returned.
			d.LastAbsence = entry.LastAbsence
			next.Put(ref, entry)
		}
	}
	for ref := range l.previous.entries() {
		if _, stays := next.entry(ref); !stays {
			dropped = append(dropped, ref)
		}
	}
	slices.SortFunc(dropped, device.Ref.Compare)
	return dropped
}
