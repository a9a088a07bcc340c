package device

import (
	"slices"

	"github.com/nodefit/nodefit/internal/deviceid"
)

// mergeIntoOne implements allocation: All, under which one pod gets everything that a policy matches. It merges the matching devices into a
// single device. It leaves out those that another policy serves, and those that are cordoned or unusable.
func (r *resolver) mergeIntoOne(devices []Device) Device {
	merged := Device{
		ID:             deviceid.All,
		Shares:         r.resource.Policy.Spec.SharesOf(&noEntry), // The device is of no one entry, so the policy's own shares apply.
		FollowsMatches: true,                                      // It stands for whatever matches now, and has no fixed hardware.
	}
	placed := occupiedPaths{} // the paths in the container that have a file so far
	for i := range devices {
		d := &devices[i]
		if r.isServedElsewhere(d) || r.leavesOutCordoned(d.ID, d.ownUses()...) || d.Unusable {
			continue
		}
		if r.awaitsUdev(d) {
			r.note("%s waits for udev, which may make a link to it that another policy names", d.ID)
			continue
		}
		for _, file := range d.Files {
			isNew, err := placed.put(file)
			if err != nil {
				r.note("%v", err)
			}
			if !isNew {
				continue
			}
			// A slot is unique only within its device, so add the device's ID. A Common file is given to several devices on purpose,
			// and belongs to none of them.
			if file.Slot != "" && !file.Common {
				file.Slot = d.ID + "/" + file.Slot
			}
			merged.Files = append(merged.Files, file)
		}
		// Whole is the hardware that a device takes entirely, beyond its files, and Functions are its PCI functions.
		merged.Whole = append(merged.Whole, d.Whole...)
		merged.Functions = append(merged.Functions, d.Functions...)
	}
	return merged
}

// isServedElsewhere reports whether another policy uses some of a device's hardware in a way that rules out our use. A use is a piece of
// hardware that the device needs, and ours counts as exclusive unless it is Common.
func (r *resolver) isServedElsewhere(d *Device) bool {
	return slices.ContainsFunc(d.ownUses(), func(u Use) bool { return r.otherPolicyWith(u.Key, !u.Common) != "" })
}
