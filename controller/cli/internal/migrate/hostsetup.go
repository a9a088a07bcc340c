package migrate

import (
	"cmp"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	hostsetup "github.com/nodefit/nodefit/api/setup"
	"github.com/nodefit/nodefit/api/v1alpha1"
)

// HostSetup is a HostSetup to apply.
type HostSetup = Manifest[hostsetup.Spec]

// addHostSetup adds a HostSetup that prepares hosts as the SR-IOV network operator does for the SriovNetworkNodePolicy p: it creates
// virtual functions (VFs) on physical functions (PFs), loads modules and binds drivers. vfs selects the policy's VFs.
func (m *sriovImport) addHostSetup(p *nodePolicy, vfs *policy.PCI) {
	if p.NumVFs == 0 {
		return
	}
	spec := hostsetup.Spec{NodeSelector: p.selector()}
	if p.makesVFs() { // With externallyManaged, somebody else makes them.
		// Select the PFs as the VFs are selected, but by the PFs' own device ID, and with no range of VFs: ens1#0-3 becomes ens1.
		pfs := policy.PCI{Classes: vfs.Classes, Vendors: vfs.Vendors, Devices: listOf(p.NIC.DeviceID), RootDevices: vfs.RootDevices}
		for _, item := range vfs.PhysicalFunctions {
			name, _, _ := strings.Cut(item, "#")
			pfs.PhysicalFunctions = append(pfs.PhysicalFunctions, name)
		}
		spec.VirtualFunctions = []hostsetup.VirtualFunctions{{PCI: pfs, Count: p.NumVFs, MTU: p.MTU}}
	}
	if p.DeviceType == vfioDriver {
		spec.Modules = []string{vfioDriver}
		spec.Drivers = []hostsetup.Driver{{PCI: *vfs, Driver: vfioDriver}}
	}
	if p.NeedVhostNet {
		spec.Modules = append(spec.Modules, "tun", "vhost_net")
	}
	if len(spec.VirtualFunctions)+len(spec.Modules) == 0 {
		m.noteDifference(p.at.in(".externallyManaged"), "leaves nothing to do on the host, so no HostSetup is printed")
		return
	}
	name := freeName(cmp.Or(p.name, p.ResourceName), m.hostSetups)
	for _, fault := range hostsetup.Validate(name, &spec) {
		m.refuse(p.at, "its HostSetup would be invalid: %v", fault)
	}
	m.hostSetups = append(m.hostSetups, HostSetup{v1alpha1.GroupVersion.String(), "HostSetup", Metadata{name}, spec})
}

// noteNotCarriedOver names each thing that the operator does for a policy, and a HostSetup does not. p.at.in(field) is the
// field's place in the user's file, which the note points to.
func (m *sriovImport) noteNotCarriedOver(p *nodePolicy) {
	if p.MTU > 0 && !p.makesVFs() {
		m.noteLoss(p.at.in(".mtu"), "a HostSetup sets an MTU only where it makes the VFs: set it in the host's network configuration")
	}
	if p.ESwitchMode != "" && p.ESwitchMode != "legacy" {
		m.noteLoss(p.at.in(".eSwitchMode"), "a HostSetup does not change the eSwitch's mode: set it with devlink")
	}
	if p.Bridge.OVS != nil {
		m.noteLoss(p.at.in(".bridge"), "a HostSetup makes no bridges")
	}
	if p.VDPAType != "" {
		m.noteLoss(p.at.in(".vdpaType"), "a HostSetup makes no vDPA devices, so the DevicePolicy offers only those that the host has")
	}
	if p.LinkType != "" {
		m.noteDifference(p.at.in(".linkType"), "a HostSetup does not change a port's link type")
	}
	if p.DeviceType == vfioDriver {
		m.noteDifference(p.at.in(".deviceType"), "a HostSetup adds no kernel arguments: the IOMMU must be on")
	}
	const mellanox = "15b3"
	if p.NIC.Vendor.Is(mellanox) && p.makesVFs() {
		m.noteDifference(p.at.in(".numVfs"), "a HostSetup changes no firmware: NUM_OF_VFS must allow this many")
	}
}
