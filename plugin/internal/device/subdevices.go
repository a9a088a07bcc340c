package device

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/internal/pciname"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file selects the devices that a driver makes on top of other hardware: mediated devices, such as virtual GPUs, and auxiliary
// devices, such as a NIC's subfunctions.

// mdevDevices returns a device for each mediated device that an entry selects.
func (r *resolver) mdevDevices(entry *policy.Entry) (devices []Device) {
	all, err := r.View.Mdevs()
	if err != nil {
		r.note("%v", err)
	}
	for i := range all {
		m := &all[i]
		// A type may be given by its ID, such as nvidia-222, or by its name, such as GRID T4-1B. KubeVirt writes names with underscores.
		isType := func(name string) bool {
			return name == m.Type || m.TypeName != "" && strings.ReplaceAll(name, " ", "_") == strings.ReplaceAll(m.TypeName, " ", "_")
		}
		isParent := func(name string) bool { return name == m.Parent || pciname.NormalAddress(name) == m.Parent }
		if anyOf(entry.Mdev.Types, isType) && anyOf(entry.Mdev.Parents, isParent) { // An empty list matches everything.
			devices = append(devices, r.mdevDevice(m))
		}
	}
	if len(devices) == 0 {
		r.noteUnmatched("no mediated device matches %s", r.fieldPath(entry))
	}
	return devices
}

// mdevDevice returns the device for one mediated device. Its Whole is the hardware that no other device may then have.
func (r *resolver) mdevDevice(m *host.Mdev) Device {
	key := r.Hardware.MdevKey(m)
	d := Device{
		ID: deviceid.New(m.UUID), Shares: 1, Whole: []hardware.Key{key}, BySelector: true,
		kubeVirt: variable{"MDEV_PCI_RESOURCE", m.UUID},
	}
	r.setSerialAndAddress(&d, key)
	d.NUMA = numaOf(r.Hardware.FunctionAbove(m.SysPath))
	if m.IOMMUGroup == "" {
		d.Disable("is in no IOMMU group: its VFIO driver is not bound")
		return d
	}
	own, _ := r.View.FilesOf(m.SysPath, m.Subdirs) // On an error the device gets only the group's file.
	r.attachVFIO(&d, "" /* containerPath */, m.IOMMUGroup, "mdev" /* slotPrefix */, own.Char)
	return d
}

// auxiliaryDevices returns a device for each auxiliary device that an entry selects. To reuse the code for PCI, it presents each as a
// virtual function that has its parent's IDs, driver and NUMA node.
func (r *resolver) auxiliaryDevices(entry *policy.Entry) (devices []Device) {
	all, err := r.View.Auxiliaries()
	if err != nil {
		r.note("%v", err)
	}
	index := pciIndex{r.Hardware.PCI()}
	selector := newPCISelector(entry.Auxiliary.AsPCI())
	selected := false
	for i := range all {
		aux, parent := &all[i], index.ByAddress[all[i].PF]
		if parent == nil || !slices.Contains(entry.Auxiliary.Types, aux.Type) {
			continue
		}
		asVF := aux.PCIFunction
		asVF.Vendor, asVF.Device, asVF.Class, asVF.NUMA, asVF.Driver =
			parent.Vendor, parent.Device, parent.Class, parent.NUMA, parent.Driver
		// selects does not test the drivers, so anyName does. It too accepts an empty list.
		if !selector.selects(index, &asVF, aux.Number) || !anyName(selector.Drivers, parent.Driver) {
			continue
		}
		selected = true
		d := Device{
			ID: deviceid.New(aux.Address), Shares: 1, Whole: []hardware.Key{r.Hardware.AuxiliaryKey(aux)}, BySelector: true,
			pciAddress: aux.PF,
		}
		if aux.Driver == "" {
			d.Disable(describeDriver(&aux.PCIFunction))
		}
		r.addFunctions(&d, entry, selector.PCI, []*host.PCIFunction{&asVF})
		devices = append(devices, d)
	}
	if !selected {
		r.noteUnmatched("no auxiliary device matches %s", r.fieldPath(entry))
	}
	return devices
}
