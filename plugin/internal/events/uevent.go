package events

import (
	"bytes"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// classifyUevent returns the parts of the host that a uevent may have changed, as a set of bits, or 0 for none. The message is
// "action@path" and then KEY=value pairs, each ended by a zero byte.
func classifyUevent(message []byte) host.Change {
	var action, path, subsystem []byte
	for pair := range bytes.SplitSeq(message, []byte{0}) {
		switch key, value, _ := bytes.Cut(pair, []byte("=")); string(key) {
		case "ACTION":
			action = value
		case "DEVPATH":
			path = value
		case "SUBSYSTEM":
			subsystem = value
		}
	}
	var bus host.Change // The bus that the device is on, or 0.
	switch {            // Test for USB first, since its controller is often on PCI: /devices/pci0000:00/0000:00:14.0/usb1/1-1.
	case bytes.Contains(path, []byte("/usb")):
		bus = host.ChangeUSB
	case bytes.Contains(path, []byte("/pci")):
		bus = host.ChangePCI
	}

	switch string(subsystem) {
	case "pci":
		return host.ChangePCI | host.ChangeNetwork // The features of a network interface include its number of VFs.
	case "usb":
		return host.ChangeUSB
	case "vfio", "iommu", "mdev", "auxiliary", "vdpa":
		return host.ChangePCI
	case "net":
		if bytes.HasPrefix(path, []byte("/devices/virtual/")) {
			return 0 // Leave virtual links to the routing socket, which can tell pods' links from others.
		}
		return bus | host.ChangeNetwork
	case "block", "mtd", "ubi":
		return bus | host.ChangeStorage
	case "module":
		return host.ChangeModules
	case "misc": // The module kvm makes /dev/kvm, a misc device.
		return bus | host.ChangeModules
	case "cpu":
		return host.ChangeCPU
	case "memory", "node", "nd": // node is a NUMA node, and nd is persistent memory.
		return host.ChangeMemory
	case "queues", "drivers": // A network interface's queues, and drivers themselves, are not devices.
		return 0
	}
	// Anything else on a bus may be a device file, such as a tty or a DRM card. Ignore "change" events, as from a battery or a backlight:
	// they add or remove no file.
	if string(action) == "change" {
		return 0
	}
	return bus
}
