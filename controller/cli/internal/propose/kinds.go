package propose

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/text"
)

// A kind is a group of interchangeable devices, which one policy serves. Each of those devices is a unit.

// instances lists the attributes of each instance of one feature, such as each disk of storage.disk.
// A disk has the attribute spare=true if it is blank and unused.
type instances = []map[string]string

// group turns each instance into a kind, and merges the kinds with the same name. describe returns nil to skip an instance.
func group(all instances, describe func(instance map[string]string) *kind) []*kind {
	kinds := map[string]*kind{}
	for _, instance := range all {
		k := describe(instance)
		if k == nil {
			continue
		}
		if earlier := kinds[k.name]; earlier != nil {
			earlier.units = append(earlier.units, k.units...)
		} else {
			kinds[k.name] = k
		}
	}
	return byName(kinds)
}

func byName(kinds map[string]*kind) []*kind {
	return slices.SortedFunc(maps.Values(kinds), func(a, b *kind) int { return strings.Compare(a.name, b.name) })
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// policyName makes the name of a policy from text that hardware reports.
func policyName(words ...string) string {
	const longest = 50 // This leaves room for suffixes such as -port1 and -2.
	name := notInName.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-")
	return strings.Trim(name[:min(len(name), longest)], "-")
}

// isExact reports whether reported text can go into a selector: it is not empty, and printing leaves it unchanged.
func isExact(reported string) bool {
	return reported != "" && text.Printable(reported) == reported && !strings.ContainsRune(reported, utf8.RuneError)
}

var globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `\\`)

// diskKinds returns a kind for each model of disk that is local, blank and unused. A policy names its disks
// one by one where it can. It selects this node alone, since virtual machines repeat each other's serial numbers and WWIDs.
func diskKinds(disks instances) []*kind {
	kinds := map[string]*kind{}
	for _, disk := range disks {
		isOptical := strings.HasPrefix(disk["name"], "sr") // A block entry never selects an optical drive.
		if disk["spare"] != "true" || disk["transport"] == "" || isOptical {
			continue
		}
		name := policyName("disk", disk["transport"], disk["model"])
		if kinds[name] == nil {
			kinds[name] = &kind{
				name: name, hardware: strings.TrimSpace("Disk on " + disk["transport"] + " " + disk["model"]), forPods: true, isNodeSpecific: true,
				notes: []string{"It has no partition or file system now. A pod gets the whole disk."},
			}
		}
		kinds[name].addDisk(disk)
	}
	return byName(kinds)
}

// addDisk adds a disk to the kind. If both the disk and the kind's first entry are selected by WWID, they share that entry.
func (k *kind) addDisk(disk map[string]string) {
	k.units = append(k.units, unit{place: disk["name"], file: "/dev/" + disk["name"]})
	selector := diskSelector(disk)
	if len(k.spec.Devices) > 0 {
		if first := k.spec.Devices[0].Block; len(first.WWIDs) > 0 && len(selector.WWIDs) > 0 {
			first.WWIDs = append(first.WWIDs, selector.WWIDs...)
			return
		}
	}
	k.spec.Devices = append(k.spec.Devices, policy.Entry{Block: selector})
}

// diskSelector names a disk as closely as its attributes allow.
func diskSelector(disk map[string]string) *policy.Block {
	if isExact(disk["wwid"]) {
		return &policy.Block{WWIDs: []policy.Text{policy.Text(disk["wwid"])}}
	}
	if isExact(disk["serial"]) {
		return &policy.Block{Serials: []policy.Text{policy.Text(disk["serial"])}}
	}
	selector := &policy.Block{Transports: []policy.Transport{policy.Transport(disk["transport"])}}
	if isExact(disk["model"]) {
		selector.Models = []policy.Text{policy.Text(globEscaper.Replace(disk["model"]))}
	}
	return selector
}

func mdevKind(mdev map[string]string) *kind {
	return &kind{
		name: policyName("mdev", mdev["type"]), hardware: "Mediated device " + cmp.Or(mdev["type_name"], mdev["type"]), forPods: true,
		spec:  policy.Spec{Devices: []policy.Entry{{Mdev: &policy.Mdev{Types: []string{mdev["type"]}}}}},
		units: []unit{{place: mdev["name"]}},
	}
}

// auxiliaryKind counts only subfunctions as useful to pods. Other types are parts of their parent's driver.
func auxiliaryKind(aux map[string]string) *kind {
	return &kind{
		name: policyName("auxiliary", aux["type"]), hardware: "Auxiliary device of type " + aux["type"], forPods: aux["type"] == "sf",
		spec:  policy.Spec{Devices: []policy.Entry{{Auxiliary: &policy.Auxiliary{Types: []string{aux["type"]}}}}},
		units: []unit{{place: aux["name"]}},
	}
}

// vdpaKind returns nil for a vDPA device of a subfunction or a simulator, since vdpaType selects only PCI functions.
func vdpaKind(vdpa map[string]string) *kind {
	if isPCIAddress := strings.Contains(vdpa["parent"], ":"); !isPCIAddress {
		return nil
	}
	return &kind{
		name: policyName("vdpa", vdpa["type"]), hardware: fmt.Sprintf("vDPA device under %s_vdpa", vdpa["type"]), forPods: true,
		// Raise the priority, to win over a policy for other functions of the same card.
		spec:  policy.Spec{Priority: 1, Devices: []policy.Entry{{PCI: &policy.PCI{VDPAType: vdpa["type"]}}}},
		units: []unit{{place: vdpa["parent"]}},
	}
}

func boardVideoKind(video map[string]string) *kind {
	return &kind{
		name: "board-video", hardware: "Camera or codec of the board", forPods: true,
		// Lower the priority, so that a policy for a USB camera wins over these globs.
		spec:  policy.Spec{Priority: -1, Devices: []policy.Entry{{Paths: []policy.Path{{Path: "/dev/video*"}, {Path: "/dev/media*", Optional: true}}}}},
		notes: []string{"Each video file is a device, and the first of each piece of hardware comes with its media file."},
		units: []unit{{place: video["name"], file: "/dev/" + video["name"]}},
	}
}

// withoutDrives drops the storage interfaces of the USB devices whose disks may hold data.
// A board that has a drive keeps its other interfaces.
func withoutDrives(usb, disks instances) instances {
	hasData := map[string]bool{}
	for _, disk := range disks {
		if disk["spare"] != "true" {
			hasData[disk["port"]] = true
		}
	}
	return slices.DeleteFunc(usb, func(instance map[string]string) bool {
		return instance["class"] == usbStorage && hasData[instance["port"]]
	})
}

// hostPlaces returns the PCI addresses, USB ports and subfunctions of the disks and links that the host uses.
// It adds the controllers of disks that hold data.
func hostPlaces(disks, uplinks instances) map[string]bool {
	places := map[string]bool{}
	add := func(instance map[string]string) {
		places[instance["address"]] = true
		places[instance["port"]] = true
	}
	for _, disk := range disks {
		mayBeInUse := disk["in_use"] != "false"
		mayHoldData := disk["spare"] != "true"
		isUSB := disk["port"] != ""
		if mayBeInUse {
			add(disk)
		} else if mayHoldData && !isUSB { // withoutDrives deals with USB disks.
			places[disk["address"]] = true
		}
	}
	for _, uplink := range uplinks {
		add(uplink)
		places[uplink["subfunction"]] = true
	}
	delete(places, "") // This key comes from the attributes that an instance lacks.
	return places
}
