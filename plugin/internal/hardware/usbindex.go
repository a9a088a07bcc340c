package hardware

import (
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// usbIndex has the USB devices, with the names that they are given.
type usbIndex struct {
	devices []host.USBDevice
	names   map[string]USBName // by port
	byName  map[string]*host.USBDevice
	// files maps both the sysfs directory and the path of each device file to the file's key.
	files map[string]Key
}

// usbIndex returns the index, which it builds on first use and keeps in r.usb. r.issued has the names that devices were given earlier.
func (r *Resolver) usbIndex() *usbIndex {
	if r.usb != nil {
		return r.usb
	}
	devices, _ := r.view.USB() // On an error these are the last known; the USB feature reports it.
	r.usb = &usbIndex{devices, nameUSBDevices(devices, r.issued), map[string]*host.USBDevice{}, map[string]Key{}}
	for i := range devices {
		d := &devices[i]
		name := r.usb.names[d.Port]
		r.usb.byName[name.Name] = d
		for _, file := range d.Char { // These are its character device files.
			key := name.FileKey(file.Slot)
			r.usb.files[file.SysPath], r.usb.files[file.Name] = key, key
		}
	}
	return r.usb
}

// USBDevices returns the USB devices in order of port.
func (r *Resolver) USBDevices() []host.USBDevice { return r.usbIndex().devices }

// USBName returns the name of a USB device.
func (r *Resolver) USBName(d *host.USBDevice) USBName { return r.usbIndex().names[d.Port] }

// Serial returns the serial number of the disk or USB device that a key is part of, or "".
func (r *Resolver) Serial(key Key) string {
	if disk := r.Disk(key); disk != nil && disk.Serial != "" {
		return disk.Serial
	}
	return r.USBSerial(key)
}

// USBSerial returns the serial number of the USB device that a key is part of, or "".
func (r *Resolver) USBSerial(key Key) string {
	if usb := r.USBDevice(key); usb != nil {
		return usb.Serial
	}
	return ""
}

// USBNames returns all known USB names, by name. A device that is plugged in has its present port and product, and any other has those that
// it was last seen with.
func (r *Resolver) USBNames() map[string]USBName {
	names := map[string]USBName{}
	for _, name := range r.issued {
		names[name.Name] = name
	}
	if r.usb != nil { // If nothing has needed the bus, it is not read just for this, and only the earlier names are returned.
		for _, name := range r.usb.names {
			names[name.Name] = name
		}
	}
	return names
}

// USBDevice returns the USB device that a key is part of, or nil.
func (r *Resolver) USBDevice(key Key) *host.USBDevice {
	if usb := key.Ancestor(USB); usb.Kind != "" {
		return r.usbIndex().byName[usb.Name]
	}
	return nil
}
