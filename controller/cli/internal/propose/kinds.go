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

// This file turns the hardware in a node's features into deviceKinds. A deviceKind is a group of interchangeable devices, its units,
// with the policy that would serve them. The kinds of USB devices and PCI functions are made elsewhere in this package.

// instances lists the attributes of each instance of one feature, such as each disk of storage.disk.
// A disk has the attribute spare=true if it is blank and unused.
type instances = []map[string]string

// groupIntoKinds turns each instance into a kind, and merges the kinds with the same name. describe is a function such as [mdevKind], and
// returns nil to skip an instance.
func groupIntoKinds(all instances, describe func(instance map[string]string) *deviceKind) []*deviceKind {
	kinds := map[string]*deviceKind{}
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

func byName(kinds map[string]*deviceKind) []*deviceKind {
	return slices.SortedFunc(maps.Values(kinds), func(a, b *deviceKind) int { return strings.Compare(a.name, b.name) })
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// policyName makes the name of a policy from text that hardware reports.
func policyName(words ...string) string {
	const longest = 50 // This leaves room for suffixes such as -port1 and -2.
	name := notInName.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-")
	return strings.Trim(name[:min(len(name), longest)], "-")
}

// fitsSelector reports whether text from hardware, such as a serial number, can go into a selector as it is.
// Empty text cannot, nor can text with unprintable or invalid characters.
func fitsSelector(reported string) bool {
	return reported != "" && text.Printable(reported) == reported && !strings.ContainsRune(reported, utf8.RuneError)
}

var globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `\\`)

// diskKinds returns a kind for each model of disk that is local, blank and unused. A policy names its disks
// one by one where it can. It selects this node alone, since virtual machines repeat each other's serial numbers and WWIDs.
func diskKinds(disks instances) []*deviceKind {
	kinds := map[string]*deviceKind{}
	for _, disk := range disks {
		isOptical := strings.HasPrefix(disk["name"], "sr") // A policy's block selector never matches an optical drive.
		if disk["spare"] != "true" || disk["transport"] == "" || isOptical {
			continue
		}
		name := policyName("disk", disk["transport"], disk["model"])
		if kinds[name] == nil {
			kinds[name] = &deviceKind{
				name:           name,
				hardware:       strings.TrimSpace("Disk on " + disk["transport"] + " " + disk["model"]),
				usefulToPods:   true,
				isNodeSpecific: true,
				notes:          []string{"It has no partition or file system now. A pod gets the whole disk."},
			}
		}
		kinds[name].addDisk(disk)
	}
	return byName(kinds)
}

// addDisk adds a disk to the kind and to its policy. Each disk gets an entry in spec.devices, except that a disk with a WWID
// joins the first entry if that entry lists WWIDs too.
func (k *deviceKind) addDisk(disk map[string]string) {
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
	if fitsSelector(disk["wwid"]) {
		return &policy.Block{WWIDs: []policy.Text{policy.Text(disk["wwid"])}}
	}
	if fitsSelector(disk["serial"]) {
		return &policy.Block{Serials: []policy.Text{policy.Text(disk["serial"])}}
	}
	selector := &policy.Block{Transports: []policy.Transport{policy.Transport(disk["transport"])}}
	if fitsSelector(disk["model"]) {
		selector.Models = []policy.Text{policy.Text(globEscaper.Replace(disk["model"]))}
	}
	return selector
}

// mdevKind groups mediated devices, such as vGPUs, by their type.
func mdevKind(mdev map[string]string) *deviceKind {
	return &deviceKind{
		name:         policyName("mdev", mdev["type"]),
		hardware:     "Mediated device " + cmp.Or(mdev["type_name"], mdev["type"]),
		usefulToPods: true,
		spec:         policy.Spec{Devices: []policy.Entry{{Mdev: &policy.Mdev{Types: []string{mdev["type"]}}}}},
		units:        []unit{{place: mdev["name"]}},
	}
}

// auxiliaryKind groups the devices on the kernel's auxiliary bus by their type. Only a subfunction, of type sf, is useful to pods.
// The other types are parts of their parent's driver.
func auxiliaryKind(aux map[string]string) *deviceKind {
	return &deviceKind{
		name:         policyName("auxiliary", aux["type"]),
		hardware:     "Auxiliary device of type " + aux["type"],
		usefulToPods: aux["type"] == "sf",
		spec:         policy.Spec{Devices: []policy.Entry{{Auxiliary: &policy.Auxiliary{Types: []string{aux["type"]}}}}},
		units:        []unit{{place: aux["name"]}},
	}
}

// vdpaKind groups vDPA devices by their type. It returns nil for a vDPA device of a subfunction or a simulator, since a policy's
// vdpaType selects only PCI functions.
func vdpaKind(vdpa map[string]string) *deviceKind {
	if isPCIAddress := strings.Contains(vdpa["parent"], ":"); !isPCIAddress {
		return nil
	}
	return &deviceKind{
		name:         policyName("vdpa", vdpa["type"]),
		hardware:     fmt.Sprintf("vDPA device under %s_vdpa", vdpa["type"]),
		usefulToPods: true,
		// Raise the priority, to win over a policy for other functions of the same card.
		spec:  policy.Spec{Priority: 1, Devices: []policy.Entry{{PCI: &policy.PCI{VDPAType: vdpa["type"]}}}},
		units: []unit{{place: vdpa["parent"]}},
	}
}

// boardVideoKind puts the cameras and codecs that are built into a board into one kind, which is selected by path.
func boardVideoKind(video map[string]string) *deviceKind {
	paths := []policy.Path{{Path: "/dev/video*"}, {Path: "/dev/media*", Optional: true}}
	return &deviceKind{
		name:         "board-video",
		hardware:     "Camera or codec of the board",
		usefulToPods: true,
		// Lower the priority, so that a policy for a USB camera wins over these globs.
		spec:  policy.Spec{Priority: -1, Devices: []policy.Entry{{Paths: paths}}},
		notes: []string{"Each video file is a device, and the first of each piece of hardware comes with its media file."},
		units: []unit{{place: video["name"], file: "/dev/" + video["name"]}},
	}
}

// withoutDrives drops the storage interfaces of the USB devices whose disks may hold data.
// A device that is more than a drive, such as a development board, keeps its other interfaces.
func withoutDrives(usb, disks instances) instances {
	hasData := map[string]bool{} // by USB port
	for _, disk := range disks {
		if disk["spare"] != "true" {
			hasData[disk["port"]] = true
		}
	}
	return slices.DeleteFunc(usb, func(instance map[string]string) bool {
		return instance["class"] == usbStorage && hasData[instance["port"]]
	})
}

// hostPlaces returns the hardware that must stay with the host, as a set of PCI addresses, USB ports and subfunction names.
// That is the hardware behind its network uplinks and its disks in use, and the PCI controllers of other disks that may hold data.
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
