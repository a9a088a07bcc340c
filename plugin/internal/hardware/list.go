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

// Item is a USB device, a PCI function or a disk. Its other fields are those of the API's Hardware.
type Item struct {
	Key                     Key
	Name, Bus, Place        string
	Vendor, Product, Serial string
	Drivers, Files          []string
	HostUse                 string
}

// List returns the hardware that a person might give to a pod. It leaves out hubs and the parts of the chipset, unless
// they are wanted by ID.
func (r *Resolver) List(wanted map[string]bool) []Item {
	disks, _ := r.view.Disks() // On an error these are the last known.
	items := make([]Item, 0, len(r.USBDevices())+len(disks)+len(r.PCI().Functions))
	add := func(item Item, isForPods bool, describe func(*Item)) {
		if isForPods || wanted[item.Key.ID()] {
			describe(&item)
			item.Name, item.Files = r.NameOf(item.Key), item.Files[:min(len(item.Files), maxItemFiles)]
			items = append(items, item)
		}
	}
	const hub = "09"
	for _, d := range r.USBDevices() {
		item := Item{Key: r.USBName(&d).Key(), Bus: "usb", Place: d.Port, Vendor: d.Vendor, Product: d.Product, Serial: d.Serial}
		add(item, d.Class != hub, func(item *Item) { r.describeUSB(item, &d) })
	}
	for i := range disks {
		d := &disks[i]
		key, known := r.DiskKey(d)
		item := Item{Key: key, Bus: "block", Place: d.Name, Serial: d.Serial, Files: []string{d.File()}}
		add(item, known && !d.IsVirtual() && d.Bytes != 0, func(item *Item) { item.HostUse = r.HostUse(key) })
	}
	for i := range r.PCI().Functions {
		f := &r.PCI().Functions[i]
		item := Item{Key: r.PCI().Key(f.Address), Bus: "pci", Place: f.Address, Vendor: f.Vendor, Product: f.Device}
		add(item, isForPods(f), func(item *Item) { r.describePCI(item, f) })
	}
	return items
}

func (r *Resolver) describeUSB(item *Item, d *host.USBDevice) {
	for _, function := range d.Interfaces {
		if function.Driver != "" && !slices.Contains(item.Drivers, function.Driver) {
			item.Drivers = append(item.Drivers, function.Driver)
		}
	}
	for _, file := range d.Char {
		item.Files = append(item.Files, file.Name)
	}
	item.HostUse = r.HostUse(r.USBName(d).FileKey("raw"))
}

func (r *Resolver) describePCI(item *Item, f *host.PCIFunction) {
	if f.Driver != "" {
		item.Drivers = []string{f.Driver}
	}
	if !f.IsNetwork() { // A host can have a thousand VFs, and pods seldom use those through a file.
		files, _ := r.view.FilesOf(f.SysPath, f.Subdirs) // On an error these are the last known.
		for _, file := range files.Char {
			item.Files = append(item.Files, file.Name)
		}
	}
	item.HostUse = r.HostUse(item.Key)
}

// isForPods reports whether a function is a NIC, a GPU, a sound or capture card, a serial port, a cryptographic or other
// accelerator, or has a driver that exists to hand it to a program.
func isForPods(f *host.PCIFunction) bool {
	for _, class := range []string{"02", "03", "04", "0700", "0b40", "0d", "10", "12"} {
		if strings.HasPrefix(f.Class, class) {
			return true
		}
	}
	return f.Driver == "apex" || f.VFIO || strings.Contains(f.Driver, "uio")
}

// NameOf returns the product's name of the disk, USB device or PCI function that a key is part of, as printable text.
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

// functionOf returns the PCI function that a key is part of, or the first of its IOMMU group, or nil.
func (r *Resolver) functionOf(key Key) *host.PCIFunction {
	if function := cmp.Or(key.Ancestor(PCI), key.Ancestor(IOMMUGroup)); function.Kind != "" {
		return r.PCI().ByAddress[function.Name]
	}
	return nil
}
