package fakehost

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"
)

// USBDevice is something to plug in.
type USBDevice struct {
	// Port says where it is plugged in. 1-1.2 is on bus 1, at port 2 of the hub in port 1.
	Port string
	// Number is its address on the bus (devnum), which a real bus changes at each replug.
	Number                  uint32
	Vendor, Product, Serial string
	// Class is bDeviceClass. The default, 00, leaves it to the interfaces.
	Class      string
	Interfaces []USBInterface
	// Controller is the sysfs directory of its host controller. The default is a platform device.
	Controller string
}

// USBInterface is one function of a USB device.
type USBInterface struct {
	Class string
	// Nodes are the device files that its driver makes.
	Nodes []Node
}

// SerialStick returns a CP2102 serial bridge, as in many Zigbee sticks, at /dev/ttyUSB<tty>.
func SerialStick(port, serial string, tty uint32) USBDevice {
	name := fmt.Sprintf("ttyUSB%d", tty)
	file := Node{Dir: name + "/tty/" + name, Name: name, Major: 188, Minor: tty}
	return USBDevice{
		Port: port, Number: 10 + tty, Vendor: "10c4", Product: "ea60", Serial: serial,
		Interfaces: []USBInterface{{Class: "ff", Nodes: []Node{file}}},
	}
}

// Camera returns a webcam with a microphone and a button. n numbers its device files: camera 1 has /dev/video2, /dev/video3, /dev/media1,
// /dev/input/event1 and sound card 1.
func Camera(port, serial string, n uint32) USBDevice {
	// node describes the file /dev/<name>, whose sysfs directory is in dir. The device numbers below are the kernel's: event files start
	// at the minor 64, and a sound card has 32 minors, with capture at 24.
	node := func(dir, name string, major, minor uint32) Node {
		return Node{Dir: path.Join(dir, path.Base(name)), Name: name, Major: major, Minor: minor}
	}
	card := fmt.Sprintf("sound/card%d", n)
	return USBDevice{
		Port: port, Number: 40 + n, Vendor: "046d", Product: "0825", Serial: serial, Class: "ef",
		Interfaces: []USBInterface{
			{Class: "0e", Nodes: []Node{ // video control
				node("video4linux", fmt.Sprintf("video%d", 2*n), 81, 2*n),
				node("video4linux", fmt.Sprintf("video%d", 2*n+1), 81, 2*n+1),
				node("", fmt.Sprintf("media%d", n), 239, n),
				node(fmt.Sprintf("input/input%d", n), fmt.Sprintf("input/event%d", n), 13, 64+n),
			}},
			{Class: "0e"}, // video streaming
			{Class: "01", Nodes: []Node{ // audio
				node(card, fmt.Sprintf("snd/controlC%d", n), 116, 32*n),
				node(card, fmt.Sprintf("snd/pcmC%dD0c", n), 116, 32*n+24),
			}},
		},
	}
}

// usbController is the host controller of a device that names none.
const usbController = "/sys/devices/platform/xhci-hcd.0"

// PlugUSB plugs a device in, and returns its sysfs directory for [Host.Unplug].
func (h *Host) PlugUSB(d USBDevice) (sysPath string) {
	busName, hops, _ := strings.Cut(d.Port, "-")
	bus, err := strconv.ParseUint(busName, 10, 8)
	h.must(err)
	sysPath = cmp.Or(d.Controller, usbController) + "/usb" + busName
	for i, c := range hops { // Each hub on the way has a directory, as in usb1/1-1/1-1.2.
		if c == '.' {
			sysPath += "/" + busName + "-" + hops[:i]
		}
	}
	sysPath += "/" + busName + "-" + hops
	h.Attributes(sysPath, map[string]string{
		"idVendor": d.Vendor, "idProduct": d.Product, "serial": d.Serial, "bDeviceClass": cmp.Or(d.Class, "00"),
		"busnum": busName, "devnum": fmt.Sprint(d.Number), "product": "A made-up device",
	})
	h.register("/sys/bus/usb/devices", sysPath)
	const usbMajor, minorsPerBus = 189, 128
	minor := minorsPerBus*uint32(bus-1) + d.Number - 1 // Buses and addresses count from 1.
	h.AddNode(sysPath, Node{Name: fmt.Sprintf("bus/usb/%03d/%03d", bus, d.Number), Major: usbMajor, Minor: minor})
	for i, function := range d.Interfaces {
		dir := fmt.Sprintf("%s/%s:1.%d", sysPath, d.Port, i) // 1-1.2:1.0 is interface 0 of configuration 1.
		h.Attributes(dir, map[string]string{"bInterfaceClass": function.Class, "bInterfaceNumber": fmt.Sprintf("%02x", i)})
		h.register("/sys/bus/usb/devices", dir)
		for _, node := range function.Nodes {
			// A USB serial port is a device of its own, between the interface and the tty: the first ttyUSB0 in ttyUSB0/tty/ttyUSB0.
			if port, _, isSerial := strings.Cut(node.Dir, "/tty/"); isSerial {
				h.register("/sys/bus/usb-serial/devices", dir+"/"+port)
			}
			h.AddNode(dir, node)
		}
	}
	return sysPath
}
