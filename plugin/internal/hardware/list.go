package hardware

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

const (
	maxNameLength = 128
	maxItemFiles  = 16
)

// Item is a USB device, a PCI function or a disk, as NodeDevices lists it. The fields after Key are those of the API's Hardware type.
type Item struct {
	Key                     Key
	Name, Bus, Place        string
	Vendor, Product, Serial string
	Drivers, Files          []string
	HostUse                 string
}

// List returns the hardware that a person might give to a pod. It leaves out hubs, virtual or empty disks, and the PCI functions that
// [isForPods] rejects, unless their IDs are in wanted.
func (r *Resolver) List(wanted map[string]bool) []Item {
	disks, _ := r.view.Disks() // On an error these are the last known.
	items := make([]Item, 0, len(r.USBDevices())+len(disks)+len(r.PCI().Functions))
	const hub = "09" // a USB class
	for _, d := range r.USBDevices() {
		if key := r.USBName(&d).Key(); d.Class != hub || wanted[key.ID()] {
			items = append(items, r.usbItem(key, &d))
		}
	}
	for i := range disks {
		d := &disks[i]
		key, known := r.DiskKey(d)
		isRealDisk := known && !d.IsVirtual() && d.Bytes != 0 // Bytes is 0 for an empty drive, and -1 if the size cannot be read.
		if isRealDisk || wanted[key.ID()] {
			items = append(items, Item{Key: key, Bus: "block", Place: d.Name, Serial: d.Serial, Files: []string{d.File()}, HostUse: r.HostUse(key)})
		}
	}
	for i := range r.PCI().Functions {
		f := &r.PCI().Functions[i]
		if key := r.PCI().Key(f.Address); isForPods(f) || wanted[key.ID()] {
			items = append(items, r.pciItem(key, f))
		}
	}
	for i := range items {
		item := &items[i]
		item.Name, item.Files = r.NameOf(item.Key), item.Files[:min(len(item.Files), maxItemFiles)]
	}
	return items
}

func (r *Resolver) usbItem(key Key, d *host.USBDevice) Item {
	item := Item{Key: key, Bus: "usb", Place: d.Port, Vendor: d.Vendor, Product: d.Product, Serial: d.Serial}
	for _, iface := range d.Interfaces {
		if iface.Driver != "" && !slices.Contains(item.Drivers, iface.Driver) {
			item.Drivers = append(item.Drivers, iface.Driver)
		}
	}
	for _, file := range d.Char {
		item.Files = append(item.Files, file.Name)
	}
	item.HostUse = r.HostUse(r.USBName(d).FileKey("raw")) // The raw file, under /dev/bus/usb, controls the whole device.
	return item
}

func (r *Resolver) pciItem(key Key, f *host.PCIFunction) Item {
	item := Item{Key: key, Bus: "pci", Place: f.Address, Vendor: f.Vendor, Product: f.Device, HostUse: r.HostUse(key)}
	if f.Driver != "" {
		item.Drivers = []string{f.Driver}
	}
	if !f.IsNetwork() { // Skip a NIC's files: a host can have a thousand VFs, and pods seldom use them through a file.
		files, _ := r.view.FilesOf(f.SysPath, f.Subdirs) // On an error these are the last known.
		for _, file := range files.Char {
			item.Files = append(item.Files, file.Name)
		}
	}
	return item
}

// isForPods reports whether a function is a NIC, a GPU, a sound or capture card, a serial port, a cryptographic or other
// accelerator, or has a driver that exists to hand it to a program.
func isForPods(f *host.PCIFunction) bool {
	// These are prefixes of PCI class codes.
	const network, display, multimedia, serial, coprocessor, wireless, crypto, accelerator = "02", "03", "04", "0700", "0b40", "0d", "10", "12"
	for _, class := range []string{network, display, multimedia, serial, coprocessor, wireless, crypto, accelerator} {
		if strings.HasPrefix(f.Class, class) {
			return true
		}
	}
	return f.Driver == "apex" || f.VFIO || strings.Contains(f.Driver, "uio") // apex drives the Coral TPU.
}

// NameOf returns the product name of the hardware that a key is part of, as printable text. A disk's model comes first, then the name of
// the USB device, or else that of the PCI function.
func (r *Resolver) NameOf(key Key) string {
	var name string
	if disk := r.Disk(key); disk != nil {
		name = disk.Model
	}
	if usb := r.USBDevice(key); usb != nil {
		name = cmp.Or(name, r.view.NameOfUSB(usb))
	} else if function := r.functionOf(key); name == "" && function != nil {
		name = r.view.NameOfPCI(function)
	}
	return text.Shorten(text.Printable(strings.TrimSpace(name)), maxNameLength)
}

// functionOf returns the PCI function that a key is part of, or nil. For the key of an IOMMU group, it returns the group's first function,
// after which that key is named.
func (r *Resolver) functionOf(key Key) *host.PCIFunction {
	if function := cmp.Or(key.Ancestor(PCI), key.Ancestor(IOMMUGroup)); function.Kind != "" {
		return r.PCI().ByAddress[function.Name]
	}
	return nil
}
