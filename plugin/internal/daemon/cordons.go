package daemon

import (
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

// A cordon takes a piece of hardware out of service, so that no new container gets it. The cordons are listed in an annotation on the Node,
// which the companion passes on.

// cordonsFile keeps hardware out of service after a reboot with no API server.
const cordonsFile = "cordons.json"

// cordons are ordered by ID.
type cordons []device.Cordon

// loadCordons returns the stored cordons. It accepts whatever can be decoded, so the check that it gives to Load is empty.
func loadCordons(dir *state.Dir) (cordons, error) {
	return state.Load(dir, cordonsFile, func(cordons) error { return nil })
}

// update returns the cordons in a Node's annotation. If the annotation is invalid, it returns the old cordons with the error.
func (all cordons) update(annotation string) (next cordons, err error) {
	reasons, err := policy.ParseCordons(annotation)
	if err != nil {
		return all, err
	}
	for _, id := range slices.Sorted(maps.Keys(reasons)) {
		c := device.Cordon{ID: id, Reason: reasons[id]}
		if i := slices.IndexFunc(all, func(old device.Cordon) bool { return old.ID == id }); i >= 0 {
			c.USB = all[i].USB // Keep the USB device's name and port, which [cordons.follow] records.
		}
		next = append(next, c)
	}
	return next, nil
}

// addUSBNames adds the cordoned USB devices to names, which lists the names that the plugin has given to USB devices so far. A cordon's ID,
// such as usb:0001, comes from that name, so the device must keep its name even if no policy serves it.
func (all cordons) addUSBNames(names []hardware.USBName) []hardware.USBName {
	for _, c := range all {
		if c.USB.Name != "" && !slices.ContainsFunc(names, func(n hardware.USBName) bool { return n.Name == c.USB.Name }) {
			names = append(names, c.USB)
		}
	}
	return names
}

// follow records where each cordoned USB device is now.
func (all cordons) follow(resolver *hardware.Resolver) {
	for i := range all {
		if usb := resolver.USBDevice(resolver.UnitByID(all[i].ID)); usb != nil {
			all[i].USB = resolver.USBName(usb)
		}
	}
}
