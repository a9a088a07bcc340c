package host

import (
	"path"
	"strings"
)

// deviceDir follows an entry of a bus or class, such as /sys/block/sda, to its directory below /sys/devices. An entry that is no symlink is
// returned as it is.
func (r Root) deviceDir(entry string) string {
	if dir := r.Link(entry); dir != "" {
		return dir
	}
	return entry
}

// IsUSBPort reports whether a name in sysfs is that of a USB device, such as 1-1.2. An I2C client such as 1-0050 is not.
func IsUSBPort(name string) bool {
	bus, ports, _ := strings.Cut(name, "-")
	return consistsOf(ports, "0123456789.") && ports[0] != '0' && consistsOf(bus, "0123456789")
}

// consistsOf reports whether text is not empty, and uses only the given characters.
func consistsOf(text, characters string) bool {
	return text != "" && strings.Trim(text, characters) == ""
}

// IsRootHub reports whether a name in sysfs is that of a USB bus, such as usb1.
func IsRootHub(name string) bool {
	number, found := strings.CutPrefix(name, "usb")
	return found && consistsOf(number, "0123456789")
}

// IsPCIAddress reports whether a name in sysfs, or a device's ID, is that of a PCI function.
func IsPCIAddress(name string) bool {
	n := len(name)
	if n < len("0000:00:00.0") { // The domain at its start may be longer.
		return false
	}
	// The name ends in :bb:dd.f, for the bus, the device and the function.
	return name[n-2] == '.' && name[n-5] == ':' && name[n-8] == ':' && consistsOf(name, "0123456789abcdef:.")
}

// FileName returns the path of the device file of a sysfs directory, or "".
func (r Root) FileName(dir string) string { return parseFileName(r.Reader().Optional(dir + "/uevent")) }

// parseFileName returns the path that a uevent file's DEVNAME stands for, which never leaves /dev.
func parseFileName(uevent string) string {
	if name := ueventValue(uevent, "DEVNAME"); name != "" {
		return path.Join("/dev", path.Clean("/"+strings.TrimPrefix(name, "/dev/")))
	}
	return ""
}

func ueventValue(uevent, key string) string {
	for line := range strings.Lines(uevent) {
		if value, found := strings.CutPrefix(strings.TrimSpace(line), key+"="); found {
			return value
		}
	}
	return ""
}

// Stem returns the base name of a path without its digits: ttyUSB for /dev/ttyUSB0, and pcmCDp for pcmC2D0p.
func Stem(name string) string {
	return strings.Map(func(r rune) rune {
		if '0' <= r && r <= '9' {
			return -1
		}
		return r
	}, path.Base(name))
}

// BusesOf returns the buses to read again after a watched file has come or gone. local is the file's path as this process sees it. A path
// that is specific to USB, such as /dev/ttyUSB0, gives only USB, and any other path gives all buses. A USB disk still gets the disks read
// again, since its /dev/sda is such another path.
func (r Root) BusesOf(local string) Change {
	// Cut the root off: under the root /host, /host/dev/ttyUSB0 is the host's /dev/ttyUSB0.
	if name, below := strings.CutPrefix(local, strings.TrimSuffix(r.Local("/"), "/")); below && isUSBName(name) {
		return ChangeUSB
	}
	return ChangeBuses
}

// isUSBName reports whether a path can only belong to a USB device.
func isUSBName(name string) bool {
	for _, pattern := range []string{usbBus + "/*", "/dev/bus/usb/[0-9]*/[0-9]*", "/dev/ttyUSB[0-9]*", "/dev/ttyACM[0-9]*", "/dev/serial"} {
		if matched, _ := path.Match(pattern, name); matched {
			return true
		}
	}
	return false
}
