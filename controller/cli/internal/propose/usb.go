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

// minUniqueSerial is the length from which a serial number counts as unique. Many sticks share a short one, such as 0001.
const minUniqueSerial = 8

// Two of the classes of USB.
const (
	usbStorage = "08"
	usbHub     = "09"
)

type usbID struct{ vendor, product string }

// usbDevice is one physical device. The usb.device feature has one instance for each of its classes.
type usbDevice struct {
	usbID
	port, serial string
	classes      []string
	// reported is the device's item in the node's list of hardware.
	reported v1alpha1.Hardware
}

var (
	// coral is the USB Coral before and after its first user has loaded its firmware.
	coral = []usbID{{"1a6e", "089a"}, {"18d1", "9302"}}

	usbClasses = map[string]string{
		"01": "audio device", "02": "communications device", "03": "input device", "07": "printer", "08": "disk",
		"09": "hub", "0b": "smart card reader", "0e": "camera", "e0": "wireless controller",
	}
)

// usbDevices merges the instances of each device, which follow one another. hardwareAt maps a port to the hardware there.
func usbDevices(all instances, hardwareAt map[string]v1alpha1.Hardware) (devices []*usbDevice) {
	for _, i := range all {
		d := &usbDevice{usbID: usbID{i["vendor"], i["device"]}, port: i["port"], serial: i["serial"], reported: hardwareAt[i["port"]]}
		if len(devices) == 0 || !d.isSame(devices[len(devices)-1]) {
			devices = append(devices, d)
		}
		last := devices[len(devices)-1]
		last.classes = append(last.classes, i["class"])
	}
	return devices
}

func (d *usbDevice) isSame(other *usbDevice) bool { return d.isTwin(other) && d.port == other.port }

// isTwin reports whether nothing but their ports could tell two devices apart.
func (d *usbDevice) isTwin(other *usbDevice) bool {
	return d.usbID == other.usbID && d.serial == other.serial
}

// usbKinds gives each spare device a kind of its own, since two sticks with the same chip can be a Zigbee and a Z-Wave radio.
// Only Corals share a kind. all includes the devices that the host uses, which a selector must not match either.
func usbKinds(spare, all []*usbDevice) (kinds []*kind) {
	corals := &kind{
		name: "coral", hardware: "USB Coral", forPods: true,
		spec: policy.Spec{Devices: []policy.Entry{coral[0].entry(), coral[1].entry()}},
	}
	for _, d := range spare {
		if slices.Contains(coral, d.usbID) {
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
func (d *usbDevice) kinds(hasTwin bool) (kinds []*kind) {
	ttys := d.serialPorts()
	isMultiPort := ttys >= 2 && ttys == len(d.classes)
	if !isMultiPort {
		return []*kind{d.kind(hasTwin, ttys == 1)}
	}
	for n := range ttys {
		k := d.kind(hasTwin, true)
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

// kind selects the device by its serial number, and by its USB port if that number is missing or not unique on the node.
func (d *usbDevice) kind(hasTwin, isTTY bool) *kind {
	entry := d.entry()
	hasSerial := isExact(d.serial)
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
	isDisk := !slices.ContainsFunc(d.classes, func(class string) bool { return class != usbStorage })
	return &kind{
		name:           cmp.Or(policyName(d.reported.Name), policyName("usb", d.vendor, d.product)),
		hardware:       fmt.Sprintf("USB %s %s:%s", cmp.Or(usbClasses[d.classes[0]], "device"), d.vendor, d.product),
		product:        d.reported.Name,
		spec:           policy.Spec{Devices: []policy.Entry{entry}},
		units:          []unit{{place: d.port}},
		forPods:        d.classes[0] != usbHub && !isDisk, // A block entry serves a disk better.
		isNodeSpecific: needsPort || len(d.serial) < minUniqueSerial,
		hasNamedFile:   isTTY,
	}
}

func (id usbID) entry() policy.Entry {
	return policy.Entry{USB: &policy.USB{Vendors: []policy.HexID{policy.HexID(id.vendor)}, Products: []policy.HexID{policy.HexID(id.product)}}}
}
