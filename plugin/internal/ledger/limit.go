package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

// A resource's list of devices has a size limit, and so has the node's total. This file chooses which devices to leave out of a listing,
// which is the set of devices that a sync is about to advertise.

// limit leaves out the devices that a resource's API, or the node, has no room for. A policy that does not fit is refused on arrival, so an
// excess comes only from hardware that was added later, or that has gone and is still listed.
//
// fit returns how many of a resource's devices its API can offer, and an error if that is not all of them.
func (l *listing) limit(fit func(*device.Resource) (int, error)) {
	var total tally
	for i := range l.resources {
		r := &l.resources[i]
		l.limitResource(r, fit)
		for j := range r.Devices {
			total = total.with(&r.Devices[j])
		}
	}
	if !total.fitsNode() {
		l.limitNode()
	}
}

// A rank says which devices stay when not all fit. The lowest ranks stay.
type rank int

const (
	heldRank   rank = iota // The device has a holder.
	listedRank             // The previous sync listed it.
	newRank                // It has just appeared.
	absentRank             // No policy selects it any more.
)

func (l *listing) rankOf(resource string, d *device.Device) rank {
	ref := device.Ref{Resource: resource, ID: d.ID}
	_, absent := l.absent[ref]
	_, wasListed := l.previous.entry(ref)
	switch {
	case l.held[ref] != nil:
		return heldRank
	case absent:
		return absentRank
	case wasListed:
		return listedRank
	}
	return newRank
}

// A tally counts devices and their shares.
type tally struct{ devices, shares int }

func (t tally) with(d *device.Device) tally { return tally{t.devices + 1, t.shares + d.Shares} }

func (t tally) fitsNode() bool { return t.devices <= device.MaxDevices && t.shares <= device.MaxShares }

// limitResource leaves out the devices of the highest ranks that a resource's API has no room for.
func (l *listing) limitResource(r *device.Resource, fit func(*device.Resource) (int, error)) {
	_, err := fit(r)
	if err == nil {
		return
	}
	slices.SortStableFunc(r.Devices, func(a, b device.Device) int { return cmp.Compare(l.rankOf(r.Name, &a), l.rankOf(r.Name, &b)) })
	// Ask again, since fit counts from the start of the list, and the new order may change how many devices fit.
	room, _ := fit(r)
	l.leaveOut(r, err.Error(), func(index int) bool { return index >= room })
	r.Sort() // Restore the order by ID.
}

// limitNode gives the node's room to the devices of all resources, one rank after another.
func (l *listing) limitNode() {
	why := fmt.Sprintf("a node may have %d devices and %d shares", device.MaxDevices, device.MaxShares)
	var kept tally
	for turn := heldRank; turn <= absentRank; turn++ {
		for i := range l.resources {
			r := &l.resources[i]
			lacksRoom := map[int]bool{} // by index in r.Devices
			for j := range r.Devices {
				d := &r.Devices[j]
				if l.rankOf(r.Name, d) != turn {
					continue
				}
				if turn == heldRank || kept.with(d).fitsNode() {
					kept = kept.with(d)
				} else {
					lacksRoom[j] = true
				}
			}
			l.leaveOut(r, why, func(index int) bool { return lacksRoom[index] })
		}
	}
}

// leaveOut drops r.Devices[i] if lacksRoom(i) is true, but never drops a held device. The resource gets a note that counts the dropped
// devices, apart from the absent ones.
func (l *listing) leaveOut(r *device.Resource, why string, lacksRoom func(index int) bool) {
	kept := r.Devices[:0]
	droppedOnHost := 0
	for i, d := range r.Devices {
		rank := l.rankOf(r.Name, &d)
		if rank == heldRank || !lacksRoom(i) {
			kept = append(kept, d)
		} else if rank != absentRank {
			droppedOnHost++
		}
	}
	r.Devices = kept
	if droppedOnHost > 0 {
		r.Note(fmt.Sprintf("there is no room for %d of its devices: %s", droppedOnHost, why))
	}
}
