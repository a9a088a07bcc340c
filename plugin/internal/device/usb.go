package device

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// usbDevices returns a device for each USB device that an entry selects, or for each of its interfaces that the entry names.
func (r *resolver) usbDevices(entry *policy.Entry) (devices []Device) {
	all := r.Hardware.USBDevices()
	selected := false
	for i := range all {
		usb := &all[i]
		if usb.IsRootHub() {
			continue
		}
		if !r.selectsUSB(entry.USB, usb) && !r.hasChangedProduct(entry.USB, usb) {
			continue
		}
		selected = true
		name := r.Hardware.USBName(usb)
		if len(entry.USB.Interfaces) == 0 {
			devices = append(devices, r.usbDevice(entry, usb, name.Key(), usb.SysPath))
		}
		for _, number := range entry.USB.Interfaces {
			n := slices.IndexFunc(usb.Interfaces, func(iface host.USBInterface) bool { return iface.Number == strconv.Itoa(int(number)) })
			if n < 0 {
				r.note("%s has no interface %d", name.Name, number)
				continue
			}
			devices = append(devices, r.usbDevice(entry, usb, name.InterfaceKey(usb.Interfaces[n].Number), usb.Interfaces[n].SysPath))
		}
	}
	if !selected {
		r.noteUnmatched("no USB device matches %s", r.fieldPath(entry))
	}
	return devices
}

// selectsUSB reports whether a selector picks a device. A field that the selector does not set matches any device.
func (r *resolver) selectsUSB(s *policy.USB, d *host.USBDevice) bool {
	classes := d.Classes()
	if d.Class != "00" { // Class 00 leaves the class to each interface.
		classes = append(classes, d.Class)
	}
	return anyID(s.Vendors, d.Vendor) && anyID(s.Products, d.Product) && anyID(s.Classes, classes...) &&
		anyName(s.Serials, d.Serial) && r.isAtOneOf(s, d)
}

// isAtOneOf reports whether a device is at one of a selector's ports. A USB 3 socket is a port on each of two buses, such as 1-1 and 2-1.
// Under identity: Port, either of the two will do.
func (r *resolver) isAtOneOf(s *policy.USB, d *host.USBDevice) bool {
	if anyName(s.Ports, d.Port) {
		return true
	}
	return s.Identity == policy.ByPort && slices.Contains(s.Ports, r.View.Root().PeerPort(d))
}

// hasChangedProduct reports whether a held device has come back as another product of its vendor, as a phone does in its bootloader. Such a
// device stays selected, so that its holder keeps it. It must have the same name as before, such as usb:<serial>, and must match the
// selector in all but product and classes.
func (r *resolver) hasChangedProduct(s *policy.USB, d *host.USBDevice) bool {
	was := r.issued[r.resource.Name][deviceid.New(r.Hardware.USBName(d).Name)] // This is the device as it was last advertised.
	if !was.Held ||
		was.Selection != r.resource.Selection || // The policy's entries have been edited since.
		!was.hasVendor(d.Vendor) {
		return false
	}
	// Leave the device to an entry that selects it as it is now.
	for _, entry := range r.resource.Policy.Spec.Devices {
		if entry.USB != nil && r.selectsUSB(entry.USB, d) {
			return false
		}
	}
	return anyID(s.Vendors, d.Vendor) && anyName(s.Serials, d.Serial) && anyName(s.Ports, d.Port)
}

// socketName names a device after its socket, as in usb@1-1. Of a USB 3 socket's two ports, the lower one names it.
func (r *resolver) socketName(d *host.USBDevice) string {
	port := d.Port
	if peer := r.View.Root().PeerPort(d); peer != "" && text.CompareNatural(peer, port) < 0 {
		port = peer
	}
	name, _ := deviceid.USBNames("", port)
	return name
}

// usbDevice returns the device for a whole USB device, or for one of its interfaces. key and dir are the key and the sysfs directory of
// that USB device or interface.
//
// A USB device has one raw file, such as /dev/bus/usb/001/005, which gives access to all its interfaces. So an interface gets the raw file
// only if the entry's expose names it, and then shares it with the other interfaces.
func (r *resolver) usbDevice(entry *policy.Entry, usb *host.USBDevice, key hardware.Key, dir string) Device {
	// Whole keeps other devices off all of this hardware, even the files that the entry does not expose.
	d := Device{ID: deviceid.New(key.Name), Whole: []hardware.Key{key}, BySelector: true, serial: usb.Serial}
	if entry.USB.Identity == policy.ByPort { // The device stands for whatever is plugged into the socket, and is named after the socket.
		interfaceSuffix := strings.TrimPrefix(key.Name, r.Hardware.USBName(usb).Name) // "/if0", or "" for a whole device
		d.ID, d.FollowsMatches = deviceid.New(r.socketName(usb)+interfaceSuffix), true
	}
	var disks []*host.Disk
	if usb.HasDisks {
		disks = r.Hardware.DisksBelow(usb.SysPath)
	}
	files := slices.Concat(usb.Char, volumes(disks)) // its character devices, and its disks with their partitions
	if key.Kind == hardware.Interface {
		files = slices.DeleteFunc(files, func(file host.DeviceFile) bool {
			isOfInterface := strings.HasPrefix(file.SysPath, dir+"/")
			// exposed, below, drops the raw file if expose lists only other kinds. It would not drop it for an empty expose.
			isRawWithExpose := file.Is(policy.NodeRaw) && len(entry.Expose) > 0
			return !isOfInterface && !isRawWithExpose
		})
	}
	files = exposed(files, entry.Expose)
	r.attachAll(&d, entry, files)
	for i := range d.Files {
		if file := &d.Files[i]; file.Slot == "raw" && key.Kind == hardware.Interface {
			file.Common = true // Several devices get this file on purpose.
		} else if file.Slot == "raw" {
			d.kubeVirt = variable{"USB_RESOURCE", busAndNumber(file.Name)} // KubeVirt finds a whole USB device through this variable.
		}
	}
	requireFiles(&d, entry) // This disables a device that has none of the kinds of file that expose names.
	if len(d.Files) == 0 {
		d.Disable("has no device file")
	}
	return d
}

// busAndNumber turns /dev/bus/usb/001/005 into 1:5.
func busAndNumber(raw string) string {
	return fmt.Sprint(strings.TrimLeft(path.Base(path.Dir(raw)), "0"), ":", strings.TrimLeft(path.Base(raw), "0"))
}
