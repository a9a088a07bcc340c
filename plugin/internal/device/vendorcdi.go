package device

import (
	"cmp"
	"path"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file serves the devices of a vendor's CDI spec. Such a spec often names the same hardware several times: NVIDIA's has "0" and
// "GPU-<uuid>" for one GPU, and "all" for every GPU. Each GPU should be offered once, and on its own. Of several devices with the same
// hardware, only the first is served. So the smallest devices, called parts, are listed first, and then further names and groups.

// cdiDevices returns a device for each one in a vendor's spec that an entry selects. The container runtime hands over
// what the spec says, so the device has no files of its own; it only takes the hardware of the spec's files, in d.Whole.
func (r *resolver) cdiDevices(entry *policy.Entry) (devices []Device) {
	kind := entry.CDI.Kind
	if reason := r.View.ForbiddenCDI(kind); reason != "" {
		r.note("%s", reason)
		return nil
	}
	all, faults := r.View.CDIDevices(kind)
	for _, fault := range faults {
		r.note("%v", fault)
	}
	selected := slices.DeleteFunc(all, func(cdi host.CDIDevice) bool {
		return !anyOf(entry.CDI.Names, func(pattern policy.Text) bool { // anyOf is true for an empty list, so no names select all.
			matched, _ := path.Match(string(pattern), cdi.Name)
			return matched
		})
	})
	parts, others := smallestParts(selected)
	common := commonFiles(parts)
	// Each device has edits of its own (cdi.Own), and those that its spec applies to all devices (cdi.Shared). The latter are checked only
	// once for each spec: specFaults maps a spec's path to the result.
	specFaults := map[string]string{}
	for _, cdi := range slices.Concat(parts, others) {
		d := Device{ID: deviceid.New("cdi:" + kind + "/" + cdi.Name), VendorCDI: kind + "=" + cdi.Name, BySelector: true}
		for _, node := range cdi.Own.Nodes { // A node is a device file.
			r.takeVendorFile(&d, node.Path, common[node.Path])
		}
		if _, cached := specFaults[cdi.Spec]; !cached {
			specFaults[cdi.Spec] = r.contradiction(cdi.Shared)
		}
		if fault := cmp.Or(r.contradiction(cdi.Own), specFaults[cdi.Spec]); fault != "" {
			// Block keeps the device only from new containers. Do not disable it, since a running container already has what it needs.
			d.Block("has an outdated spec, " + cdi.Spec + ": " + fault)
		}
		// The name itself counts as hardware too, so that two policies that select it overlap even if the device has no files.
		d.Whole = append(d.Whole, hardware.Key{Kind: hardware.CDI, Name: d.VendorCDI})
		devices = append(devices, d)
	}
	if len(devices) == 0 {
		r.noteUnmatched("no CDI device matches %s", r.fieldPath(entry))
	}
	return devices
}

// contradiction says how the host differs from what a spec expects of it, or returns "".
func (r *resolver) contradiction(edits host.CDIEdits) string {
	for _, node := range edits.Nodes {
		file := r.View.File(node.Path)
		if file.Missing && !policy.IsGlob(node.Path) { // A glob is no fault, since newer runtimes expand it.
			return file.Refusal
		}
		if fault := node.Contradiction(file); fault != "" {
			return fault
		}
	}
	for _, name := range edits.Paths { // These are the host's paths that the spec's mounts and hooks need.
		if lacking, err := r.View.Lacks(name); err != nil {
			r.note("cannot check the mounts and hooks of a CDI spec: %v", err)
		} else if lacking {
			return name + " does not exist"
		}
	}
	return ""
}

// takeVendorFile gives a device the hardware of one of the files in its spec, or disables the device if that hardware is not there. common
// says that several devices share the file on purpose.
func (r *resolver) takeVendorFile(d *Device, name string, common bool) {
	file := r.View.File(name)
	if file.Missing {
		d.Disable(file.Refusal)
		return
	}
	switch key, identified := r.Hardware.KeyOf(file); {
	case !identified:
		d.Disable(name + " is being added or removed")
	case common:
		d.common = append(d.common, key)
	default:
		d.Whole = append(d.Whole, key)
		r.setSerialAndAddress(d, key)
	}
}

// smallestParts picks out the parts. It goes through the devices from the fewest files to the most. A device that has all the files of an
// earlier part is a further name for that part, or a group such as "all". Any other device is a part.
func smallestParts(devices []host.CDIDevice) (parts, others []host.CDIDevice) {
	count := countFiles(devices)
	byRarestFile := map[string][]host.CDIDevice{} // Each part is listed under its rarest file, which spares comparing every pair.
	slices.SortStableFunc(devices, func(a, b host.CDIDevice) int { return len(a.Own.Nodes) - len(b.Own.Nodes) })
	for _, d := range devices {
		if containsPart(d, byRarestFile) {
			others = append(others, d)
			continue
		}
		parts = append(parts, d)
		if len(d.Own.Nodes) > 0 {
			rarest := slices.MinFunc(d.Own.Nodes, func(a, b host.CDINode) int { return count[a.Path] - count[b.Path] })
			byRarestFile[rarest.Path] = append(byRarestFile[rarest.Path], d)
		}
	}
	return parts, others
}

// containsPart reports whether a device has all the files of some part. The map lists each part under one of its files.
func containsPart(d host.CDIDevice, parts map[string][]host.CDIDevice) bool {
	files := countFiles([]host.CDIDevice{d})
	isLacking := func(node host.CDINode) bool { return files[node.Path] == 0 }
	for name := range files {
		for _, part := range parts[name] {
			if !slices.ContainsFunc(part.Own.Nodes, isLacking) {
				return true
			}
		}
	}
	return false
}

// countFiles returns how many of the devices have each file.
func countFiles(devices []host.CDIDevice) map[string]int {
	count := map[string]int{}
	for _, d := range devices {
		for _, node := range d.Own.Nodes {
			count[node.Path]++
		}
	}
	return count
}

// commonFiles returns the files that devices share on purpose. A file is common if several devices have it, and each of them also has a
// file to itself. For example, the partitions of one GPU all have /dev/nvidia0, and each has its own files in /dev/nvidia-caps. A common
// file does not make devices overlap, so all of them are served.
func commonFiles(devices []host.CDIDevice) map[string]bool {
	count, common := countFiles(devices), map[string]bool{}
	for name, n := range count {
		common[name] = n > 1
	}
	for _, d := range devices { // If a device has no file to itself, none of its files is common.
		if !slices.ContainsFunc(d.Own.Nodes, func(node host.CDINode) bool { return count[node.Path] == 1 }) {
			for _, node := range d.Own.Nodes {
				common[node.Path] = false
			}
		}
	}
	return common
}
