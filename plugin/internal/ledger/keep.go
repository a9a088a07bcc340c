package ledger

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// The kubelet and the scheduler know only IDs, and so may take held hardware to be free. For example, an edit of a policy can offer a pod's
// stick under a new resource name. This file finds such devices and blocks them: they turn unhealthy, so no new container gets them.

// keepForHolders keeps the holders' shares and hardware away from new containers. There is one delivery for each holder. deviceUses finds
// the devices that offer a piece of hardware.
func keepForHolders(deliveries []Delivery, resources []device.Resource, deviceUses *hardware.Index[deviceUse], sightings Sightings) {
	for _, delivery := range deliveries {
		h := delivery.Holder
		for i := range h.Devices {
			held := &h.Devices[i]
			reason := fmt.Sprintf("is still held as %s, with the ID %s, by %s", held.Resource, held.ID, h)
			if !held.isIdentified() { // Only the ID is known, as for a device that another plugin handed out.
				keepByID(sightings.ByID[held.ID], deviceUses, reason)
				continue
			}
			// A held device stays listed whatever becomes of its policy, so neither r nor d is nil.
			r := device.FindResource(resources, held.Resource)
			keepHardware(held, deviceUses, reason)
			d := r.Find(held.ID)
			delaySharingChange(held, r, d)
			keepShares(h, held, r, d)
		}
	}
}

// keepByID blocks every device that offers any of keys, which are the hardware that a held ID may stand for. That errs on the safe side,
// since only the ID is known. It spares a device for which that hardware is Common: given to several devices on purpose.
func keepByID(keys []hardware.Key, deviceUses *hardware.Index[deviceUse], reason string) {
	for _, key := range keys {
		for other := range deviceUses.Overlapping(key) {
			if !other.Common {
				other.device.Block(reason)
			}
		}
	}
}

// keepHardware blocks the other devices that reach a holder's hardware, unless both sides are shared.
func keepHardware(held *Holding, deviceUses *hardware.Index[deviceUse], reason string) {
	for _, u := range held.uses() {
		others := slices.Collect(deviceUses.Overlapping(u.Key))
		// Skip hardware that the held device still takes on the same terms: device.Resolve has settled that overlap already.
		isOwnDevice := func(o deviceUse) bool { return o.ref == held.Ref && o.Key.Is(u.Key) && o.Exclusive == u.Exclusive }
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

// delaySharingChange delays a change in a device's number of shares while that would harm a holder.
func delaySharingChange(held *Holding, r *device.Resource, d *device.Device) {
	switch {
	case held.isExclusive() && d.Shares > 1:
		d.Shares = 1
		r.Note(d.ID + " will be shared once the holder that has it to itself has gone")
	case d.Shares == 1 && slices.Max(held.Numbers) > 0: // Numbers are the held shares, counted from 0. Share 0 would look free.
		d.Block("is no longer shared, but is still held through an earlier share")
	}
}

// keepShares notes through which API some shares are held, and withholds them if the API that serves the resource believes them to be
// free. The kubelet knows only the device-plugin holders that it has not released, and the scheduler only claims.
func keepShares(h *Holder, held *Holding, r *device.Resource, d *device.Device) {
	byClaim := h.Claim != nil
	if byClaim {
		d.Claimed = slices.Concat(d.Claimed, held.Numbers)
	} else {
		r.HasPluginHolders = true // The resource has holders through the device-plugin API.
	}
	if r.Withdrawn { // No policy serves the resource, so nothing is on offer.
		return
	}
	switch {
	case byClaim != r.IsDRA():
		r.Note(fmt.Sprintf("%s is still held through the other API, by %s", d.ID, h))
		d.Withheld = withShares(d.Withheld, held, h)
	case h.Released:
		r.Note(fmt.Sprintf("%s is still in use by %s, although the kubelet has released it", d.ID, h))
		d.Withheld = withShares(d.Withheld, held, h)
	}
}

// withShares records in names, a map from a share's number to a holder's name, that h has the shares in held. It returns the map, which it
// makes if names is nil.
func withShares(names map[int]string, held *Holding, h *Holder) map[int]string {
	if names == nil {
		names = map[int]string{}
	}
	for _, n := range held.Numbers {
		names[n] = h.String()
	}
	return names
}
