package migrate

import (
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/pciname"
)

// Two SriovNetworkNodePolicies may ask for different things on one physical function (PF), or on one of its virtual functions (VFs).
// The SR-IOV network operator then chooses between them, but nodefit does not choose between HostSetups. This file finds such
// pairs, so that the user can settle them.

// noteConflicts adds a note if an earlier policy asks for another number of VFs or another MTU on one of p's PFs,
// or for another driver on one of p's VFs.
func (m *sriovImport) noteConflicts(p *nodePolicy, earlier []*nodePolicy) {
	if i := slices.IndexFunc(earlier, p.disagreesOnCount); i >= 0 {
		m.noteLoss(p.at.in(".numVfs"), "%.64s asks for %d VFs of the same PF, and HostSetups that disagree change nothing: give both one count",
			earlier[i].name, earlier[i].NumVFs)
	}
	if i := slices.IndexFunc(earlier, p.disagreesOnMTU); i >= 0 {
		m.noteLoss(p.at.in(".mtu"), "%.64s asks for the MTU %d on the same PF, and HostSetups that disagree set none: give both one MTU",
			earlier[i].name, earlier[i].MTU)
	}
	if i := slices.IndexFunc(earlier, p.disagreesOnDriver); i >= 0 {
		m.noteLoss(p.at.in(".deviceType"), "%.64s asks for another driver for the same VFs, and vfio-pci now wins whatever the priority: give each its own VFs",
			earlier[i].name)
	}
}

func (p *nodePolicy) disagreesOnCount(other *nodePolicy) bool {
	return p.NumVFs != other.NumVFs && p.makesVFsOnSamePF(other)
}

func (p *nodePolicy) disagreesOnMTU(other *nodePolicy) bool {
	bothSetOne := p.MTU > 0 && other.MTU > 0
	return bothSetOne && p.MTU != other.MTU && p.makesVFsOnSamePF(other)
}

// makesVFsOnSamePF is false if either policy is externallyManaged, since such a policy only uses VFs that somebody else makes.
func (p *nodePolicy) makesVFsOnSamePF(other *nodePolicy) bool {
	return p.makesVFs() && other.makesVFs() && len(p.sharedPFs(other)) > 0
}

func (p *nodePolicy) disagreesOnDriver(other *nodePolicy) bool {
	oursIsVFIO, theirsIsVFIO := p.DeviceType == vfioDriver, other.DeviceType == vfioDriver
	return oursIsVFIO != theirsIsVFIO && p.sharesVF(other)
}

// A sharedPF is a PF on which two policies may both ask for VFs. ours and theirs are the PF as each policy writes it, with any range
// of VFs, as in ens1#0-3. A policy that names no PF has the zero value, which includes every VF.
type sharedPF struct{ ours, theirs pciname.PhysicalFunction }

func (p *nodePolicy) sharedPFs(other *nodePolicy) (shared []sharedPF) {
	if p.NumVFs == 0 || other.NumVFs == 0 || !p.mayShareNodes(other) {
		return nil
	}
	if idsDiffer(p.NIC.Vendor, other.NIC.Vendor) || idsDiffer(p.NIC.DeviceID, other.NIC.DeviceID) {
		return nil
	}
	// Compare PFs only as they are written: only the host knows whether a link's name and an address are the same PF.
	// A PF with no name stands for any PF.
	for _, ours := range p.pfs {
		for _, theirs := range other.pfs {
			if ours.Name == theirs.Name || ours.Name == "" || theirs.Name == "" {
				shared = append(shared, sharedPF{ours, theirs})
			}
		}
	}
	return shared
}

// mayShareNodes is false only if the two node selectors need different values of one label.
func (p *nodePolicy) mayShareNodes(other *nodePolicy) bool {
	for key, value := range p.NodeSelector {
		if theirs, has := other.NodeSelector[key]; has && theirs != value {
			return false
		}
	}
	return true
}

// idsDiffer reports whether two IDs are both set, and are different numbers.
func idsDiffer(a, b policy.HexID) bool { return a != "" && b != "" && !a.Is(b.Digits()) }

func (p *nodePolicy) sharesVF(other *nodePolicy) bool {
	for _, pf := range p.sharedPFs(other) {
		for index := range int(min(p.NumVFs, other.NumVFs)) {
			if pf.ours.Includes(index) && pf.theirs.Includes(index) {
				return true
			}
		}
	}
	return false
}

// pfsOf returns the PFs that a selector names, by link name or else by PCI address. If the selector names none, the result is
// one nameless PF, which stands for any PF.
func pfsOf(functions *policy.PCI) []pciname.PhysicalFunction {
	items := functions.PhysicalFunctions
	if len(items) == 0 {
		items = functions.RootDevices
	}
	if len(items) == 0 {
		return []pciname.PhysicalFunction{{}}
	}
	pfs := make([]pciname.PhysicalFunction, len(items))
	for i, item := range items {
		pfs[i], _ = pciname.ParsePhysicalFunction(item) // Validation reports a bad item.
	}
	return pfs
}
