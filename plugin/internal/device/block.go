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
	selects, selected := r.blockSelector(entry.Block), false
	for i := range disks {
		disk := &disks[i]
		key, known := r.Hardware.DiskKey(disk)
		if !known || !selects(disk, key) {
			continue
		}
		selected = true
		d := Device{ID: deviceid.New(key.Name), Lead: key, BySelector: true}
		if reason := cmp.Or(r.Hardware.HostUse(key), r.ambiguity(key), r.blockPoolRefusal(entry, disk, key)); reason != "" {
			r.withhold(d.ID, disk.File(), reason)
			continue
		}
		d.NUMA = numaOf(r.Hardware.FunctionAbove(disk.Controllers[0]))
		r.describe(&d, key)
		r.attach(&d, host.DeviceFile{Name: disk.File(), SysPath: disk.SysPath}, entry.ContainerPath)
		devices = append(devices, d)
	}
	if !selected {
		r.noteUnmatched("no disk matches %s", r.field(entry))
	}
	return devices
}

// blockPoolRefusal says why a disk is not in the pool that an entry makes, if it names no disk.
func (r *resolver) blockPoolRefusal(entry *policy.Entry, disk *host.Disk, key hardware.Key) string {
	if !isPool(*entry) {
		return ""
	}
	if reason := r.Hardware.PoolRefusal(disk, key, entry.Block.Transports); reason != "" && !r.holds(key) {
		return reason
	}
	return ""
}

// blockSelector returns the test of a valid selector. An empty drive and an optical one are no
// disks, and a virtual device such as a RAID array is selected only by its WWID.
func (r *resolver) blockSelector(s *policy.Block) func(*host.Disk, hardware.Key) bool {
	serials, wwids := map[string]bool{}, map[string]bool{}
	for _, serial := range s.Serials {
		serials[string(serial)] = true
	}
	for _, wwid := range s.WWIDs {
		wwids[bareWWID(string(wwid))] = true
	}
	least, _ := s.MinSize.Bytes()
	most, bounded := s.MaxSize.Bytes()
	noSlashes := strings.NewReplacer("/", "\x00") // A glob's * would not match one.
	return func(d *host.Disk, key hardware.Key) bool {
		hasModel := func(pattern policy.Text) bool {
			matched, _ := path.Match(noSlashes.Replace(string(pattern)), noSlashes.Replace(d.Model))
			return matched
		}
		return d.Bytes != 0 && !d.IsOptical() && (!d.IsVirtual() || len(wwids) > 0) &&
			anyOf(s.Models, hasModel) && (anyName(s.Transports, string(d.Transport())) || slices.Contains(s.Transports, d.Network())) &&
			(len(serials) == 0 || serials[d.Serial] || serials[r.Hardware.USBSerial(key)]) &&
			(len(wwids) == 0 || d.WWID != "" && wwids[bareWWID(d.WWID)]) &&
			(s.Rotational == nil || *s.Rotational == d.Rotational) &&
			(s.MinSize == "" || float64(d.Bytes) >= least) && (!bounded || d.Bytes > 0 && float64(d.Bytes) <= most)
	}
}

// bareWWID drops what sysfs, udev and lsblk each put before the same identifier.
func bareWWID(wwid string) string {
	wwid = strings.ToLower(strings.Join(strings.Fields(wwid), "_"))
	for _, prefix := range []string{"wwn-", "nvme-", "naa.", "eui.", "0x"} {
		wwid = strings.TrimPrefix(wwid, prefix)
	}
	return wwid
}
