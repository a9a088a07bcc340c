package device

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
)

// Ref names a device.
type Ref struct {
	Resource string `json:"resource"`
	ID       string `json:"id"`
}

// Compare orders devices by resource, and then by ID.
func (r Ref) Compare(other Ref) int {
	return cmp.Or(cmp.Compare(r.Resource, other.Resource), cmp.Compare(r.ID, other.ID))
}

// Record is what must be known of a device after it has gone or changed. It is stored as JSON.
type Record struct {
	// Policy and Recovery are the name and the recovery setting of the device's policy.
	Policy   string          `json:"policy,omitempty"`
	Recovery policy.Recovery `json:"recovery,omitempty"`
	// Selection is a hash of the policy's spec.devices, and Udev is its udev setting.
	Selection string `json:"selection,omitempty"`
	Udev      bool   `json:"udev,omitempty"`

	// The remaining fields are copies of those of the [Device].
	Name     string   `json:"name,omitempty"`
	Hardware []string `json:"hardware,omitempty"`
	Shares   int      `json:"shares"`
	NUMA     []int    `json:"numa,omitempty"`
	// Whole is the hardware that the device takes besides its files, such as its USB device.
	Whole []hardware.Key `json:"whole,omitempty"`
	// Lead is the hardware that the device was made for, if that is one match of a glob, or a disk that a selector picked.
	Lead hardware.Key `json:"lead,omitzero"`
	// FollowsMatches is true if the device stands for whatever hardware matches now, under allocation: All or identity: Port.
	FollowsMatches bool               `json:"changing,omitempty"`
	USBNames       []hardware.USBName `json:"usbNames,omitempty"`
	// Files is keyed by [File.RecordName]: the file's slot, or its Name if it has no slot.
	Files map[string]FileRecord `json:"files,omitempty"`
}

// FileRecord is a [File] as it last was.
type FileRecord struct {
	Name          string       `json:"name,omitempty"`      // the host path that was asked for, which may be a symlink
	Path          string       `json:"path,omitempty"`      // Name with its symlinks resolved
	Placement     string       `json:"placement,omitempty"` // the policy's containerPath, such as /dev/serial/
	ContainerPath string       `json:"containerPath"`       // where that puts this file, such as /dev/serial/ttyUSB0
	Permissions   string       `json:"permissions,omitempty"`
	Key           hardware.Key `json:"key,omitzero"`     // the file's hardware
	Vendor        string       `json:"vendor,omitempty"` // the vendor ID of its USB device, if it has one
	// Linked is true if containers reach the file through a symlink, as they do for every file that has a slot.
	Linked bool `json:"linked,omitempty"`
	// Pinned is true if a holder keeps this hardware rather than this path, as when its stick returns as /dev/ttyUSB1.
	Pinned bool `json:"pinned,omitempty"`
	// Common is true if the policy gives the file to several devices on purpose.
	Common bool `json:"common,omitempty"`

	// Gone is true while a holder's file is not on the host.
	Gone bool `json:"gone,omitempty"`
	// Gained is true if the device got the file after it was given to the holder.
	Gained bool `json:"gained,omitempty"`
}

// Record describes one of the resource's devices.
func (r *Resource) Record(d *Device) Record {
	record := Record{
		Policy: r.Policy.Name, Recovery: r.Policy.Spec.Recovery, Selection: r.Selection, Udev: r.Policy.Spec.Udev,
		Name: d.Name, Hardware: d.Hardware, Shares: d.Shares, NUMA: d.NUMA, Whole: d.Whole, Lead: d.Lead,
		FollowsMatches: d.FollowsMatches, USBNames: d.USBNames,
		Files: make(map[string]FileRecord, len(d.Files)),
	}
	for i := range d.Files {
		record.Files[d.Files[i].RecordName()] = d.Files[i].Record()
	}
	return record
}

// Record describes the file.
func (f *File) Record() FileRecord {
	return FileRecord{
		Name: f.Name, Path: f.Path, Placement: f.Placement, ContainerPath: f.ContainerPath, Permissions: f.Permissions,
		Key: f.Key, Vendor: f.Vendor, Linked: f.Slot != "", Pinned: f.Pinned, Common: f.Common,
	}
}

// FileNames returns the keys of r.Files, sorted.
func (r *Record) FileNames() []string { return slices.Sorted(maps.Keys(r.Files)) }

// Keys returns all the hardware that the record refers to.
func (r *Record) Keys() []hardware.Key {
	keys := slices.Clone(r.Whole)
	for _, name := range r.FileNames() {
		if key := r.Files[name].Key; key.Kind != "" { // The Key is zero if the file's hardware is unknown.
			keys = append(keys, key)
		}
	}
	return keys
}

func (r *Record) hasFileAt(path string) bool {
	for _, file := range r.Files {
		if file.Path == path {
			return true
		}
	}
	return false
}

// hasVendor reports whether one of the device's own files, not one that it has in common with others, is on a USB device of that vendor.
func (r *Record) hasVendor(vendor string) bool {
	for _, file := range r.Files {
		if file.Vendor == vendor && !file.Common {
			return true
		}
	}
	return false
}

// Issued is a device that has been advertised.
type Issued struct {
	// Record is the device as its holder has it if Held is true, and else as it was last listed.
	Record
	Held bool
}

// USBNamesOf returns the known names of the USB devices that some keys are part of, each once.
func USBNamesOf(keys []hardware.Key, known map[string]hardware.USBName) (names []hardware.USBName) {
	for _, key := range keys {
		name, found := known[key.Ancestor(hardware.USB).Name]
		if found && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// selectionOf returns [Resource.Selection]: a short hash of a policy's entries.
func selectionOf(spec *policy.Spec) string {
	entries, _ := json.Marshal(spec.Devices) // Plain data cannot fail.
	sum := sha256.Sum256(entries)
	return hex.EncodeToString(sum[:8])
}
