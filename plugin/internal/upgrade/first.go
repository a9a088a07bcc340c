package upgrade

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Version 0.1.0 knew hardware only by names and symlinks. Later versions store a [hardware.Key] for each device file, which stays the same
// when the kernel renames the file. This file works those keys out for the records of 0.1.0.
//
// Such a record lists its files by slot. A slot is a plain path such as /dev/kvm, a glob such as /dev/ttyUSB*, or a place in a USB device
// or PCI function, such as 1.0-ttyUSB0.

// addKeys completes, in place, the records that version 0.1.0 wrote.
func (s Source) addKeys(old oldDevices) {
	resolver := hardware.NewResolver(s.View, old.usbNames())
	for resource, records := range old {
		for id, record := range records {
			if record.Policy == "" { // Only 0.1.0 left the policy out.
				record.Policy = path.Base(resource) // Guess the name: by default the policy zigbee serves nodefit.io/zigbee.
				s.addKeysTo(&record, device.Ref{Resource: resource, ID: id}, resolver)
				records[id] = record
			}
		}
	}
}

// usbNames returns the names that the old version gave to USB devices. The record of an unplugged device keeps its last port.
func (old oldDevices) usbNames() (names []hardware.USBName) {
	byName := map[string]hardware.USBName{}
	for _, records := range old {
		for _, record := range records {
			if record.USB.Name == "" {
				continue
			}
			_, known := byName[record.USB.Name]
			if !known || record.IdleSince.IsZero() { // A record that is in use wins over an idle one.
				byName[record.USB.Name] = record.USB
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		names = append(names, byName[name])
	}
	return names
}

// addKeysTo completes one record. It sets Whole, the keys of the hardware that the device takes besides its files. Then it gives each file
// a key, in steps that build on each other: find its path, take the key of the hardware there now, and check that against the record.
func (s Source) addKeysTo(record *oldRecord, ref device.Ref, resolver *hardware.Resolver) {
	if record.USB.Name != "" {
		record.USBNames = []hardware.USBName{record.USB}
	}
	for _, claim := range record.Claims { // In 0.1.0, a claim is a PCI address or the name of a USB device.
		if host.IsPCIAddress(claim) {
			record.Whole = append(record.Whole, resolver.PCI().Key(claim))
		} else if claim == record.USB.Name {
			record.Whole = append(record.Whole, record.USB.Key())
		}
	}
	for slot, file := range record.Files {
		s.setNameAndPath(&file, ref, slot)
		s.findOnHost(&file, resolver)
		if !isPlain(slot) { // The file's name can change, so pin the file to its hardware if the key survives a replug.
			record.correctUSBKey(&file, ref.ID, slot)
			file.Pinned = file.Key.Stable()
		}
		if file.isLead(slot, ref.ID) { // This needs the file's final name and key.
			record.Lead = file.Key
		}
		record.Files[slot] = file
	}
	markCommonFiles(record, ref)
}

// isLead reports whether the device was made for this file. The glob /dev/ttyUSB* makes a device for each match, and takes the device's ID
// from the name of that match or of its hardware. That match is the device's lead.
func (f *oldFile) isLead(slot, id string) bool {
	gaveTheID := deviceid.New(f.Name) == id || deviceid.New(f.Key.Name) == id
	return policy.IsGlob(slot) && gaveTheID
}

// markCommonFiles marks the files that the policy gives to several devices on purpose. There are two kinds:
//   - A helper, such as /dev/vfio/vfio, which many devices need. It is not common if the device is that file itself, and has it as its ID.
//   - A file that comes with each match of a glob, as /dev/kfd does with /dev/dri/renderD*.
func markCommonFiles(record *oldRecord, ref device.Ref) {
	isOneMatchOfGlob := record.Lead.Kind != "" // Lead is the zero Key unless the device has a lead file.
	for slot, file := range record.Files {
		isHelper := device.IsHelper(slot) && slot != ref.ID
		comesWithEachMatch := isOneMatchOfGlob && !policy.IsGlob(slot)
		file.Common = isHelper || comesWithEachMatch
		record.Files[slot] = file
	}
}

// findOnHost gives a file the key of the hardware at its path, if the host's file still has the recorded device number.
func (s Source) findOnHost(file *oldFile, resolver *hardware.Resolver) {
	name := cmp.Or(file.Path, file.Name)
	if name == "" {
		return
	}
	found := s.View.File(name)
	hasSameNumber := found.Major == file.Major && found.Minor == file.Minor
	isUsable := found.Refusal == "" && found.Path != "/" // The host's root directory is no hardware.
	if isUsable && hasSameNumber {
		file.Key, _ = resolver.KeyOf(found)
		file.Path = found.Path
	}
}

// isPlain reports whether a slot is a plain path. The others are globs, and places in a USB device or PCI function.
func isPlain(slot string) bool { return path.IsAbs(slot) && !policy.IsGlob(slot) }

// setNameAndPath sets a file's Path, which is the target of the symlink that 0.1.0 kept for it in the state directory, and its Name, which
// is what the policy asked for. Name is a plain slot itself, or the glob's match that gave the device its ID, or else the same as Path.
func (s Source) setNameAndPath(file *oldFile, ref device.Ref, slot string) {
	target := s.Writer.LinkTarget(ref, slot)
	file.Name, file.Path = target, target
	// Linked means that containers reach the file through that symlink. A slot that is not plain always had one, even if it is gone now.
	file.Linked = target != "" || !isPlain(slot)
	if isPlain(slot) {
		file.Name = slot
	} else if policy.IsGlob(slot) {
		for _, match := range s.View.Glob(slot) {
			if deviceid.New(match.Name) == ref.ID {
				file.Name = match.Name
			}
		}
	}
}

// correctUSBKey corrects a file's key if that is not in the record's USB device. The key came from the file's symlink, which may be older
// than a replug and lead to another stick, so the record is the better evidence.
func (r *oldRecord) correctUSBKey(file *oldFile, id, slot string) {
	usb := file.Key.Ancestor(hardware.USB)
	if r.USB.Name == "" || usb.Is(r.USB.Key()) {
		return
	}
	usbSlot, idNamesUSB := strings.CutPrefix(id, r.USB.Name+"/")
	switch {
	case !path.IsAbs(slot): // The slot is a place in the USB device, such as 1.0-ttyUSB0.
		file.Key = r.USB.FileKey(slot)
	case idNamesUSB && len(r.Files) == 1: // The device's ID names that place for its only file.
		file.Key = r.USB.FileKey(usbSlot)
	case usb.Kind != "": // The link leads to another USB device, and nothing names the right file. No key is safer than a wrong one.
		file.Key, file.Name = hardware.Key{}, ""
	}
}
