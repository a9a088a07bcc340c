package device

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/pciname"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// pciSelector is a policy's valid pci selector, parsed once for the thousands of PCI functions that it may meet. With SR-IOV, a physical
// function (PF) is the parent of numbered virtual functions (VFs).
type pciSelector struct {
	*policy.PCI
	// addresses is the set of the selector's addresses. parents and roots are its physicalFunctions and rootDevices, each of which names a
	// PF and perhaps a range of that PF's VFs, as in ens1f0#0-3.
	addresses      map[string]bool
	parents, roots []pciname.PhysicalFunction
}

func newPCISelector(p *policy.PCI) pciSelector {
	s := pciSelector{PCI: p, addresses: map[string]bool{}, parents: parseParents(p.PhysicalFunctions), roots: parseParents(p.RootDevices)}
	for _, address := range p.Addresses {
		s.addresses[pciname.NormalAddress(address)] = true
	}
	return s
}

func parseParents(texts []string) (parents []pciname.PhysicalFunction) {
	for _, text := range texts {
		parent, _ := pciname.ParsePhysicalFunction(text)
		parents = append(parents, parent)
	}
	return parents
}

// Selects returns a test of whether a valid selector picks a function. The test's index is the function's number among its PF's VFs, or -1.
// The test applies every field but linkNames and vdpaType.
func Selects(bus *hardware.PCIIndex, p *policy.PCI) func(f *host.PCIFunction, index int) bool {
	selector := newPCISelector(p)
	return func(f *host.PCIFunction, index int) bool {
		return selector.selects(pciIndex{bus}, f, index) && anyName(p.Drivers, f.Driver)
	}
}

// selects applies every field but drivers, linkNames and vdpaType. vfIndex is the number of f among its PF's VFs, or -1. The any... helpers
// pass if their field is not set.
func (s pciSelector) selects(bus pciIndex, f *host.PCIFunction, vfIndex int) bool {
	if !anyID(s.Vendors, f.Vendor) || !anyID(s.Devices, f.Device) || !s.hasClassOf(f) {
		return false
	}
	if len(s.addresses) > 0 && !s.addresses[f.Address] || !anyName(s.ACPIIndexes, f.ACPIIndex) {
		return false
	}
	isParent := func(parent pciname.PhysicalFunction) bool {
		return parent.Includes(vfIndex) && bus.isParentOf(f, parent.Name)
	}
	return anyOf(s.parents, isParent) && anyOf(s.roots, isParent) && s.selectsLinkOf(bus, f)
}

func (s pciSelector) hasClassOf(f *host.PCIFunction) bool {
	return anyOf(s.Classes, func(class policy.HexID) bool { return strings.HasPrefix(f.Class, class.Digits()) })
}

// selectsLinkOf applies linkTypes, rdma and pKeys.
func (s pciSelector) selectsLinkOf(bus pciIndex, f *host.PCIFunction) bool {
	if s.RDMA && !f.HasRDMA {
		return false
	}
	// A pKey is a partition key, which only InfiniBand has.
	if len(s.PKeys) > 0 && (!anyID(s.PKeys, f.PKey) || !bus.hasLinkType(f, "infiniband")) {
		return false
	}
	return anyOf(s.LinkTypes, func(linkType string) bool { return bus.hasLinkType(f, linkType) })
}

// isParentOf reports whether f is a virtual function whose PF has the given name, as its PCI address or as a network interface.
func (x pciIndex) isParentOf(f *host.PCIFunction, name string) bool {
	if f.PF == "" {
		return false
	}
	return f.PF == name || slices.ContainsFunc(x.physicalFunctionOf(f).Links, func(l host.Link) bool { return l.Name == name })
}

// hasLinkType reports whether any port of a function has a link type. A function shows no link while a pod or VFIO has it, so this falls
// back on the PF's links, and then on the PCI class: 0200 is an Ethernet controller, and 0207 an InfiniBand controller.
func (x pciIndex) hasLinkType(f *host.PCIFunction, linkType string) bool {
	links := f.Links
	if len(links) == 0 {
		links = x.physicalFunctionOf(f).Links
	}
	if len(links) > 0 {
		return slices.ContainsFunc(links, func(l host.Link) bool { return l.Type == linkType })
	}
	return linkType == "ether" && strings.HasPrefix(f.Class, "0200") ||
		linkType == "infiniband" && strings.HasPrefix(f.Class, "0207")
}
