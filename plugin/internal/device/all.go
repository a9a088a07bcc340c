package device

import (
	"slices"

	"github.com/nodefit/nodefit/internal/deviceid"
)

// all merges devices into the single device of allocation: All. It leaves out the devices that another policy serves.
func (r *resolver) all(devices []Device) Device {
	all := Device{ID: deviceid.All, Shares: r.resource.Policy.Spec.SharesOf(&noEntry), FollowsMatches: true}
	placed := placement{}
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
			fresh, err := placed.put(file)
			if err != nil {
				r.note("%v", err)
			}
			if !fresh {
				continue
			}
			// A slot is unique only within its device, so add the device's ID.
			if file.Slot != "" && !file.Common {
				file.Slot = d.ID + "/" + file.Slot
			}
			all.Files = append(all.Files, file)
		}
		all.Whole = append(all.Whole, d.Whole...)
		all.Functions = append(all.Functions, d.Functions...)
	}
	return all
}

func (r *resolver) isServedElsewhere(d *Device) bool {
	return slices.ContainsFunc(d.ownUses(), func(u Use) bool { return r.otherPolicyWith(u.Key, !u.Common) != "" })
}
