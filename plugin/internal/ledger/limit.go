package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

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

// limit leaves out the devices that a resource's API, or the node, has no room for. A policy that does not fit is refused on arrival, so an
// excess comes only from hardware that was added later, or that has gone and is still listed.
func (l *listing) limit(fit func(*device.Resource) (int, error)) {
	devices, shares := 0, 0
	for i := range l.resources {
		r := &l.resources[i]
		l.limitResource(r, fit)
		for j := range r.Devices {
			devices, shares = devices+1, shares+r.Devices[j].Shares
		}
	}
	if devices > device.MaxDevices || shares > device.MaxShares {
		l.limitNode()
	}
}

// limitResource leaves out the devices of the highest ranks that a resource's API has no room for. fit is [Input.Fit].
func (l *listing) limitResource(r *device.Resource, fit func(*device.Resource) (int, error)) {
	_, err := fit(r)
	if err == nil {
		return
	}
	slices.SortStableFunc(r.Devices, func(a, b device.Device) int { return cmp.Compare(l.rankOf(r.Name, &a), l.rankOf(r.Name, &b)) })
	// Ask again, since the new order may change how many devices fit.
	room, _ := fit(r)
	l.leaveOut(r, err.Error(), func(n int, _ *device.Device) bool { return n >= room })
	r.Sort()
}

// limitNode gives the node's room to the devices of all resources, one rank after another.
func (l *listing) limitNode() {
	why := fmt.Sprintf("a node may have %d devices and %d shares", device.MaxDevices, device.MaxShares)
	devices, shares := 0, 0
	for turn := heldRank; turn <= absentRank; turn++ {
		for i := range l.resources {
			r := &l.resources[i]
			l.leaveOut(r, why, func(_ int, d *device.Device) bool {
				if l.rankOf(r.Name, d) != turn {
					return false
				}
				hasRoom := devices < device.MaxDevices && shares+d.Shares <= device.MaxShares
				if !hasRoom && turn != heldRank {
					return true
				}
				devices, shares = devices+1, shares+d.Shares
				return false
			})
		}
	}
}

// leaveOut drops each device for which lacksRoom is true, unless it is held. A note counts the dropped devices that are on the host.
func (l *listing) leaveOut(r *device.Resource, why string, lacksRoom func(n int, d *device.Device) bool) {
	kept := r.Devices[:0]
	present := 0
	for n, d := range r.Devices {
		if rank := l.rankOf(r.Name, &d); !lacksRoom(n, &d) || rank == heldRank {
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
