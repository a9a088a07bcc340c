package daemon

import (
	"slices"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// maxHardware keeps the list of hardware within a quarter of the size that the node's report may have.
const maxHardware = 1024

// hardwareList is the list of the node's hardware for NodeDevices, such as its USB devices and disks, whether or not a policy serves them.
type hardwareList struct {
	messages []*nodefitv1.Hardware
	// resources and cordons are the input from which the messages were made. A cordon takes hardware out of service.
	resources []device.Resource
	cordons   cordons
}

// update makes the list anew, unless the host, the devices and the cordons are as they were. That spares reading the host's
// mount table, which is long, each time that a holder starts or ends.
func (l *hardwareList) update(changed host.Change, resolver *hardware.Resolver, resources []device.Resource, cordons cordons) {
	if changed != 0 || !l.isMadeFrom(resources, cordons) {
		l.messages = hardwareMessages(resolver, resources, cordons)
	}
	l.resources, l.cordons = resources, slices.Clone(cordons)
}

func (l *hardwareList) isMadeFrom(resources []device.Resource, cordons cordons) bool {
	return slices.EqualFunc(l.resources, resources, haveSameHardware) && slices.Equal(l.cordons, cordons)
}

func haveSameHardware(a, b device.Resource) bool {
	return a.Name == b.Name && slices.EqualFunc(a.Devices, b.Devices, func(a, b device.Device) bool {
		return a.ID == b.ID && a.Gone == b.Gone && slices.Equal(a.Hardware, b.Hardware)
	})
}

// hardwareMessages lists the node's hardware, each item with the devices that use it, and its cordon if it is taken out of service.
// Every cordon is in the list, even if its hardware is not there.
func hardwareMessages(resolver *hardware.Resolver, resources []device.Resource, cordons cordons) (all []*nodefitv1.Hardware) {
	wantedIDs := map[string]bool{} // Hardware that is served or cordoned is listed whatever its kind.
	var devicesByHardware hardware.Index[device.Ref]
	for _, r := range resources {
		for i := range r.Devices {
			for _, key := range r.Devices[i].OwnKeys() {
				devicesByHardware.Add(key, device.Ref{Resource: r.Name, ID: r.Devices[i].ID})
				wantedIDs[key.Unit().ID()] = true // The unit is the whole USB device, PCI function or disk: usb:0001 for that stick's tty.
			}
		}
	}
	unlistedCordons := map[string]string{} // The reason for each cordon that is not in the list yet, by hardware ID.
	for _, c := range cordons {
		wantedIDs[c.ID] = true
		unlistedCordons[c.ID] = c.Reason
	}
	items := resolver.List(wantedIDs)
	for _, item := range items[:min(len(items), maxHardware)] {
		message := itemMessage(&item)
		message.Cordon = text.Printable(unlistedCordons[message.GetId()])
		delete(unlistedCordons, message.GetId())
		refs := slices.SortedFunc(devicesByHardware.Overlapping(item.Key), device.Ref.Compare)
		for _, ref := range slices.Compact(refs) {
			message.Devices = append(message.Devices, &nodefitv1.DeviceReference{Resource: ref.Resource, Id: ref.ID})
		}
		all = append(all, message)
	}
	for _, c := range cordons {
		if unlistedCordons[c.ID] != "" { // A cordon's reason is never empty.
			all = append(all, &nodefitv1.Hardware{Id: text.Printable(c.ID), Cordon: text.Printable(c.Reason)})
		}
	}
	return all
}

func itemMessage(item *hardware.Item) *nodefitv1.Hardware {
	message := &nodefitv1.Hardware{
		Id: item.Key.ID(), Name: item.Name, Bus: item.Bus, Place: item.Place, Vendor: item.Vendor, Product: item.Product,
		Serial: text.Printable(item.Serial), Drivers: item.Drivers, HostUse: text.Printable(item.HostUse),
	}
	for _, file := range item.Files {
		message.Files = append(message.Files, text.Printable(file))
	}
	return message
}
