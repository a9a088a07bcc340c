package adopt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/text"
)

// A workload names /dev/ttyUSB0, but after a replug the same stick may be /dev/ttyUSB1. So a new policy should select the
// hardware by something that lasts. This file chooses the policy's entry (an item of spec.devices) for one host. In order of
// preference, it selects by USB serial number or port, by a disk's WWID or serial number, by a udev link, or by the path itself.

// A selection is how a policy finds one piece of hardware on one host.
type selection struct {
	entry policy.Entry
	// isNodeSpecific is true if the entry would find other hardware on another node.
	isNodeSpecific bool
	// note is for the user, and may be empty.
	note string
}

// selectHardware returns the selection for some uses of the same hardware. Each use must lead to a device on this host.
//
// A usb or block entry has one containerPath, so it fits only if all the uses have the same paths. It also replaces only a kernel name
// such as /dev/ttyUSB0. A link or a directory is the user's own choice, and stays a path.
func (h *Host) selectHardware(uses []pathUse) selection {
	if first := uses[0]; haveSamePaths(uses) && h.isDeviceFile(first.hostPath) {
		if s, found := h.selectUSBFile(first); found {
			return s
		}
		if s, found := h.selectDisk(first); found {
			return s
		}
	}
	return h.selectPaths(uses)
}

func haveSamePaths(uses []pathUse) bool {
	for _, u := range uses {
		if u.hostPath != uses[0].hostPath || u.containerPath != uses[0].containerPath {
			return false
		}
	}
	return true
}

// isDeviceFile reports whether a path is the device file itself, rather than a link or a directory. h.paths says what each path leads to.
func (h *Host) isDeviceFile(name string) bool { return slices.Contains(h.paths[name].files, name) }

// selectUSBFile selects the USB device that a use's file belongs to. The selection counts only if found is true.
//
// A usb entry names a kind of file, such as tty, and not the file itself. So found is false unless the kind leads back to the use's file:
// that must be the device's raw file, in /dev/bus/usb, or pass isMainFile.
func (h *Host) selectUSBFile(u pathUse) (s selection, found bool) {
	file := u.hostPath
	device, found := h.usbHardware(h.usbID(file))
	if !found {
		return s, false
	}
	s = h.selectUSBDevice(device, u)
	if isRawUSB(file) {
		s.entry.Expose = []policy.NodeKind{policy.NodeRaw}
		if u.containerPath == file { // Set no fixed path: libusb looks for the file under its current number.
			s.entry.ContainerPath = ""
		}
		return s, true
	}
	interfaces, files := h.narrowToInterface(device, file)
	s.entry.USB.Interfaces = interfaces
	s.entry.Expose = []policy.NodeKind{usbFileKinds[stem(file)]}
	return s, isMainFile(file, files)
}

func (h *Host) usbHardware(id string) (device v1alpha1.Hardware, found bool) {
	for _, d := range h.hardware {
		if d.Bus == "usb" && d.ID == id {
			return d, true
		}
	}
	return device, false
}

// selectUSBDevice selects a USB device by its serial number, or by its port if that number does not tell it from others.
func (h *Host) selectUSBDevice(d v1alpha1.Hardware, u pathUse) selection {
	usb := &policy.USB{Vendors: []policy.HexID{policy.HexID(d.Vendor)}, Products: []policy.HexID{policy.HexID(d.Product)}}
	s := selection{entry: policy.Entry{USB: usb, ContainerPath: u.containerPath}}
	if isExactSerial(d.Serial) && !h.hasTwin(d) {
		usb.Serials = []policy.Text{policy.Text(d.Serial)}
		s.isNodeSpecific = len(d.Serial) < minUniqueSerial
		return s
	}
	usb.Ports = []string{d.Place}
	s.isNodeSpecific = true
	s.note = fmt.Sprintf("%s has no serial number to tell it from others, so it must stay in USB port %s of %s",
		u.hostPath, d.Place, h.Node.Name)
	return s
}

// minUniqueSerial is the length from which a USB serial number counts as unique. Many sticks have the serial number 0001.
const minUniqueSerial = 8

// hasTwin reports whether the host has another device of the same product with the same serial number.
func (h *Host) hasTwin(d v1alpha1.Hardware) bool {
	for _, other := range h.hardware {
		if other.ID != d.ID && other.Vendor == d.Vendor && other.Product == d.Product && other.Serial == d.Serial {
			return true
		}
	}
	return false
}

// isExactSerial reports whether a policy can select on a reported serial number. It cannot if the number is empty, or if the
// report has escaped some of its characters with a backslash.
func isExactSerial(serial string) bool { return serial != "" && !strings.Contains(serial, `\`) }

// narrowToInterface says how much of a USB device to select for one of its files, and which files that gives, apart from the raw one.
// For one port of a four-port serial adapter, it returns that port's interface, so that the other ports stay free. If the file's
// interface has all the files anyway, interfaces is nil, which selects the whole device.
func (h *Host) narrowToInterface(d v1alpha1.Hardware, file string) (interfaces []int32, files []string) {
	files = slices.DeleteFunc(h.usbFiles(d.ID), isRawUSB)
	for _, number := range usbInterfaces {
		own := h.usbFiles(interfaceID(d, number))
		if slices.Contains(own, file) && len(own) < len(files) {
			interfaces, files = []int32{number}, own
		}
	}
	return interfaces, files
}

// interfaceID returns the ID that the plugin gives to one interface of a USB device, such as usb:0001/if0. It is made from the same name
// as the device's own ID: usb:0001, or usb:0001@1-2 for a device whose serial number another has too.
func interfaceID(d v1alpha1.Hardware, number int32) string {
	name, nameWithPort := deviceid.USBNames(d.Serial, d.Place)
	if d.ID == deviceid.New(nameWithPort) {
		name = nameWithPort
	}
	return deviceid.New(fmt.Sprint(name, "/if", number))
}

// isMainFile reports whether a usb entry that exposes the file's kind would put this file, of all the files, at its containerPath.
// It does so for the only file of a kind, and for the first of a camera's video files.
func isMainFile(file string, files []string) bool {
	var alike []string
	for _, other := range files {
		if stem(other) == stem(file) {
			alike = append(alike, other)
		}
	}
	kind := usbFileKinds[stem(file)]
	if kind == policy.NodeVideo {
		return slices.MinFunc(alike, text.CompareNatural) == file
	}
	return kind != "" && len(alike) == 1
}

// wwidInID finds the WWID (world-wide identifier) in a disk's ID, such as naa.5000c500a1b2c3d4 in disk:naa.5000c500a1b2c3d4.
var wwidInID = regexp.MustCompile(`^disk:((?:naa|eui)\.[0-9a-f]+)$`)

// selectDisk selects a whole disk. It skips optical drives and disks that the host uses, which a block entry never serves.
func (h *Host) selectDisk(u pathUse) (s selection, found bool) {
	for _, disk := range h.hardware {
		hasFile := disk.Bus == "block" && slices.Contains(disk.Files, u.hostPath)
		isOptical := stem(u.hostPath) == "/dev/sr"
		if !hasFile || isOptical || disk.HostUse != "" {
			continue
		}
		// Keep the policy to this node: a virtual disk's serial number is unique only in its machine.
		s = selection{entry: policy.Entry{ContainerPath: u.containerPath}, isNodeSpecific: true}
		if wwid := wwidInID.FindStringSubmatch(disk.ID); wwid != nil {
			s.entry.Block = &policy.Block{WWIDs: []policy.Text{policy.Text(wwid[1])}}
		} else if isExactSerial(disk.Serial) {
			s.entry.Block = &policy.Block{Serials: []policy.Text{policy.Text(disk.Serial)}}
		}
	}
	return s, s.entry.Block != nil
}

// selectPaths selects hardware by paths, and takes udev's links in place of kernel names that may not last.
//
// A kernel name, or a link that was found for it, is right only on this host. The exception is a shared device that keeps its name,
// such as /dev/kvm. A link or a directory that the user has named stays as it is, and may be used on any node.
func (h *Host) selectPaths(uses []pathUse) (s selection) {
	for _, u := range uses {
		name := u.hostPath
		if h.isDeviceFile(name) {
			name = h.lastingName(name)
			meansSameEverywhere := name == u.hostPath && isShared(name)
			if !meansSameEverywhere {
				s.isNodeSpecific = true
			}
		}
		isDiskOrUSB := h.paths[u.hostPath].isDisk || h.usbID(name) != ""
		if isDiskOrUSB && nameMayMove(name) {
			s.note = fmt.Sprintf("%s stays a plain path, which the kernel may give to other hardware: put a link to it in the policy, if you can",
				name)
		}
		s.entry.Paths = withPath(s.entry.Paths, name, u.containerPath)
	}
	return s
}

// withPath adds a host path to an entry's paths, unless it is already among them.
func withPath(paths []policy.Path, name, containerPath string) []policy.Path {
	p := policy.Path{Path: fswatch.Literal(name)} // A policy's path is a glob, so escape characters such as *.
	if containerPath != name {
		p.ContainerPath = containerPath
	}
	if slices.Contains(paths, p) {
		return paths
	}
	return append(paths, p)
}

// lastingName returns a name for a device file that survives renumbering: udev's by-id link to the file, or else its by-path link,
// or else the file's own name. A by-path link ties the hardware to its socket, so it is taken only if other hardware could get the
// file's name: the host has more files like it, or it is on USB, where more can be plugged in.
func (h *Host) lastingName(file string) string {
	if link := h.byID[file]; link != "" {
		return link
	}
	if link := h.byPath[file]; link != "" && (h.hasSibling(file) || h.usbID(file) != "") {
		return link
	}
	return file
}

// hasSibling reports whether udev has a link to another file whose name differs only in its number.
func (h *Host) hasSibling(file string) bool {
	for other := range h.byPath {
		if other != file && stem(other) == stem(file) {
			return true
		}
	}
	return false
}

// nameMayMove reports whether the kernel may give a name to other hardware.
func nameMayMove(name string) bool {
	return usbFileKinds[stem(name)] != "" || isRawUSB(name) || strings.HasPrefix(name, "/dev/sd") || strings.HasPrefix(name, "/dev/nvme")
}

// stem returns a device file's name without its number, such as /dev/ttyUSB.
func stem(name string) string { return strings.TrimRight(name, "0123456789") }

// usbFileKinds maps a device file's name, without its number, to its kind.
// The kernel numbers these files in the order in which USB devices appear.
var usbFileKinds = map[string]policy.NodeKind{
	"/dev/ttyUSB": policy.NodeTTY, "/dev/ttyACM": policy.NodeTTY, "/dev/video": policy.NodeVideo, "/dev/hidraw": policy.NodeHIDRaw,
	"/dev/input/event": policy.NodeInput, "/dev/usb/hiddev": "usbmisc", "/dev/usb/lp": "usbmisc", "/dev/cdc-wdm": "usbmisc",
}

// isShared reports whether any number of programs may have a device open.
func isShared(name string) bool {
	for _, prefix := range sharedPrefixes {
		if strings.HasPrefix(name, prefix) {
			return true
		}
	}
	return false
}

// sharedPrefixes begin the names of the devices that any number of programs may have open.
var sharedPrefixes = []string{
	"/dev/dri", "/dev/kfd", "/dev/accel", "/dev/nvidia", "/dev/mali", "/dev/dma_heap", "/dev/rga", "/dev/mpp_service", "/dev/vchiq", "/dev/vcio", "/dev/vcsm",
	"/dev/fuse", "/dev/net", "/dev/kvm", "/dev/vhost-", "/dev/vfio/vfio", "/dev/ppp", "/dev/uinput", "/dev/uhid", "/dev/kmsg", "/dev/snd", "/dev/rfkill",
	"/dev/i2c-", "/dev/gpio", "/dev/tpmrm", "/dev/ipmi", "/dev/rtc", "/dev/sgx", "/dev/cpu",
}
