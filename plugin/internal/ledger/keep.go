package ledger

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// keepForHolders keeps from new containers the shares and the hardware that holders have.
func keepForHolders(deliveries []Delivery, resources []device.Resource, users *hardware.Index[user], sightings Sightings) {
	for _, delivery := range deliveries {
		h := delivery.Holder
		for i := range h.Devices {
			held := &h.Devices[i]
			reason := fmt.Sprintf("is still held as %s, with the ID %s, by %s", held.Resource, held.ID, h)
			if !held.isKnown() {
				keepByID(sightings.ByID[held.ID], users, reason)
				continue
			}
			r := device.FindResource(resources, held.Resource)
			keepHardware(held, users, reason)
			keepShares(h, held, r, r.Find(held.ID))
		}
	}
}

// keepByID errs on the safe side, since it has only an ID to go by.
func keepByID(keys []hardware.Key, users *hardware.Index[user], reason string) {
	for _, key := range keys {
		for other := range users.Overlapping(key) {
			if !other.Common {
				other.device.Block(reason)
			}
		}
	}
}

// keepHardware blocks the other devices that reach a holder's hardware, unless both sides are shared.
func keepHardware(held *Holding, users *hardware.Index[user], reason string) {
	for _, u := range held.uses() {
		others := slices.Collect(users.Overlapping(u.Key))
		// If its own device still takes the hardware on the same terms, the policies have been weighed already.
		isOwnDevice := func(o user) bool { return o.ref == held.Ref && o.Key.Is(u.Key) && o.Exclusive == u.Exclusive }
		if slices.ContainsFunc(others, isOwnDevice) {
			continue
		}
		for _, other := range others {
			if other.ref != held.Ref && (u.Exclusive || other.Exclusive) {
				other.device.Block(reason)
			}
		}
	}
}

// keepShares applies a change of shares only as far as a holder allows, and withholds its shares where their API takes them
// for free. The kubelet knows only the holders of the device-plugin API, and the scheduler only those of DRA.
func keepShares(h *Holder, held *Holding, r *device.Resource, d *device.Device) {
	switch {
	case held.isExclusive() && d.Shares > 1:
		d.Shares = 1
		r.Note(d.ID + " will be shared once the holder that has it to itself has gone")
	case d.Shares == 1 && slices.Max(held.Numbers) > 0:
		d.Block("is no longer shared, but is still held through an earlier share")
	}
	byClaim := h.Claim != nil
	if byClaim {
		d.Claimed = slices.Concat(d.Claimed, held.Numbers)
	}
	r.HasPluginHolders = r.HasPluginHolders || !byClaim
	switch {
	case r.Withdrawn:
		return
	case byClaim != r.IsDRA():
		r.Note(fmt.Sprintf("%s is still held through the other API, by %s", d.ID, h))
	case h.Released:
		r.Note(fmt.Sprintf("%s is still in use by %s, although the kubelet has released it", d.ID, h))
	default:
		return
	}
	d.Withheld = withShares(d.Withheld, held, h)
}

// withShares adds a holder's name for each of its shares.
func withShares(names map[int]string, held *Holding, h *Holder) map[int]string {
	if names == nil {
		names = map[int]string{}
	}
	for _, n := range held.Numbers {
		names[n] = h.String()
	}
	return names
}
