package hardware

import (
	"strings"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file names USB devices, in a way that survives a replug: usb:<serial>, or usb@<port> for a device with no serial number. Cheap
// devices often share a serial number, and such "twins" are named usb:<serial>@<port>. A name that an earlier sync has issued stays with
// its hardware, even if a twin comes or goes.

// USBName is the name that a USB device was given, and where and what it was when last seen.
type USBName struct {
	Name string `json:"name"`
	Port string `json:"port"`
	// Product is vendor:product. Version 0.1.0 did not store it.
	Product string `json:"product,omitempty"`
}

// Key returns the key of the device.
func (n USBName) Key() Key { return Key{Kind: USB, Name: n.Name} }

// InterfaceKey returns the key of one of the device's interfaces.
func (n USBName) InterfaceKey(number string) Key {
	return n.Key().child(Interface, n.Name+"/if"+number)
}

// FileKey returns the key of the device's file in a slot. A slot such as 1.0-ttyUSB0 starts with the numbers of a USB configuration and
// interface, and that interface is then the key's parent. For any other slot, the parent is the device.
func (n USBName) FileKey(slot string) Key {
	parent := n.Key()
	prefix, _, _ := strings.Cut(slot, "-")
	// Stem removes the digits, so it leaves only the dot of a prefix such as 1.0.
	if _, number, _ := strings.Cut(prefix, "."); number != "" && host.Stem(prefix) == "." {
		parent = n.InterfaceKey(number)
	}
	return parent.child(File, n.Name+"/"+slot)
}

// nameUSBDevices returns the name of each device, by port. issued lists the names that earlier syncs have given out.
func nameUSBDevices(devices []host.USBDevice, issued []USBName) map[string]USBName {
	// Group both the devices and the issued names by the usual name, which is the one that a device without a twin gets.
	// For usb:0001@1-2, that is usb:0001. A name such as usb@1-2 is the usual name already.
	byUsualName := map[string][]*host.USBDevice{}
	for i := range devices {
		usual, _ := deviceid.USBNames(devices[i].Serial, devices[i].Port)
		byUsualName[usual] = append(byUsualName[usual], &devices[i])
	}
	issuedByUsualName := map[string][]USBName{}
	for _, name := range issued {
		usual := name.Name
		if strings.HasPrefix(usual, "usb:") {
			usual, _, _ = strings.Cut(usual, "@")
		}
		issuedByUsualName[usual] = append(issuedByUsualName[usual], name)
	}
	names := make(map[string]USBName, len(devices))
	for usual, devices := range byUsualName {
		t := twins{devices: devices, issued: issuedByUsualName[usual], names: names, taken: map[string]bool{}}
		t.assignNames()
	}
	return names
}

// twins are the devices that have one serial number, and the names that were issued for that serial. Most often there is only one device.
type twins struct {
	devices []*host.USBDevice
	issued  []USBName
	// names maps a port to the name that its device has been given now. It is the result, which all groups of twins fill together. taken
	// is the set of names that are no longer free.
	names map[string]USBName
	taken map[string]bool
}

// assignNames gives each device the name that it had, trying the surest evidence first. A device that had none gets a new one.
func (t *twins) assignNames() {
	t.keep(isUnchanged)
	t.keep(t.hasMoved)
	t.keep(isAtSamePort)         // The product differs, as it can after a change of firmware.
	for _, n := range t.issued { // Reserve the names of absent devices too, since those may return.
		t.taken[n.Name] = true
	}
	for _, d := range t.devices {
		if _, named := t.names[d.Port]; !named {
			t.give(d, t.newName(d))
		}
	}
}

// keep gives each device that has no name yet the first free issued name that fits it.
func (t *twins) keep(fits func(*host.USBDevice, USBName) bool) {
	for _, d := range t.devices {
		for _, n := range t.issued {
			if _, named := t.names[d.Port]; !named && !t.taken[n.Name] && fits(d, n) {
				t.give(d, n.Name)
			}
		}
	}
}

func (t *twins) give(d *host.USBDevice, name string) {
	t.names[d.Port] = USBName{name, d.Port, productOf(d)}
	t.taken[name] = true
}

// newName returns a free name for a device. It includes the port if a twin is present, or if one was named earlier.
func (t *twins) newName(d *host.USBDevice) string {
	name, withPort := deviceid.USBNames(d.Serial, d.Port)
	if len(t.devices) > 1 || len(t.issued) > 0 {
		name = withPort
	}
	for t.taken[name] { // The device that was named after this port has moved.
		name += "+"
	}
	return name
}

func productOf(d *host.USBDevice) string { return d.Vendor + ":" + d.Product }

// isSameProduct also reports true for a name that was stored without its product.
func isSameProduct(d *host.USBDevice, n USBName) bool {
	return n.Product == "" || n.Product == productOf(d)
}
func isAtSamePort(d *host.USBDevice, n USBName) bool { return n.Port == d.Port }
func isUnchanged(d *host.USBDevice, n USBName) bool  { return isAtSamePort(d, n) && isSameProduct(d, n) }

// hasMoved reports whether the issued name n must belong to d, although the port differs. That is so if both are of the same product, and
// no other twin or issued name is of that product.
func (t *twins) hasMoved(d *host.USBDevice, n USBName) bool {
	for _, other := range t.devices {
		if other != d && isSameProduct(other, n) {
			return false
		}
	}
	for _, other := range t.issued {
		if other != n && isSameProduct(d, other) {
			return false
		}
	}
	return isSameProduct(d, n)
}
