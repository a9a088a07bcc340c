package host

import (
	"maps"

	"github.com/nodefit/nodefit/internal/latest"
)

// Change is a set of parts of the host that may have changed.
type Change uint

// The parts.
const (
	ChangeUSB     Change = 1 << iota
	ChangePCI            // PCI functions, their drivers and links, and the devices that are made on them
	ChangeNetwork        // any link, an address or a default route
	ChangeStorage
	ChangeMounts // mounted file systems, or swap
	ChangeModules
	ChangeCPU
	ChangeMemory
	ChangeFiles // feature files
	ChangeCDI   // vendors' CDI specs
	// ChangeSettings is whatever changes without an event, such as a pool of huge pages.
	ChangeSettings

	// ChangeBuses combines the parts in which devices are found.
	ChangeBuses        = ChangeUSB | ChangePCI | ChangeStorage | ChangeCDI
	ChangeAll   Change = ChangeSettings<<1 - 1
)

// Inventory remembers what is on the host's buses, so that features and devices
// come from one scan. It is not safe for concurrent use.
type Inventory struct {
	// ProcDir is where this process finds the host's processes, if that is not below the root.
	ProcDir string

	root     Root
	watchdog *watchdog        // the reads that have hung
	pciNames map[Model]string // the product names that have been looked up

	usb         cached[bus[USBDevice]]
	pci         cached[bus[PCIFunction]]
	auxiliaries cached[bus[Auxiliary]]
	mdevs       cached[bus[Mdev]]
	vdpas       cached[bus[VDPA]]
	files       map[string]*cached[Files] // the device files of PCI hardware, by its sysfs directory
	disks       cached[bus[Disk]]
	chips       cached[chips] // the flash chips behind MTD and UBI devices
	mounts      cached[mounts]
	uplinks     cached[linkUses]            // the interfaces that default routes depend on
	linkUses    cached[linkUses]            // all the interfaces that the host depends on
	linksBelow  cached[map[string][]string] // the names of the interfaces below each sysfs directory
	cdiSpecs    cached[cdiSpecs]

	// These are made from pci and disks when they are needed.
	pciBus     *PCIBus
	diskPlaces *DiskPlaces
}

// NewInventory returns an Inventory that has read nothing yet.
func NewInventory(root Root) *Inventory {
	return &Inventory{
		root: root, pciNames: map[Model]string{}, files: map[string]*cached[Files]{},
		watchdog: &watchdog{returned: latest.NewSignal(), abandoned: map[item]*read{}},
	}
}

// Root returns the host that the Inventory describes.
func (i *Inventory) Root() Root { return i.root }

// Invalidate marks the changed parts as stale, so that they are read again on next use.
func (i *Inventory) Invalidate(changed Change) {
	if changed&ChangeUSB != 0 {
		i.usb.fresh = false
	}
	if changed&ChangePCI != 0 {
		i.pci.fresh, i.auxiliaries.fresh, i.mdevs.fresh, i.vdpas.fresh = false, false, false, false
		i.pciBus = nil
		maps.DeleteFunc(i.files, func(_ string, c *cached[Files]) bool { return !c.fresh }) // Drop entries unused since the last change.
		for _, c := range i.files {
			c.fresh = false
		}
	}
	if changed&ChangeSettings != 0 {
		clear(i.pciNames)
	}
	if changed&ChangeCDI != 0 {
		i.cdiSpecs.fresh = false
	}
	if changed&ChangeStorage != 0 {
		i.disks.fresh, i.chips.fresh = false, false
		i.diskPlaces = nil
	}
	if changed&(ChangeStorage|ChangeMounts) != 0 {
		i.mounts.fresh = false
	}
	if changed&(ChangeUSB|ChangePCI|ChangeNetwork) != 0 {
		i.uplinks.fresh, i.linkUses.fresh = false, false
	}
	if changed&(ChangePCI|ChangeNetwork) != 0 {
		i.linksBelow.fresh = false
	}
}

// USB returns the USB devices in order of port. With an error, they are the
// last that could be read.
func (i *Inventory) USB() ([]USBDevice, error) {
	b, err := i.usb.get(i.readUSB)
	return b.items, err
}

// PCI returns the PCI functions in order of address. With an error, they are the
// last that could be read.
func (i *Inventory) PCI() ([]PCIFunction, error) {
	b, err := i.pci.get(i.readPCI)
	return b.items, err
}

// Disks returns the whole disks in order of name. With an error, they are the
// last that could be read.
func (i *Inventory) Disks() ([]Disk, error) {
	b, err := i.disks.get(i.readDisks)
	return b.items, err
}

// Uplinks maps the name of each interface that the host's default routes depend on to a description of that use.
func (i *Inventory) Uplinks() (map[string]string, error) { return i.uplinks.get(i.root.readUplinks) }

// USBFaults returns the devices that the last call of [Inventory.USB] could not read.
func (i *Inventory) USBFaults() []Fault { return i.usb.value.faults }

// PCIFaults is [Inventory.USBFaults] for PCI functions.
func (i *Inventory) PCIFaults() []Fault { return i.pci.value.faults }

// DiskFaults is [Inventory.USBFaults] for disks.
func (i *Inventory) DiskFaults() []Fault { return i.disks.value.faults }

// Fault is an item of a bus that is there, but cannot be read.
type Fault struct {
	// Name is its address or port.
	Name string
	Err  error
}

// bus is the result of one scan of a bus: its devices (items), and those that could not be read (faults).
type bus[T any] struct {
	items  []T
	faults []Fault
	// index maps a directory entry to its position in items. The key includes the inode, so new hardware under an old name does not match.
	index map[dirEntry]int
}

// readEach reads the items in the directory of a bus. An item that has gone is left out. An item that cannot be read keeps its value
// from the last scan, if any. read is given that last value, or nil for a new item.
func readEach[T any](i *Inventory, dir string, entries []dirEntry, last bus[T], read func(r Reader, name string, last *T) (T, bool)) bus[T] {
	b := bus[T]{items: make([]T, 0, len(entries)), index: make(map[dirEntry]int, len(entries))}
	for _, e := range entries {
		var before *T
		if n, known := last.index[e]; known {
			before = &last.items[n]
		}
		// TimedRead gives up on a read that hangs. A nil value with no error means that the item has gone.
		value, err := TimedRead(i, dir, e.name, func(r Reader) *T {
			if value, found := read(r, e.name, before); found {
				return &value
			}
			return nil
		})
		if err != nil {
			b.faults = append(b.faults, Fault{e.name, err})
			value = before
		}
		if value != nil {
			b.index[e] = len(b.items)
			b.items = append(b.items, *value)
		}
	}
	return b
}

// cached holds the result of a read until [Inventory.Invalidate] clears fresh. After an error, value is from the last good read.
type cached[T any] struct {
	value T
	err   error
	fresh bool
}

// get returns the value, reading it first if it is stale. It passes the last value to read,
// which falls back on that for the items that it cannot read.
func (c *cached[T]) get(read func(last T) (T, error)) (T, error) {
	if !c.fresh {
		value, err := read(c.value)
		if err == nil {
			c.value = value
		}
		c.err = err
		c.fresh = true
	}
	return c.value, c.err
}
