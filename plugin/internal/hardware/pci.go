package hardware

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A [Key] names a piece of hardware, and has the key of the hardware that contains it as its parent. The zero Key stands for no parent.
// PCI keys nest like this: an IOMMU group contains functions, and a function contains mediated and auxiliary devices.

// PCIIndex gives keys to the functions on the bus.
type PCIIndex struct{ *host.PCIBus }

// PCI returns the index of the PCI bus.
func (r *Resolver) PCI() *PCIIndex {
	if r.pci == nil {
		r.pci = &PCIIndex{r.view.PCIBus()}
	}
	return r.pci
}

// Key returns the key of the function at an address. Its parent is the function's IOMMU group, if it has one.
func (x *PCIIndex) Key(address string) Key {
	var group Key
	if f := x.ByAddress[address]; f != nil {
		group = x.GroupKey(f.IOMMUGroup)
	}
	return group.child(PCI, address)
}

// GroupKey returns the key of the IOMMU group with a number, or the zero Key if it has no functions. The key is named after the
// group's first function, since the number may differ after a reboot.
func (x *PCIIndex) GroupKey(number string) Key {
	if functions := x.Groups[number]; len(functions) > 0 {
		return Key{Kind: IOMMUGroup, Name: functions[0].Address}
	}
	return Key{}
}

// groupKey returns the key of a file such as /dev/vfio/12, which stands for a whole IOMMU group. It returns false for any other file, and
// for a group that has no known PCI function or mediated device.
func (r *Resolver) groupKey(file host.File) (Key, bool) {
	name := file.SysPath
	if name == "" {
		name = file.Name
	}
	number := strings.TrimPrefix(path.Base(name), "noiommu-")
	isNumeric := host.Stem(number) == "" // Stem removes the digits.
	if path.Base(path.Dir(name)) != "vfio" || !isNumeric {
		return Key{}, false
	}
	if key := r.PCI().GroupKey(number); key.Kind != "" {
		return key, true
	}
	mdevs, _ := r.view.Mdevs() // On an error these are the last known.
	for i := range mdevs {
		if mdevs[i].IOMMUGroup == number {
			return r.MdevKey(&mdevs[i]), true
		}
	}
	return Key{}, false
}

// MdevKey returns the key of a mediated device.
func (r *Resolver) MdevKey(m *host.Mdev) Key {
	parent, _ := r.anchorKey(host.AnchorOf(m.SysPath)) // This is the hardware that the mediated device was made on.
	return parent.child(Mdev, m.UUID)
}

// AuxiliaryKey returns the key of an auxiliary device, such as 0000:3b:00.0/sf7. One with no number has the Number -1, and a key such as
// 0000:3b:00.0/mlx5_core.eth.0. a.PF is the address of the device's PCI function, and a.Address is the device's own name.
func (r *Resolver) AuxiliaryKey(a *host.Auxiliary) Key {
	if a.Number < 0 {
		return r.PCI().Key(a.PF).child(Auxiliary, a.PF+"/"+a.Address)
	}
	return r.PCI().Key(a.PF).child(Auxiliary, fmt.Sprint(a.PF, "/", a.Type, a.Number))
}

// subdeviceKey returns the key of the auxiliary or mediated device that a sysfs directory is below, if there is one.
// functionDir is the directory of the PCI function above both, so a subdevice's name is the next element of sysPath after it.
func (r *Resolver) subdeviceKey(sysPath, functionDir string) (Key, bool) {
	name, _, _ := strings.Cut(strings.TrimPrefix(sysPath, functionDir+"/"), "/")
	switch {
	case host.IsMdevName(name):
		return r.PCI().Key(path.Base(functionDir)).child(Mdev, name), true
	case strings.Count(name, ".") == 2: // An auxiliary device has a name such as mlx5_core.sf.2.
		all, _ := r.view.Auxiliaries() // These are sorted by name.
		byAddress := func(a host.Auxiliary, name string) int { return text.CompareNatural(a.Address, name) }
		if i, found := slices.BinarySearchFunc(all, name, byAddress); found {
			return r.AuxiliaryKey(&all[i]), true
		}
	}
	return Key{}, false
}

// FunctionAbove returns the nearest PCI function above a sysfs directory, or nil.
func (r *Resolver) FunctionAbove(sysPath string) *host.PCIFunction {
	for _, name := range slices.Backward(strings.Split(sysPath, "/")) {
		if host.IsPCIAddress(name) {
			return r.PCI().ByAddress[name]
		}
	}
	return nil
}

// GroupFile returns the path of the VFIO file of the IOMMU group with a number. In VFIO's mode without an IOMMU, the file has a prefix.
func (r *Resolver) GroupFile(number string) string {
	name, withoutIOMMU := "/dev/vfio/"+number, "/dev/vfio/noiommu-"+number
	if r.view.File(name).Missing && !r.view.File(withoutIOMMU).Missing {
		return withoutIOMMU
	}
	return name
}

// KeysBehind returns the key of the function at an address, and the keys of the USB devices and functions that are reached through it.
// Those devices go when the function's driver is unbound, although their keys do not show them as parts of the function.
func (r *Resolver) KeysBehind(address string) []Key {
	keys := []Key{r.PCI().Key(address)}
	pathElement := "/" + address + "/"
	for _, f := range r.PCI().Functions {
		if strings.Contains(f.SysPath, pathElement) {
			keys = append(keys, r.PCI().Key(f.Address))
		}
	}
	for _, d := range r.USBDevices() {
		if strings.Contains(d.SysPath, pathElement) {
			keys = append(keys, r.USBName(&d).Key())
		}
	}
	return append(keys, r.nvidiaKeys(address)...)
}

// nvidiaKeys returns the key of a GPU's /dev/nvidia<n>, which sysfs does not show.
func (r *Resolver) nvidiaKeys(address string) []Key {
	const major = 195 // NVIDIA's registered device number
	information, _ := r.view.Root().Reader().File(4096, "/proc/driver/nvidia/gpus/"+address+"/information")
	for line := range strings.Lines(information) {
		var minor uint32
		if _, err := fmt.Sscanf(line, "Device Minor: %d", &minor); err == nil {
			return []Key{NumberKey(host.Char, major, minor)}
		}
	}
	return nil
}
