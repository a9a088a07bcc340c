package ledger

import (
	"slices"
	"strings"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// A device that is unplugged stays in the node's list for a while, as unhealthy, so that its holder keeps it and alerts can fire. This file
// adds such devices to the ones that the policies select now.
//
// A device is absent if it is still listed although no policy selects it now. An absent device stays listed for as long as it is held. Once
// nobody holds it, it is idle, and stays for a limited time.

const (
	// lossPeriod is how long an idle device stays listed. Alerts fire and are read well within it.
	lossPeriod = 24 * time.Hour
	// gracePeriod replaces lossPeriod for an excused device: one that a HostSetup has removed, or that a new device has replaced.
	gracePeriod = 10 * time.Minute
	// maxGone bounds the number of idle devices.
	maxGone = 1024

	// These are the reasons that an absent device gives for being unhealthy.
	isGone             = "is gone"
	isGoneOrUnselected = "is gone, or no longer selected by the policy"
)

// A listing works out which devices a node lists. Call newListing, then limit, then excuseReplaced. Call recheck last, since an excused
// device has less time left.
type listing struct {
	// resources are ordered by name.
	resources []device.Resource
	// previous is the ledger that this sync began with.
	previous Ledger
	// held has a holder's record of each held device.
	held map[device.Ref]*Holding
	// absent has what the ledger will remember of each absent device, such as its record and since when it has been idle.
	absent map[device.Ref]Entry
	// reasons says why each absent device is absent.
	reasons map[device.Ref]string
	// deviceUses finds the selected devices that offer a piece of hardware. It is nil until it is needed.
	deviceUses *hardware.Index[deviceUse]
	now        time.Time
}

// newListing lists the devices that the policies select, and also the devices that are held or that went lately. next is the ledger that
// this sync is making, which has only its holders so far.
func newListing(in Input, next Ledger) *listing {
	l := &listing{
		resources: in.Resources, previous: in.Ledger, now: in.Now,
		held: map[device.Ref]*Holding{}, absent: map[device.Ref]Entry{}, reasons: map[device.Ref]string{},
	}
	for _, held := range next.holdings() {
		if held.isIdentified() { // A device that another plugin handed out has only an ID, and no record to list it from.
			l.held[held.Ref] = held
		}
	}
	l.keepHeld()
	l.keepIdle()
	l.addAbsent()
	return l
}

// keepHeld keeps listing the held devices that no policy selects.
func (l *listing) keepHeld() {
	for ref, held := range l.held {
		if device.Find(l.resources, ref) == nil {
			entry, _ := l.previous.entry(ref) // The zero Entry will do for a device that was not listed.
			entry.Record, entry.IdleSince = held.Record, time.Time{}
			l.absent[ref] = entry
			l.reasons[ref], _ = l.whyAbsent(ref, &entry.Record)
		}
	}
}

// keepIdle keeps listing each idle device until its time is up. It drops at once a device that an edit of a policy has removed, since that
// is no fault to alert on.
func (l *listing) keepIdle() {
	var idle []device.Ref
	for ref, entry := range l.previous.entries() {
		if l.held[ref] != nil || device.Find(l.resources, ref) != nil {
			continue
		}
		if entry.IdleSince.IsZero() || entry.IdleSince.After(l.now) { // The clock may have been set back.
			entry.IdleSince = l.now
		}
		reason, byEdit := l.whyAbsent(ref, &entry.Record)
		if !byEdit && entry.timeLeft(l.now) > 0 {
			l.absent[ref], l.reasons[ref] = entry, reason
			idle = append(idle, ref)
		}
	}
	l.dropEarliest(idle)
}

// whyAbsent says why a resource no longer has a device, and whether that is because a policy was edited.
func (l *listing) whyAbsent(ref device.Ref, record *device.Record) (reason string, byEdit bool) {
	if l.deviceUses == nil {
		l.deviceUses = &hardware.Index[deviceUse]{}
		indexDeviceUses(l.deviceUses, l.resources)
	}
	if successor := successorOf(record, l.deviceUses); successor != "" {
		return "is now served as " + successor, true
	}
	served := device.FindResource(l.resources, ref.Resource)
	byEdit = served == nil || served.Selection != record.Selection // The policy has gone, or the hash of its entries has changed.
	switch {
	case served != nil && served.Absences[ref.ID] != "": // The hardware is there, and the resource says why it is left out.
		return served.Absences[ref.ID], byEdit
	case byEdit:
		return isGoneOrUnselected, true
	}
	return isGone, false
}

// successorOf returns the resource that now serves the hardware of an absent device, as after a policy was renamed, or "".
func successorOf(record *device.Record, deviceUses *hardware.Index[deviceUse]) string {
	// A device that stands for whatever matches now, as under allocation: All, has no hardware of its own.
	if record.FollowsMatches {
		return ""
	}
	// Collect the hardware that was the device's own. record.Whole is what the device took besides its files, such as its PCI function.
	var uses []device.Use
	for _, key := range record.Whole {
		uses = append(uses, device.Use{Key: key, Name: key.Name})
	}
	for _, name := range record.FileNames() {
		file := record.Files[name]
		// Count only a file that no other device could have had at the same time. A Common file is given to several devices on purpose. A
		// device with several shares may have any file in common with other policies, except its Lead: the file that it was made for.
		isExclusiveOrLead := record.Shares == 1 || file.Key.Is(record.Lead)
		if !file.Common && isExclusiveOrLead {
			uses = append(uses, device.Use{Key: file.Key, Name: file.Path})
		}
	}
	for _, u := range uses {
		for other := range deviceUses.Overlapping(u.Key) {
			// A device number may have passed to other hardware, so an unstable key counts only with the same path.
			if u.Key.Stable() || other.Name == u.Name {
				return other.ref.Resource
			}
		}
	}
	return ""
}

// timeLeft returns how much longer an idle device stays listed.
func (e *Entry) timeLeft(now time.Time) time.Duration {
	if e.Excused {
		return gracePeriod - now.Sub(e.IdleSince)
	}
	return lossPeriod - now.Sub(e.IdleSince)
}

// dropEarliest keeps the maxGone devices that became idle most recently, and drops the other idle ones.
func (l *listing) dropEarliest(idle []device.Ref) {
	slices.SortFunc(idle, device.Ref.Compare) // This order breaks the ties of the next sort.
	slices.SortStableFunc(idle, func(a, b device.Ref) int { return l.absent[b].IdleSince.Compare(l.absent[a].IdleSince) })
	for _, ref := range idle[min(len(idle), maxGone):] {
		delete(l.absent, ref)
	}
}

// addAbsent lists the absent devices. If no policy serves a device's resource any more, it adds the resource as withdrawn.
func (l *listing) addAbsent() {
	for ref, entry := range l.absent {
		if device.FindResource(l.resources, ref.Resource) == nil {
			withdrawn := device.Resource{Name: ref.Resource, Policy: device.Policy{Name: entry.Policy}, Withdrawn: true}
			withdrawn.Policy.Spec.Recovery = entry.Recovery
			l.resources = append(l.resources, withdrawn)
			slices.SortFunc(l.resources, func(a, b device.Resource) int { return strings.Compare(a.Name, b.Name) })
		}
		r := device.FindResource(l.resources, ref.Resource)
		r.Devices = append(r.Devices, device.Device{
			ID: ref.ID, Name: entry.Name, Hardware: entry.Hardware, Shares: entry.Shares, NUMA: entry.NUMA, Reason: l.reasons[ref], Unusable: true,
		})
	}
	for i := range l.resources {
		l.resources[i].Sort()
	}
}

// excuseReplaced takes each new device to replace one absent device of the same resource, and marks that one as [Entry.Excused]. So a
// stick that was swapped for another leaves the list after gracePeriod, and not lossPeriod.
func (l *listing) excuseReplaced() {
	for i := range l.resources {
		r := &l.resources[i]
		var unexcused []device.Ref
		arrivals := 0
		for j := range r.Devices {
			ref := device.Ref{Resource: r.Name, ID: r.Devices[j].ID}
			entry, absent := l.absent[ref]
			if absent && !entry.Excused {
				unexcused = append(unexcused, ref)
			} else if l.rankOf(r.Name, &r.Devices[j]) == newRank { // The device is not held, and was not listed before this sync.
				arrivals++
			}
		}
		for _, ref := range unexcused[:min(len(unexcused), arrivals)] {
			entry := l.absent[ref]
			entry.Excused = true
			l.absent[ref] = entry
		}
	}
}

// recheck returns how soon the next idle device's time is up, or 0 if no device is idle.
func (l *listing) recheck() (soonest time.Duration) {
	for ref, entry := range l.absent {
		left := max(entry.timeLeft(l.now), time.Millisecond) // A result of 0 would mean that no device is idle.
		if l.held[ref] == nil && (soonest == 0 || left < soonest) {
			soonest = left
		}
	}
	return soonest
}
