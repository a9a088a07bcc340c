package device

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file keeps the hardware that the host depends on away from pods. It also keeps disks that may have somebody's data out of pools.
// A pool is a policy's entry that takes disks without naming them, such as the glob /dev/sd*. It gets a disk only if the disk is blank,
// if its data was written by a holder, or if a holder of the same resource has the disk now.

// withhold records why some hardware is not offered. id is the ID that its device would have, and name is what the note calls it.
func (r *resolver) withhold(id, name, reason string) {
	r.resource.Absences[id] = "is not offered: " + reason
	r.note("%s is not offered: %s", name, reason)
}

// dropHostHardware removes the devices whose hardware the host depends on. It looks only at those from a selector such as usb or pci, since
// [resolver.checkMatch] has checked the files of paths entries.
func (r *resolver) dropHostHardware(devices []Device) []Device {
	return slices.DeleteFunc(devices, func(d Device) bool {
		if !d.BySelector {
			return false
		}
		hostUse := r.Hardware.HostUse
		if d.needsAddresses { // As with shared RDMA, its interfaces have IP addresses for pods' sake. Those do not show use by the host.
			hostUse = r.Hardware.HostUseBeyondAddresses
		}
		for _, u := range d.Uses() {
			if use := hostUse(u.Key); use != "" {
				r.withhold(d.ID, d.ID, use)
				return true
			}
		}
		return false
	})
}

// hostUses reports whether the host depends on the hardware of a file.
func (f Finder) hostUses(file host.File) bool {
	key, _ := f.Hardware.KeyOf(file)
	return f.Hardware.HostUse(key) != ""
}

// mayOfferContent reports whether one of the files in a directory may be handed out, and notes the reason if not.
func (r *resolver) mayOfferContent(file host.File, key hardware.Key, all []host.File) bool {
	reason := r.unnamedRefusal(file, key, all)
	if reason != "" {
		r.note("%s is left out: %s", file.Name, reason)
	}
	return reason == ""
}

// unnamedRefusal says why a file that the policy does not name, but reaches through a glob or a directory, is not handed out. It returns ""
// if the file may be. all lists every file that the same glob or directory leads to.
func (r *resolver) unnamedRefusal(file host.File, key hardware.Key, all []host.File) string {
	if reason := cmp.Or(r.Hardware.HostUse(key), r.ambiguity(key)); reason != "" {
		return reason
	}
	if file.IsCardArea() && !r.holds(key) {
		return "it is an eMMC's boot area or RPMB, which is never known to be blank"
	}
	for _, disk := range r.Hardware.DisksOf(file) {
		// Judge a partition by its whole disk if that matches too: /dev/sd* must not get sda1 after it was refused sda.
		judged := key
		if key.Kind == hardware.Partition && slices.ContainsFunc(all, func(other host.File) bool { return other.SysPath == disk.SysPath }) {
			judged = *key.Parent
		}
		// The nil means that network volumes are refused. Only a block selector can allow them.
		if reason := r.Hardware.PoolRefusal(disk, judged, nil); reason != "" && !r.holds(key) {
			return reason
		}
	}
	return ""
}

func (r *resolver) ambiguity(key hardware.Key) string {
	if r.Hardware.Ambiguous(key) {
		return "another disk has the same WWID or serial number"
	}
	return ""
}

// holds reports whether a holder of the current resource has the hardware with this key.
func (r *resolver) holds(key hardware.Key) bool {
	for _, issued := range r.issued[r.resource.Name] { // These are the devices that earlier syncs have advertised.
		if issued.Held && slices.ContainsFunc(issued.Keys(), key.Is) {
			return true
		}
	}
	return false
}

// holdingsOf returns the hardware that holders may write to. A disk that came from a pool gets a [hardware.Mark] from this, which says that
// its data is a pod's, so that the pool can offer it again. A disk counts as from a pool if its resource's policy has any pool.
func holdingsOf(in Input) (holdings []hardware.Holding) {
	hasPool := map[string]bool{}
	for i := range in.Policies {
		hasPool[in.Policies[i].Resource()] = slices.ContainsFunc(in.Policies[i].Spec.Devices, isPool)
	}
	for resource, devices := range in.Issued {
		for _, d := range devices {
			for _, key := range d.writable() {
				holdings = append(holdings, hardware.Holding{Key: key, FromPool: hasPool[resource]})
			}
		}
	}
	return holdings
}

// writable returns the hardware that a selector, a glob or a directory has given to the device's holder for writing. It leaves out
// hardware that a plain path names: a monitoring pod may hold a disk by its path while others write to the disk.
func (d *Issued) writable() (keys []hardware.Key) {
	if !d.Held {
		return nil
	}
	for _, file := range d.Files {
		switch {
		case !strings.Contains(file.Permissions, "w"): // The holder cannot write to this file.
		case file.Key.Kind == hardware.Path: // This is a directory. The hardware of its contents is in d.Whole.
			keys = append(keys, d.Whole...)
		case file.Pinned || // The file came from a selector or a glob, and follows its hardware.
			file.Key.Is(d.Lead): // The device was made for this match of a glob, or for this disk.
			keys = append(keys, file.Key)
		}
	}
	return keys
}

// isPool reports whether an entry takes disks without naming them.
func isPool(entry policy.Entry) bool {
	if entry.Block != nil {
		return len(entry.Block.Serials)+len(entry.Block.WWIDs) == 0
	}
	return slices.ContainsFunc(entry.Paths, func(p policy.Path) bool { return policy.IsGlob(p.Path) })
}
