package device

import (
	"path"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// cdiDevices returns a device for each one in a vendor's spec that an entry selects. The container runtime hands over
// what the spec says, so the device has no files of its own; it only takes their hardware.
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
	selected := slices.DeleteFunc(all, func(c host.CDIDevice) bool {
		return !anyOf(entry.CDI.Names, func(pattern policy.Text) bool {
			matched, _ := path.Match(string(pattern), c.Name)
			return matched
		})
	})
	common := commonFiles(selected)
	for _, c := range selected {
		d := Device{ID: deviceid.New("cdi:" + kind + "/" + c.Name), VendorCDI: kind + "=" + c.Name, BySelector: true}
		for _, name := range c.Files {
			r.takeVendorFile(&d, name, common[name])
		}
		d.Whole = append(d.Whole, hardware.Key{Kind: hardware.CDI, Name: d.VendorCDI})
		devices = append(devices, d)
	}
	if len(devices) == 0 {
		r.note("no CDI device matches %s", r.field(entry))
	}
	return devices
}

func (r *resolver) takeVendorFile(d *Device, name string, common bool) {
	file := r.View.File(name)
	if file.Missing {
		d.Disable(file.Refusal)
		return
	}
	switch key, known := r.Hardware.KeyOf(file); {
	case !known:
		d.Disable(name + " is being added or removed")
	case common:
		d.common = append(d.common, key)
	default:
		d.Whole = append(d.Whole, key)
		r.describe(d, key)
	}
}

// commonFiles returns the files that several devices have, each of which also has a file to itself: the parts of a partitioned
// GPU, say. Other devices that have a file in common are names for the same hardware, and only the first is served.
func commonFiles(devices []host.CDIDevice) map[string]bool {
	count, common := map[string]int{}, map[string]bool{}
	for _, d := range devices {
		for _, name := range d.Files {
			count[name]++
			common[name] = count[name] > 1
		}
	}
	for _, d := range devices {
		if !slices.ContainsFunc(d.Files, func(name string) bool { return count[name] == 1 }) {
			for _, name := range d.Files {
				common[name] = false
			}
		}
	}
	return common
}
