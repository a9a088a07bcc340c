package host

import (
	"fmt"
	"path"
	"strconv"
	"strings"
)

// Besides the kernel's sysfs, this file reads a "copy of sysfs": ordinary files, as in tests, which may lack symlinks and attributes.

const usbBus = "/sys/bus/usb/devices"

// USBDevice is one physical USB device, or a root hub. The fields' comments name the sysfs attributes that they are read from.
type USBDevice struct {
	// Port is its name in /sys/bus/usb/devices, such as 1-1.2, or usb1 for a root hub.
	Port    string
	SysPath string

	Number     string // dev, as major:minor. It is new each time the device is plugged in.
	Vendor     string // idVendor
	Product    string // idProduct
	Serial     string // serial, if it has one
	Name       string // product, if it has one
	Class      string // bDeviceClass; 00 leaves the class to the interfaces
	Interfaces []USBInterface
	Files      // its device files
}

// USBInterface is one function of a USB device.
type USBInterface struct {
	// Number is the end of its name: 2 for 1-1:1.2.
	Number  string
	Class   string // bInterfaceClass
	Driver  string // what driver points to
	SysPath string
}

// IsRootHub reports whether the device is a bus, rather than something plugged into one.
func (d *USBDevice) IsRootHub() bool { return IsRootHub(d.Port) }

// PeerPort returns the other name of the socket that a device is plugged into, or "". A USB 3 socket is two ports, one on a USB 2 bus and
// one on a USB 3 bus, so it may be both 1-1 and 2-1.
func (r Root) PeerPort(d *USBDevice) string {
	port := r.Link(d.SysPath + "/port")
	if port == "" {
		return ""
	}
	// Turn the peer's name into a device's: usb2-port1, on a root hub, gives 2-1, and 2-1-port3 gives 2-1.3.
	hub, number, found := strings.Cut(path.Base(r.Link(port+"/peer")), "-port")
	if !found {
		return ""
	}
	if bus, isRoot := strings.CutPrefix(hub, "usb"); isRoot {
		return bus + "-" + number
	}
	return hub + "." + number
}

func (i *Inventory) readUSB(lastScan bus[USBDevice]) (bus[USBDevice], error) {
	reader, isRealSysfs := i.root.Reader(), i.root.hasRealSysfs()
	entries, _ := reader.entries(usbBus)
	var ports []dirEntry
	interfaces := map[string][]string{} // by port: the bus lists both the device 1-1 and its interface 1-1:1.2
	for _, entry := range entries {
		if port, _, isInterface := strings.Cut(entry.name, ":"); isInterface {
			interfaces[port] = append(interfaces[port], entry.name)
		} else {
			ports = append(ports, entry)
		}
	}
	devices := readEach(i, usbBus, ports, lastScan, func(r Reader, port string, last *USBDevice) (USBDevice, bool) {
		// readEach passes last if the entry has the same name and inode as in the last scan. In the kernel's sysfs, that makes it the same
		// device. A copy of sysfs reuses inodes, so there it may be other hardware.
		if !isRealSysfs {
			last = nil
		}
		return r.readUSBDevice(port, interfaces[port], last)
	})
	return devices, reader.Err()
}

// readUSBDevice reads the device at a port, and reports whether it is still there. interfaceNames are the device's interfaces
// in the bus's directory. last is the same device from the last scan, or nil.
func (r Reader) readUSBDevice(port string, interfaceNames []string, last *USBDevice) (USBDevice, bool) {
	d := USBDevice{Port: port, SysPath: r.Root.deviceDir(path.Join(usbBus, port))}
	dir, found := r.Open(d.SysPath)
	if !found {
		return d, false
	}
	defer dir.Close()
	d.Class = dir.Optional("bDeviceClass")
	if d.Class == "" {
		d.Class = "00"
	}
	d.Number = dir.Optional("dev")
	// Read the serial and the name only once for each device, since those reads take the device's lock.
	if last != nil {
		d.Serial, d.Name = last.Serial, last.Name
	} else {
		d.Serial, _ = dir.Text("serial")
		d.Name = dir.Optional("product")
	}
	entries, _ := dir.entries(".")
	d.Interfaces = r.readInterfaces(d.SysPath, entries, interfaceNames)
	d.Files = dir.readUSBFiles(&d, entries)
	// Read the IDs last: a device that is unplugged meanwhile is then dropped, and not reported without a serial.
	d.Vendor, _ = dir.hexID("idVendor")
	d.Product, _ = dir.hexID("idProduct")
	return d, d.Vendor != "" && d.Product != ""
}

// readUSBFiles finds a device's files: its raw file, those below each interface, and those below the device itself. r must have the
// device's directory open, and entries lists that directory.
func (r Reader) readUSBFiles(d *USBDevice, entries []dirEntry) Files {
	c := collector{root: r.Root, isPrimary: isPrimaryOnUSB}
	// The "raw" file is the one under /dev/bus/usb, through which libusb reaches the whole device.
	raw := r.Root.FileName(d.SysPath)
	if raw == "" { // A copy of sysfs may lack the uevent file.
		raw = rawFile(r)
	}
	if raw != "" {
		c.Char = append(c.Char, DeviceFile{Name: raw, SysPath: d.SysPath, Subsystem: "usb", Slot: "raw", Primary: true})
	}
	for _, iface := range d.Interfaces {
		_, prefix, _ := strings.Cut(path.Base(iface.SysPath), ":") // The interface 1-1:1.2 gives slots such as 1.2-ttyUSB0.
		c.collect(iface.SysPath, prefix+"-", 0)                    // Depths count from the interface, which is at 0.
	}
	// Some drivers, such as those of tuners, put their files on the device itself. Such files are never primary.
	c.isPrimary = func(*DeviceFile, int) bool { return false }
	for _, entry := range entries {
		if entry.isDir && !strings.Contains(entry.name, ":") && mayHaveFiles(entry.name) {
			c.collect(path.Join(d.SysPath, entry.name), "", 0)
		}
	}
	return c.Files
}

// isPrimaryOnUSB reports whether a file is one that the device is mainly used through: see [DeviceFile.Primary]. Such a file is at most
// primaryDepth directories below its interface, and of a kind that policies know, such as a tty.
func isPrimaryOnUSB(file *DeviceFile, depth int) bool {
	return depth <= primaryDepth && KindOf(file.Name) != ""
}

// readInterfaces reads the interfaces in the device's own directory, whose names contain a colon. It adds any others that the bus
// lists, since a copy of sysfs without symlinks keeps interfaces only in the bus's directory.
func (r Reader) readInterfaces(sysPath string, entries []dirEntry, listed []string) (all []USBInterface) {
	add := func(dir string) {
		all = append(all, USBInterface{
			Number:  strings.TrimPrefix(path.Ext(dir), "."),
			Class:   r.Optional(dir + "/bInterfaceClass"),
			Driver:  r.linkName(dir + "/driver"),
			SysPath: dir,
		})
	}
	for _, entry := range entries {
		if strings.Contains(entry.name, ":") {
			add(path.Join(sysPath, entry.name))
		}
	}
	for _, name := range listed {
		if !hasEntry(entries, name) {
			add(r.Root.deviceDir(path.Join(usbBus, name)))
		}
	}
	return all
}

// Classes returns the class of each interface.
func (d *USBDevice) Classes() (classes []string) {
	for _, iface := range d.Interfaces {
		if iface.Class != "" {
			classes = append(classes, iface.Class)
		}
	}
	return classes
}

// rawFile builds the path of a device's raw file from its bus and device numbers, or returns "".
func rawFile(dir Reader) string {
	busNumber, _ := strconv.Atoi(dir.Optional("busnum"))
	number, _ := strconv.Atoi(dir.Optional("devnum"))
	if busNumber <= 0 || number <= 0 {
		return ""
	}
	return fmt.Sprintf("/dev/bus/usb/%03d/%03d", busNumber, number)
}
