package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

const (
	// lossPeriod is how long a device that has gone stays listed once nobody holds it. Alerts fire and are read well within it.
	lossPeriod = 24 * time.Hour
	// gracePeriod takes its place if the node is not short of the device.
	gracePeriod = 10 * time.Minute
	// maxGone bounds those devices. The ones that went last stay.
	maxGone = 1024

	isGone = "is gone"
)

// A listing has the devices that a node lists.
type listing struct {
	// resources are ordered by name.
	resources []device.Resource
	last      Ledger
	held      map[device.Ref]*Holding
	// absent has the entries of the devices that are listed although no policy selects them.
	absent map[device.Ref]Entry
	now    time.Time
}

// newListing adds to what the policies select the devices that are held, or that went lately.
func newListing(in Input, next Ledger) *listing {
	l := &listing{resources: in.Resources, last: in.Ledger, held: map[device.Ref]*Holding{}, absent: map[device.Ref]Entry{}, now: in.Now}
	for _, held := range next.holdings() {
		if held.isKnown() {
			l.held[held.Ref] = held
		}
	}
	users := sync.OnceValue(func() *hardware.Index[user] {
		var users hardware.Index[user]
		indexUsers(&users, in.Resources)
		return &users
	})
	reasons := map[device.Ref]string{}
	for ref, held := range l.held {
		if device.Find(l.resources, ref) == nil {
			entry, _ := l.last.entry(ref)
			entry.Record, entry.IdleSince = held.Record, time.Time{}
			l.absent[ref] = entry
			reasons[ref], _ = l.whyAbsent(ref, &entry.Record, users())
		}
	}
	var idle []device.Ref
	for ref, entry := range l.last.entries() {
		if l.held[ref] != nil || device.Find(l.resources, ref) != nil {
			continue
		}
		if entry.IdleSince.IsZero() || entry.IdleSince.After(in.Now) { // The clock may have been set back.
			entry.IdleSince = in.Now
		}
		reason, deliberate := l.whyAbsent(ref, &entry.Record, users())
		if !deliberate && entry.timeLeft(in.Now) > 0 {
			l.absent[ref], reasons[ref] = entry, reason
			idle = append(idle, ref)
		}
	}
	l.dropEarliest(idle)
	l.addAbsent(reasons)
	return l
}

// whyAbsent says why a resource no longer has a device, and whether that is because of an edit.
func (l *listing) whyAbsent(ref device.Ref, record *device.Record, users *hardware.Index[user]) (reason string, deliberate bool) {
	if successor := successorOf(record, users); successor != "" {
		return "is now served as " + successor, true
	}
	served := device.FindResource(l.resources, ref.Resource)
	deliberate = served == nil || served.Selection != record.Selection
	switch {
	case served != nil && served.Absences[ref.ID] != "":
		return served.Absences[ref.ID], deliberate
	case deliberate:
		return isGone + ", or no longer selected by the policy", true
	}
	return isGone, false
}

// successorOf returns a resource that now serves the hardware which a device took for itself, or "".
func successorOf(record *device.Record, users *hardware.Index[user]) string {
	if record.Changing {
		return ""
	}
	var uses []device.Use
	for _, key := range record.Whole {
		uses = append(uses, device.Use{Key: key, Name: key.Name})
	}
	for _, name := range record.FileNames() {
		if file := record.Files[name]; !file.Common && (record.Shares == 1 || file.Key.Is(record.Lead)) {
			uses = append(uses, device.Use{Key: file.Key, Name: file.Path})
		}
	}
	for _, u := range uses {
		for other := range users.Overlapping(u.Key) {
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

// dropEarliest drops the idle devices that there is no room for.
func (l *listing) dropEarliest(idle []device.Ref) {
	slices.SortFunc(idle, device.Ref.Compare)
	slices.SortStableFunc(idle, func(a, b device.Ref) int { return l.absent[b].IdleSince.Compare(l.absent[a].IdleSince) })
	for _, ref := range idle[min(len(idle), maxGone):] {
		delete(l.absent, ref)
	}
}

// excuseReplaced lets each new device take the place of one that its resource has lost.
func (l *listing) excuseReplaced() {
	for i := range l.resources {
		r := &l.resources[i]
		var lost []device.Ref
		arrivals := 0
		for j := range r.Devices {
			ref := device.Ref{Resource: r.Name, ID: r.Devices[j].ID}
			entry, absent := l.absent[ref]
			if absent && !entry.Excused {
				lost = append(lost, ref)
			} else if l.rankOf(r.Name, &r.Devices[j]) == newRank {
				arrivals++
			}
		}
		for _, ref := range lost[:min(len(lost), arrivals)] {
			entry := l.absent[ref]
			entry.Excused = true
			l.absent[ref] = entry
		}
	}
}

// recheck returns how soon the next idle device's time is up, or 0.
func (l *listing) recheck() (soonest time.Duration) {
	for ref, entry := range l.absent {
		left := max(entry.timeLeft(l.now), time.Millisecond)
		if l.held[ref] == nil && (soonest == 0 || left < soonest) {
			soonest = left
		}
	}
	return soonest
}

// addAbsent lists the absent devices, under a withdrawn resource if no policy serves theirs.
func (l *listing) addAbsent(reasons map[device.Ref]string) {
	for ref, entry := range l.absent {
		if device.FindResource(l.resources, ref.Resource) == nil {
			withdrawn := device.Resource{Name: ref.Resource, Policy: device.Policy{Name: entry.Policy}, Withdrawn: true}
			withdrawn.Policy.Spec.Recovery = entry.Recovery
			l.resources = append(l.resources, withdrawn)
			slices.SortFunc(l.resources, func(a, b device.Resource) int { return strings.Compare(a.Name, b.Name) })
		}
		r := device.FindResource(l.resources, ref.Resource)
		r.Devices = append(r.Devices, device.Device{
			ID: ref.ID, Name: entry.Name, Hardware: entry.Hardware, Shares: entry.Shares, NUMA: entry.NUMA, Reason: reasons[ref], Unusable: true,
		})
	}
	for i := range l.resources {
		l.resources[i].Sort()
	}
}

// A rank says which devices stay when not all fit. The lowest do.
type rank int

const (
	heldRank rank = iota
	knownRank
	newRank
	absentRank
)

func (l *listing) rankOf(resource string, d *device.Device) rank {
	ref := device.Ref{Resource: resource, ID: d.ID}
	_, absent := l.absent[ref]
	_, known := l.last.entry(ref)
	switch {
	case l.held[ref] != nil:
		return heldRank
	case absent:
		return absentRank
	case known:
		return knownRank
	}
	return newRank
}

// limit leaves out the devices that a resource's API, or the node, has no room for. A policy that does not fit when it
// arrives is refused, so these are hardware that has come later or has gone.
func (l *listing) limit(fit func(*device.Resource) (int, error)) {
	devices, shares := 0, 0
	for i := range l.resources {
		r := &l.resources[i]
		if _, err := fit(r); err != nil {
			slices.SortStableFunc(r.Devices, func(a, b device.Device) int { return cmp.Compare(l.rankOf(r.Name, &a), l.rankOf(r.Name, &b)) })
			room, _ := fit(r)
			l.leaveOut(r, err.Error(), func(n int, _ *device.Device) bool { return n >= room })
			r.Sort()
		}
		for j := range r.Devices {
			devices, shares = devices+1, shares+r.Devices[j].Shares
		}
	}
	if devices > device.MaxDevices || shares > device.MaxShares {
		l.limitNode()
	}
}

func (l *listing) limitNode() {
	why := fmt.Sprintf("a node may have %d devices and %d shares", device.MaxDevices, device.MaxShares)
	devices, shares := 0, 0
	for turn := heldRank; turn <= absentRank; turn++ {
		for i := range l.resources {
			r := &l.resources[i]
			l.leaveOut(r, why, func(_ int, d *device.Device) bool {
				if l.rankOf(r.Name, d) != turn {
					return false
				} else if turn != heldRank && (devices >= device.MaxDevices || shares+d.Shares > device.MaxShares) {
					return true
				}
				devices, shares = devices+1, shares+d.Shares
				return false
			})
		}
	}
}

// leaveOut drops the devices that are not held and that a test picks. It notes those that are on the host.
func (l *listing) leaveOut(r *device.Resource, why string, picks func(n int, d *device.Device) bool) {
	kept, present := r.Devices[:0], 0
	for n, d := range r.Devices {
		if rank := l.rankOf(r.Name, &d); !picks(n, &d) || rank == heldRank {
			kept = append(kept, d)
		} else if rank != absentRank {
			present++
		}
	}
	r.Devices = kept
	if present > 0 {
		r.Note(fmt.Sprintf("%d new devices are left out: %s", present, why))
	}
}

// countLosses marks the devices whose hardware is not on the host. Their holders' files must have been looked for.
func (l *listing) countLosses(next Ledger) {
	for i := range l.resources {
		for j := range l.resources[i].Devices {
			d := &l.resources[i].Devices[j]
			ref := device.Ref{Resource: l.resources[i].Name, ID: d.ID}
			entry, absent := l.absent[ref]
			last, _ := l.last.entry(ref)
			// After an edit, only its files can show whether it is there.
			d.Gone = absent && !d.Present() && (d.Reason == isGone || strings.HasPrefix(d.Reason, isGone) && len(entry.Files) > 0)
			d.Losses = last.Losses
			if d.Gone && !last.Gone {
				d.Losses++
			}
		}
	}
	for _, held := range next.holdings() {
		if d := device.Find(l.resources, held.Ref); d != nil {
			if d.Gone && !held.Gone {
				held.Losses++
			}
			held.Gone = d.Gone
		}
	}
}

// record puts the listed devices into the next ledger, and returns those that only the last one has.
func (l *listing) record(next *Ledger, names map[string]hardware.USBName) (dropped []device.Ref) {
	next.Selections = map[string]string{}
	for i := range l.resources {
		r := &l.resources[i]
		if !r.Withdrawn {
			next.Selections[r.Name] = r.Selection
		}
		for j := range r.Devices {
			d := &r.Devices[j]
			ref := device.Ref{Resource: r.Name, ID: d.ID}
			entry, absent := l.absent[ref]
			if absent {
				entry.USBNames = device.USBNamesOf(entry.Keys(), names)
			} else {
				entry.Record, entry.Excused = r.Record(d), d.InSetup
			}
			entry.Gone, entry.Losses = d.Gone, d.Losses
			entry.LastAbsence, entry.EarlierAbsence = l.absences(r, d)
			d.LastAbsence = entry.LastAbsence
			next.Put(ref, entry)
		}
	}
	for ref := range l.last.entries() {
		if _, stays := next.entry(ref); !stays {
			dropped = append(dropped, ref)
		}
	}
	slices.SortFunc(dropped, device.Ref.Compare)
	return dropped
}
