package propose

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
)

// This file proposes policies for USB devices. Each result is a deviceKind: a policy's spec, with the devices that it would serve.

// minUniqueSerial is the length from which a serial number counts as unique. Many sticks share a short one, such as 0001.
const minUniqueSerial = 8

// Two of the classes of USB.
const (
	usbStorage = "08"
	usbHub     = "09"
)

type usbID struct{ vendor, product string }

// usbDevice is one physical device. The usb.device feature has one instance with the device's class or, if the device leaves the
// class to its interfaces, one for each interface.
type usbDevice struct {
	id           usbID
	port, serial string
	// classes has the class of each of those instances, so it is never empty and may have repeats.
	classes []string
	// reported is the device's item in the node's list of hardware.
	reported v1alpha1.Hardware
}

var (
	// coral has the two IDs of Google's Coral USB accelerator, which changes its ID once a program has loaded its firmware.
	coral = []usbID{{"1a6e", "089a"}, {"18d1", "9302"}}

	usbClasses = map[string]string{
		"01": "audio device", "02": "communications device", "03": "input device", "07": "printer", "08": "disk",
		"09": "hub", "0b": "smart card reader", "0e": "camera", "e0": "wireless controller",
	}
)

// usbDevices turns the instances of the usb.device feature into physical devices. The instances of one device follow one another.
// hardwareAt maps a USB port to the hardware there.
func usbDevices(all instances, hardwareAt map[string]v1alpha1.Hardware) (devices []*usbDevice) {
	for _, instance := range all {
		d := &usbDevice{
			id:       usbID{instance["vendor"], instance["device"]},
			port:     instance["port"],
			serial:   instance["serial"],
			reported: hardwareAt[instance["port"]],
		}
		if len(devices) == 0 || !d.isSame(devices[len(devices)-1]) {
			devices = append(devices, d)
		}
		last := devices[len(devices)-1]
		last.classes = append(last.classes, instance["class"])
	}
	return devices
}

func (d *usbDevice) isSame(other *usbDevice) bool { return d.isTwin(other) && d.port == other.port }

// isTwin reports whether nothing but their ports could tell two devices apart.
func (d *usbDevice) isTwin(other *usbDevice) bool {
	return d.id == other.id && d.serial == other.serial
}

// usbKinds gives each spare device a kind of its own, since two sticks with the same chip can be a Zigbee and a Z-Wave radio. Only Corals
// share a kind. The list all includes the devices that the host uses, so that no selector matches those by accident.
func usbKinds(spare, all []*usbDevice) (kinds []*deviceKind) {
	corals := &deviceKind{
		name: "coral", hardware: "USB Coral", usefulToPods: true,
		spec: policy.Spec{Devices: []policy.Entry{coral[0].entry(), coral[1].entry()}},
	}
	for _, d := range spare {
		if slices.Contains(coral, d.id) {
			corals.units = append(corals.units, unit{place: d.port})
			continue
		}
		hasTwin := slices.ContainsFunc(all, func(other *usbDevice) bool { return other.isTwin(d) && other.port != d.port })
		kinds = append(kinds, d.kinds(hasTwin)...)
	}
	if len(corals.units) > 0 {
		kinds = append(kinds, corals)
	}
	return kinds
}

// kinds returns the device's kind or, for an adapter with several serial ports, a kind for each of those.
func (d *usbDevice) kinds(hasTwin bool) (kinds []*deviceKind) {
	ttys := d.serialPorts()
	// A policy can select a port only by its USB interface, so the device must have as many interfaces as ttys.
	isMultiPort := ttys >= 2 && ttys == len(d.classes)
	if !isMultiPort {
		isTTY := ttys == 1
		return []*deviceKind{d.kind(hasTwin, isTTY)}
	}
	for n := range ttys {
		const isTTY = true
		k := d.kind(hasTwin, isTTY)
		number := strconv.Itoa(n)
		k.name += "-port" + number
		k.hardware += ", port " + number
		k.spec.Devices[0].USB.Interfaces = []int32{int32(n)}
		k.units[0].usbInterface = number
		kinds = append(kinds, k)
	}
	return kinds
}

// serialPorts counts the device's ttys. It returns 0 if the device has any file other than ttys, GPIO chips and its raw file.
func (d *usbDevice) serialPorts() (count int) {
	for _, file := range d.reported.Files {
		if strings.HasPrefix(file, "/dev/tty") {
			count++
		} else if !strings.HasPrefix(file, "/dev/bus/usb/") && !strings.HasPrefix(file, "/dev/gpiochip") {
			return 0
		}
	}
	return count
}

// kind returns a kind with this one device. Its policy selects the device by its serial number, and by its USB port if the serial
// is missing or another device on the node has the same IDs and serial (hasTwin). With isTTY, a pod gets only the tty file.
func (d *usbDevice) kind(hasTwin, isTTY bool) *deviceKind {
	entry := d.id.entry()
	hasSerial := fitsSelector(d.serial) // A serial that is empty or unprintable counts as missing.
	if hasSerial {
		entry.USB.Serials = []policy.Text{policy.Text(d.serial)}
	}
	needsPort := !hasSerial || hasTwin
	if needsPort && d.port != "" { // A report from Node Feature Discovery has no ports.
		entry.USB.Ports = []string{d.port}
	}
	if isTTY {
		entry.Expose = []policy.NodeKind{policy.NodeTTY}
	}
	isDisk := d.hasOnlyClass(usbStorage)
	return &deviceKind{
		name:           cmp.Or(policyName(d.reported.Name), policyName("usb", d.id.vendor, d.id.product)),
		hardware:       fmt.Sprintf("USB %s %s:%s", cmp.Or(usbClasses[d.classes[0]], "device"), d.id.vendor, d.id.product),
		product:        d.reported.Name,
		spec:           policy.Spec{Devices: []policy.Entry{entry}},
		units:          []unit{{place: d.port}},
		usefulToPods:   d.classes[0] != usbHub && !isDisk,            // A disk is better selected as a block device.
		isNodeSpecific: needsPort || len(d.serial) < minUniqueSerial, // The selector could match other hardware on another node.
		hasNamedFile:   isTTY,                                        // A container sees the one file as /dev/<policy name>.
	}
}

func (d *usbDevice) hasOnlyClass(wanted string) bool {
	for _, class := range d.classes {
		if class != wanted {
			return false
		}
	}
	return true
}

// entry returns an item for a policy's spec.devices that selects every device with this vendor and product.
func (id usbID) entry() policy.Entry {
	return policy.Entry{USB: &policy.USB{Vendors: []policy.HexID{policy.HexID(id.vendor)}, Products: []policy.HexID{policy.HexID(id.product)}}}
}
