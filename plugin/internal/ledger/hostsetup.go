package ledger

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// Changing a PCI function, as when a HostSetup binds it to another driver, would disrupt a pod that has it. So the plugin first stops
// offering the function's devices, and then tells nodefit-setup which holders it must wait for.

// blockChanging keeps from new containers the devices of the PCI functions in [Input.Changing]. It returns the names of each function's
// holders, by the function's address. deviceUses finds the devices that offer a piece of hardware.
func blockChanging(
	in Input, resources []device.Resource, l Ledger, deviceUses *hardware.Index[deviceUse], containers []*container,
) map[string][]string {
	if len(in.Changing) == 0 {
		return nil
	}
	names := holderNames(in, resources, l, containers)
	holders := map[string][]string{}
	for address, setup := range in.Changing {
		// Sightings are what this sync has read from the host. A function's Keys are the hardware that changing it would disrupt.
		function := in.Sightings.Functions[address]
		var found []string
		for _, key := range function.Keys {
			for u := range deviceUses.Overlapping(key) {
				u.device.Block("is about to be changed by the HostSetup " + setup)
				u.device.InSetup = true
			}
			found = slices.AppendSeq(found, names.Overlapping(key))
		}
		if function.Unreadable { // Keys then lacks the IOMMU group, so a pod that holds the function under VFIO would be missed.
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
		// If only a held device's ID is known, ByID has the hardware that the ID may stand for.
		for _, key := range slices.Concat(held.Keys(), in.Sightings.ByID[held.ID]) {
			names.Add(key, h.String())
		}
	}
	// Add the containers that have a device file from elsewhere than this plugin. Owners gives the hardware behind a device number.
	for _, c := range containers {
		for _, d := range c.foreign {
			names.Add(in.Sightings.Owners[d.Number].Key, c.podName())
		}
	}
	return &names
}
