package host

import (
	"path"
	"strconv"
	"strings"
)

// This file reads the devices that a driver makes on top of other hardware: auxiliary devices, such as a NIC's subfunctions; mediated
// devices, such as virtual GPUs; and vDPA devices, which are virtio devices whose data path is in a NIC.

const (
	auxiliaryBus = "/sys/bus/auxiliary/devices"
	mdevBus      = "/sys/bus/mdev/devices"
	vdpaBus      = "/sys/bus/vdpa/devices"
)

// Auxiliary is a device on the auxiliary bus whose parent is a PCI function.
type Auxiliary struct {
	// Its directory is laid out like a PCI function's, so it reuses that type. Address is the auxiliary device's name, and PF is its
	// parent's address. The links (network interfaces) and the RDMA device are its own.
	PCIFunction
	// Type is the middle of its name: sf for mlx5_core.sf.2.
	Type string
	// Number is from sfnum, or -1. Unlike the number in its name, it is the same after a reboot.
	Number int
}

// Mdev is a mediated device.
type Mdev struct {
	UUID, SysPath string
	// Parent is the name of the device that it was made on.
	Parent     string
	Type       string // what mdev_type points to
	TypeName   string // mdev_type/name
	IOMMUGroup string // what iommu_group points to
	// Subdirs are as in [PCIFunction].
	Subdirs []string
}

// VDPA is a vDPA device.
type VDPA struct {
	Name string
	// Parent is the name of its PCI function or auxiliary device.
	Parent string
	// Type is vhost or virtio, by its driver, or "".
	Type string
	// Links are the network interfaces of its virtio device.
	Links []Link
}

// IsMdevName reports whether a name in sysfs is a UUID, as that of a mediated device is.
func IsMdevName(name string) bool {
	const uuidLength = 36
	return len(name) == uuidLength && strings.Count(name, "-") == 4
}

// IsSubfunctionName reports whether a name in sysfs is that of a subfunction, such as mlx5_core.sf.2.
func IsSubfunctionName(name string) bool { return strings.Contains(name, ".sf.") }

// Auxiliaries returns the auxiliary devices in order of name.
func (v *View) Auxiliaries() ([]Auxiliary, error) {
	return scanBus(v, &v.auxiliaries, auxiliaryBus, func(dir Reader, name string) (Auxiliary, bool) {
		a := Auxiliary{
			PCIFunction: PCIFunction{Address: name, SysPath: dir.dir, PF: dir.parentName()},
			Type:        auxiliaryType(name),
			Number:      -1,
		}
		dir.readEntries(&a.PCIFunction) // This fills in what the directory's entries show, such as the driver and the links.
		if number, err := strconv.Atoi(dir.Optional("sfnum")); err == nil {
			a.Number = number
		}
		return a, IsPCIAddress(a.PF)
	})
}

// auxiliaryType returns sf for mlx5_core.sf.2, and the whole of a name that has no dot.
func auxiliaryType(name string) string {
	parts := strings.Split(name, ".")
	if len(parts) == 1 {
		return name
	}
	return parts[1]
}

// parentName returns the name of the directory above the open one.
func (r Reader) parentName() string { return path.Base(path.Dir(r.dir)) }

// Mdevs returns the mediated devices in order of UUID.
func (v *View) Mdevs() ([]Mdev, error) {
	return scanBus(v, &v.mdevs, mdevBus, func(dir Reader, uuid string) (Mdev, bool) {
		var own PCIFunction // A mediated device's directory shares some entries with a PCI function's.
		dir.readEntries(&own)
		m := Mdev{
			UUID: uuid, SysPath: dir.dir, Parent: dir.parentName(),
			Type: dir.linkName("mdev_type"), TypeName: dir.Optional("mdev_type/name"),
			IOMMUGroup: own.IOMMUGroup, Subdirs: own.Subdirs,
		}
		return m, m.Type != ""
	})
}

// VDPAs returns the vDPA devices in order of name.
func (v *View) VDPAs() ([]VDPA, error) {
	return scanBus(v, &v.vdpas, vdpaBus, func(dir Reader, name string) (VDPA, bool) {
		own := PCIFunction{SysPath: dir.dir}
		dir.readEntries(&own) // This finds the driver and the links, as it does for a PCI function.
		return VDPA{Name: name, Parent: dir.parentName(), Type: strings.TrimSuffix(own.Driver, "_vdpa"), Links: own.Links}, true
	})
}

// scanBus returns the devices of the bus at dir, from the cache c if that is still fresh. Otherwise it opens each device's directory and
// passes it to read, which reports whether to keep the device. With an error, what could not be read keeps its value from the last scan.
func scanBus[T any](v *View, c *cached[bus[T]], dir string, read func(dir Reader, name string) (T, bool)) ([]T, error) {
	v.watchAll(dir)
	// readEach calls this for each name. The last argument, the item as it was last read, is not needed.
	readItem := func(r Reader, name string, _ *T) (item T, found bool) {
		opened, found := r.Open(r.Root.deviceDir(path.Join(dir, name)))
		if !found {
			return item, false
		}
		defer opened.Close()
		return read(opened, name)
	}
	b, err := c.get(func(last bus[T]) (bus[T], error) {
		r := v.root.Reader()
		names, _ := r.entries(dir)
		return readEach(v.Inventory, dir, names, last, readItem), r.Err()
	})
	if err == nil && len(b.faults) > 0 { // The bus could be listed, but a device could not be read.
		err = b.faults[0].Err
	}
	return b.items, err
}
