package ledger

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// withdraw blocks the devices of the PCI functions that HostSetups are about to change. It returns the names of each function's holders,
// by the function's address.
func withdraw(in Input, resources []device.Resource, l Ledger, users *hardware.Index[user], containers []*container) map[string][]string {
	if len(in.Changing) == 0 {
		return nil
	}
	names := holderNames(in, resources, l, containers)
	holders := map[string][]string{}
	for address, setup := range in.Changing {
		function := in.Sightings.Functions[address]
		var found []string
		for _, key := range function.Keys {
			for u := range users.Overlapping(key) {
				u.device.Block("is about to be changed by the HostSetup " + setup)
				u.device.InSetup = true
			}
			found = slices.AppendSeq(found, names.Overlapping(key))
		}
		if function.Unreadable {
			found = append(found, "a possible holder (the plugin cannot read the function)")
		}
		if len(found) > 0 {
			slices.Sort(found)
			holders[address] = slices.Compact(found)
		}
	}
	return holders
}

// holderNames indexes, by hardware, the names of everyone that a change must wait for. That includes pods served by other plugins.
func holderNames(in Input, resources []device.Resource, l Ledger, containers []*container) *hardware.Index[string] {
	var names hardware.Index[string]
	for h, held := range l.holdings() {
		// Skip a claim from an earlier boot whose device is missing: it may be waiting for this very change to bring the device back.
		isFromEarlierBoot := h.Claim != nil && h.Claim.Boot != in.Boot
		if d := device.Find(resources, held.Ref); isFromEarlierBoot && (d == nil || !d.Present()) {
			continue
		}
		for _, key := range slices.Concat(held.Keys(), in.Sightings.ByID[held.ID]) {
			names.Add(key, h.String())
		}
	}
	for _, c := range containers {
		for _, d := range c.foreign {
			names.Add(in.Sightings.Owners[d.Number].Key, c.podName())
		}
	}
	return &names
}
