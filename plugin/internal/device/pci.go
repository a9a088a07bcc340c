package device

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// pciIndex extends the index of the bus with what selectors and health checks need.
type pciIndex struct{ *hardware.PCIIndex }

// pciDevices returns the devices for the PCI functions that an entry selects. Usually one function makes one device. A function under VFIO
// takes its whole IOMMU group along, and a GPU that is split makes a device for each partition.
func (r *resolver) pciDevices(entry *policy.Entry) []Device {
	index := pciIndex{r.Hardware.PCI()}
	selected := r.selectFunctions(index, entry.PCI)
	if len(selected) == 0 {
		r.noteUnmatched("no PCI function matches %s", r.fieldPath(entry))
		wantsVFIO := slices.ContainsFunc(entry.PCI.Drivers, func(driver string) bool { return strings.Contains(driver, "vfio") })
		if wantsVFIO && len(index.Functions) > 0 && len(index.Groups) == 0 { // The bus could be read, and has no IOMMU groups.
			r.noteUnmatched("VFIO cannot bind any function, since %s", noIOMMU)
		}
	}
	devices := make([]Device, 0, len(selected))
	for _, f := range selected {
		functions := index.withVFIOSiblings(f)
		if reason := vfRefusal(functions); reason != "" {
			r.withhold(f.Address, f.Address, reason)
		} else if len(f.Partitions) > 0 {
			devices = append(devices, r.partitionDevices(entry, index, f)...)
		} else {
			devices = append(devices, r.pciDevice(entry, index, functions))
		}
	}
	return devices
}

// selectFunctions returns the functions that a selector picks. If a function matches in all but its driver, the resource's Absences get
// that as the reason why it is not offered.
func (r *resolver) selectFunctions(index pciIndex, p *policy.PCI) (selected []*host.PCIFunction) {
	selector := newPCISelector(p)
	for i := range index.Functions {
		f := &index.Functions[i]
		vfIndex, isVF := index.VFIndex[f.Address] // A virtual function (VF) has a number among those of its physical function (PF).
		if !isVF {
			vfIndex = -1
		}
		switch {
		case !selector.selects(index, f, vfIndex), !r.hasLinkName(f, p.LinkNames): // Not selected.
		case p.VDPAType != "" && r.vdpaOf(f).Type != p.VDPAType: // Not selected.
		case !anyName(p.Drivers, f.Driver): // anyName is true if the selector names no drivers.
			r.resource.Absences[f.Address] = describeDriver(f)
		default:
			selected = append(selected, f)
		}
	}
	return selected
}

// hasLinkName applies a selector's linkNames. A held function with no network interface passes, since the interface may have moved into its
// holder's network namespace.
func (r *resolver) hasLinkName(f *host.PCIFunction, names []string) bool {
	if len(names) == 0 || len(f.Links) == 0 && r.isHeld(f.Address) {
		return true
	}
	return slices.ContainsFunc(f.Links, func(link host.Link) bool { return slices.Contains(names, link.Name) })
}

const noIOMMU = "the host has no IOMMU: turn it on in the firmware, and boot with intel_iommu=on on Intel"

func describeDriver(f *host.PCIFunction) string {
	if f.Driver == "" {
		return "has no driver bound"
	}
	return "is bound to the driver " + f.Driver
}

// withVFIOSiblings returns f, followed by the functions that must be handed out with it. VFIO hands over a whole IOMMU group, so if f is
// bound to VFIO, those are the other functions of its group that are bound to VFIO.
func (x pciIndex) withVFIOSiblings(f *host.PCIFunction) []*host.PCIFunction {
	functions := []*host.PCIFunction{f}
	if f.VFIO && f.IOMMUGroup != "" {
		for _, sibling := range x.Groups[f.IOMMUGroup] {
			if sibling != f && sibling.VFIO {
				functions = append(functions, sibling)
			}
		}
	}
	return functions
}

// vfRefusal says why a function and its VFIO siblings may not be offered, or returns "". None of them may have VFs: whoever has a PF
// controls its VFs, which are for other pods.
func vfRefusal(functions []*host.PCIFunction) string {
	for i, f := range functions {
		subject := "it"
		if i > 0 {
			subject = f.Address + ", in its IOMMU group,"
		}
		if f.HasVFs {
			return subject + " has virtual functions"
		}
	}
	return ""
}

// vdpaOf returns a function's vDPA device, which is zero if it has none.
func (r *resolver) vdpaOf(f *host.PCIFunction) host.VDPA {
	if r.vdpas == nil {
		all, _ := r.View.VDPAs() // On an error these are the last known.
		r.vdpas = map[string]host.VDPA{}
		for _, v := range all {
			r.vdpas[v.Parent] = v
		}
	}
	return r.vdpas[f.Address]
}

// pciDevice returns the device for a function and its VFIO siblings. It is named after the first function.
func (r *resolver) pciDevice(entry *policy.Entry, index pciIndex, functions []*host.PCIFunction) Device {
	first := functions[0]
	// Whole is the hardware that the device takes besides its files: the function or, under VFIO, its IOMMU group.
	d := Device{ID: first.Address, Whole: []hardware.Key{index.Key(first.Address)}, BySelector: true, pciAddress: first.Address}
	if first.VFIO && first.IOMMUGroup != "" {
		d.Whole[0] = index.GroupKey(first.IOMMUGroup)
		d.kubeVirt = variable{"PCI_RESOURCE", first.Address} // KubeVirt reads the address from an environment variable.
	}
	if first.PF != "" || first.VFIO {
		d.Shares = 1 // A VF's interface can be in only one pod, and only one process can open a VFIO group.
	}
	// An IP address on a function's link usually means that the host needs the function, which is then withheld. That is not so where
	// the link stays on the host while pods use the function, and has its address for their sake:
	//   - a card that several pods share for RDMA, since RoCE and IPoIB need an address;
	//   - an accelerator that has network ports of its own.
	sharesRDMA := entry.PCI.RDMA && cmp.Or(d.Shares, r.resource.Policy.Spec.SharesOf(entry)) > 1
	d.needsAddresses = sharesRDMA || strings.HasPrefix(first.Class, acceleratorClass)
	if reason := index.whyUnusable(first); reason != "" {
		d.Disable(reason)
	}
	r.addFunctions(&d, entry, entry.PCI, functions) // This gives the device its files.
	// A device with no file gives a container nothing but a PCI address. That is enough for a NIC, whose link the CNI moves into the pod.
	// It makes a GPU's VF useless. For any other function it may be a mistake, and gets a note.
	switch {
	case !d.Healthy() || len(d.Files) > 0 || first.IsNetwork(): // Nothing is amiss, or the device has a reason already.
	case first.PF != "" && strings.HasPrefix(first.Class, displayClass):
		d.Disable("is a GPU's virtual function with no device file: it may lack a vGPU profile")
	case r.Hardware.HostUse(d.Whole[0]) == "": // Only a function that the host does not use will be offered, and so needs the note.
		r.note("the driver %s shows no device file, so containers get only an address", first.Driver)
	}
	return d
}

// These are the prefixes of the PCI classes of a GPU and of a processing accelerator.
const (
	displayClass     = "03"
	acceleratorClass = "12"
)

// partitionDevices returns a device for each working partition of a GPU. Of the GPU's files, each gets only its own render node, such as
// /dev/dri/renderD129, since the driver ties no other file to one partition.
func (r *resolver) partitionDevices(entry *policy.Entry, index pciIndex, gpu *host.PCIFunction) (devices []Device) {
	// addFunctions gives a partition the GPU's NUMA node and description. It must not add the GPU's files, which it finds through Subdirs.
	withoutFiles := *gpu
	withoutFiles.Subdirs = nil
	for n := range gpu.Partitions {
		key := index.PartitionKey(gpu, n)
		d := Device{ID: key.Name, Whole: []hardware.Key{key}, BySelector: true, pciAddress: gpu.Address}
		if gpu.PF != "" { // The GPU is a VF, and so has one share, as in pciDevice.
			d.Shares = 1
		}
		r.attachAll(&d, entry, exposed(gpu.Partitions[n:n+1], entry.Expose))
		r.addFunctions(&d, entry, entry.PCI, []*host.PCIFunction{&withoutFiles})
		devices = append(devices, d)
	}
	return devices
}

// whyUnusable says why a container could not use a function, or returns "".
func (x pciIndex) whyUnusable(f *host.PCIFunction) string {
	switch {
	case f.Driver == "":
		return describeDriver(f)
	case !f.VFIO:
		return ""
	case len(x.Groups) == 0:
		return "cannot be used through VFIO, since " + noIOMMU
	case f.IOMMUGroup == "":
		return "is in no IOMMU group"
	}
	for _, sibling := range x.Groups[f.IOMMUGroup] {
		// These are the drivers that the kernel lets share a group with VFIO.
		if !sibling.VFIO && !slices.Contains([]string{"", "pci-stub", "pcieport"}, sibling.Driver) {
			return fmt.Sprintf("shares IOMMU group %s with %s, which %s", f.IOMMUGroup, sibling.Address, describeDriver(sibling))
		}
	}
	return ""
}

// physicalFunctionOf returns the PF of a virtual function, or else f itself. That function has the physical ports.
func (x pciIndex) physicalFunctionOf(f *host.PCIFunction) *host.PCIFunction {
	if pf := x.ByAddress[f.PF]; pf != nil {
		return pf
	}
	return f
}

// linkDown reports whether all the physical ports of a function, or of its PF, are down, and names the first. It ignores representors:
// the interfaces that stand for the VFs of a PF in switchdev mode. down is false if no port is visible, as when a pod has the interface.
func (x pciIndex) linkDown(f *host.PCIFunction) (name string, down bool) {
	ports := slices.DeleteFunc(slices.Clone(x.physicalFunctionOf(f).Links), func(l host.Link) bool { return l.Representor })
	if len(ports) == 0 || slices.ContainsFunc(ports, func(l host.Link) bool { return l.Up }) {
		return "", false
	}
	return ports[0].Name, true
}
