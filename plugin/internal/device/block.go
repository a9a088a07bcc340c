package device

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// blockDevices returns a device for each whole disk that an entry selects.
func (r *resolver) blockDevices(entry *policy.Entry) (devices []Device) {
	disks, _ := r.View.Disks() // On an error these are the last known.
	devices = make([]Device, 0, len(disks))
	selector := newBlockSelector(entry.Block)
	selected := false
	for i := range disks {
		disk := &disks[i]
		key, known := r.Hardware.DiskKey(disk)
		if !known || !selector.selects(disk, r.Hardware.USBSerial(key)) {
			continue
		}
		selected = true
		// Lead is the hardware that the device is made for.
		d := Device{ID: deviceid.New(key.Name), Lead: key, BySelector: true}
		// Offer no disk that the host uses, that cannot be told from another disk, or that may have somebody's data.
		if reason := cmp.Or(r.Hardware.HostUse(key), r.ambiguity(key), r.blockPoolRefusal(entry, disk, key)); reason != "" {
			r.withhold(d.ID, disk.File(), reason)
			continue
		}
		d.NUMA = numaOf(r.Hardware.FunctionAbove(disk.Controllers[0])) // Every disk has a controller. Only multipath NVMe has more.
		r.setSerialAndAddress(&d, key)
		r.attach(&d, host.DeviceFile{Name: disk.File(), SysPath: disk.SysPath}, entry.ContainerPath)
		devices = append(devices, d)
	}
	if !selected {
		r.noteUnmatched("no disk matches %s", r.fieldPath(entry))
	}
	return devices
}

// blockPoolRefusal says why a pool may not offer this disk, or returns "". A pool is an entry that selects disks by neither serial nor
// WWID. The usual reason is that the disk has data. A disk that a pod already holds stays on offer.
func (r *resolver) blockPoolRefusal(entry *policy.Entry, disk *host.Disk, key hardware.Key) string {
	if !isPool(*entry) {
		return ""
	}
	if reason := r.Hardware.PoolRefusal(disk, key, entry.Block.Transports); reason != "" && !r.holds(key) {
		return reason
	}
	return ""
}

// blockSelector is a valid selector, parsed once for the hundreds of disks that it may meet. A field that is not set matches every disk.
type blockSelector struct {
	*policy.Block
	serials, wwids map[string]bool
}

func newBlockSelector(b *policy.Block) blockSelector {
	s := blockSelector{b, map[string]bool{}, map[string]bool{}}
	for _, serial := range b.Serials {
		s.serials[string(serial)] = true
	}
	for _, wwid := range b.WWIDs {
		s.wwids[bareWWID(string(wwid))] = true
	}
	return s
}

// selects reports whether the selector picks a disk. usbSerial is the serial number of the disk's USB bridge, or "".
func (s blockSelector) selects(d *host.Disk, usbSerial string) bool {
	switch {
	case d.Bytes == 0, d.IsOptical(): // An empty drive and an optical one are no disks.
		return false
	case d.IsVirtual() && len(s.wwids) == 0: // A device such as a RAID array is selected only by its WWID.
		return false
	case len(s.serials) > 0 && !s.serials[d.Serial] && !s.serials[usbSerial]:
		return false
	case len(s.wwids) > 0 && (d.WWID == "" || !s.wwids[bareWWID(d.WWID)]):
		return false
	case s.Rotational != nil && *s.Rotational != d.Rotational:
		return false
	}
	return s.hasModelOf(d) && s.hasTransportOf(d) && s.hasSizeOf(d)
}

func (s blockSelector) hasModelOf(d *host.Disk) bool {
	withoutSlashes := func(text string) string { return strings.ReplaceAll(text, "/", "\x00") } // A glob's * would not match a slash.
	// anyOf is true for an empty list.
	return anyOf(s.Models, func(pattern policy.Text) bool {
		matched, _ := path.Match(withoutSlashes(string(pattern)), withoutSlashes(d.Model))
		return matched
	})
}

func (s blockSelector) hasTransportOf(d *host.Disk) bool {
	return len(s.Transports) == 0 ||
		slices.Contains(s.Transports, d.Transport()) ||
		slices.Contains(s.Transports, d.Network()) // A network volume can have both: a cloud's disk may be attached as NVMe.
}

// hasSizeOf applies minSize and maxSize. If a disk's size cannot be read, its Bytes is -1, and it fails either bound.
func (s blockSelector) hasSizeOf(d *host.Disk) bool {
	if least, _ := s.MinSize.Bytes(); s.MinSize != "" && float64(d.Bytes) < least {
		return false
	}
	most, bounded := s.MaxSize.Bytes()
	return !bounded || d.Bytes > 0 && float64(d.Bytes) <= most
}

// bareWWID drops the prefixes that sysfs, udev and lsblk each put before the same identifier. So wwn-0x5000c5 equals naa.5000c5.
func bareWWID(wwid string) string {
	wwid = strings.ToLower(strings.Join(strings.Fields(wwid), "_"))
	for _, prefix := range []string{"wwn-", "nvme-", "naa.", "eui.", "0x"} {
		wwid = strings.TrimPrefix(wwid, prefix)
	}
	return wwid
}
