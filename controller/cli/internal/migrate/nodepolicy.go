package migrate

import (
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/pciname"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file imports the SR-IOV network operator's SriovNetworkNodePolicies. Such a policy does two jobs. It creates virtual functions
// (VFs) on a card's physical functions (PFs), which becomes a HostSetup. And it offers the VFs to pods, which becomes a DevicePolicy.

// A nodePolicy is the spec of a SriovNetworkNodePolicy. The import fills in the unexported fields.
type nodePolicy struct {
	// at is where the spec is in the user's files.
	at   location
	name string
	// functions selects the PCI functions that pods get, which are usually VFs.
	functions policy.PCI
	// pfs are the PFs that the policy names.
	pfs []pciname.PhysicalFunction

	ResourceName      string            `json:"resourceName"`
	NodeSelector      map[string]string `json:"nodeSelector"`
	Priority          int32             `json:"priority"`
	NumVFs            int32             `json:"numVfs"`
	NIC               nicSelector       `json:"nicSelector"`
	DeviceType        string            `json:"deviceType"`
	IsRDMA            bool              `json:"isRdma"`
	NeedVhostNet      bool              `json:"needVhostNet"`
	ExcludeTopology   bool              `json:"excludeTopology"`
	ExternallyManaged bool              `json:"externallyManaged"`
	MTU               int32             `json:"mtu"`
	LinkType          string            `json:"linkType"`
	ESwitchMode       string            `json:"eSwitchMode"`
	VDPAType          string            `json:"vdpaType"`
	Bridge            struct {
		OVS *yamlfile.Ignored `json:"ovs"`
	} `json:"bridge"`
}

// A nicSelector selects physical functions. A name may end in a range of VFs, as in ens1#0-3.
type nicSelector struct {
	Vendor      policy.HexID `json:"vendor"`
	DeviceID    policy.HexID `json:"deviceID"`
	RootDevices []string     `json:"rootDevices"`
	PFNames     []string     `json:"pfNames"`
	NetFilter   string       `json:"netFilter"`
}

const (
	vfioDriver = "vfio-pci"
	// maxVFs is the most that a HostSetup may ask of a PF.
	maxVFs = 1024
	// lowestPriority is the operator's lowest and default priority. For the operator, the lower number wins.
	lowestPriority = 99
	// nicTable is the operator's ConfigMap of cards. Each value lists a vendor, the PF's device ID and the VFs' device ID.
	nicTable = "supported-nic-ids"
)

// nodePolicies adds a HostSetup for each SriovNetworkNodePolicy, and a DevicePolicy for each pool.
// A pool is the policies with the same resource and node selector.
func (m *sriovImport) nodePolicies() {
	var imported []*nodePolicy
	for _, document := range m.inputs.documents {
		p := m.readNodePolicy(document)
		if p == nil {
			continue
		}
		functions := m.functionsOf(p)
		if functions == nil {
			continue
		}
		if len(imported) == maxPolicies {
			m.refuse(location{Document: document}, "is one SriovNetworkNodePolicy more than the limit of %d", maxPolicies)
			return
		}
		m.noteNotCarriedOver(p)
		m.addHostSetup(p, functions)
		p.functions = *functions
		p.pfs = pfsOf(functions)
		if !m.hasFailed() { // Compare policies only while the import has had no error, so that all of them are valid.
			m.noteConflicts(p, imported)
		}
		imported = append(imported, p)
	}
	for _, pool := range poolsOf(imported) {
		m.addPool(pool)
	}
}

func (s *nicSelector) namesPFs() bool { return len(s.PFNames)+len(s.RootDevices) > 0 }

// readNodePolicy returns nil for a document that is not a SriovNetworkNodePolicy, and for a policy that is skipped or refused.
func (m *sriovImport) readNodePolicy(document *yamlfile.Document) *nodePolicy {
	if document.Text("kind") != "SriovNetworkNodePolicy" {
		return nil
	}
	m.inputs.read[document] = true // The import has used this document.
	var object struct {
		APIVersion yamlfile.Ignored `json:"apiVersion"`
		Kind       yamlfile.Ignored `json:"kind"`
		Metadata   yamlfile.Ignored `json:"metadata"`
		Status     yamlfile.Ignored `json:"status"`
		Spec       nodePolicy       `json:"spec"`
	}
	object.Spec = nodePolicy{at: location{document, "spec"}, name: document.Text("metadata", "name"), Priority: lowestPriority}
	if err := m.decode(document, &object); err != nil {
		m.fail(err)
		return nil
	}
	p := &object.Spec
	switch {
	case p.name == "default":
		m.noteDifference(location{Document: document}, "%s is skipped, as the operator ignores a policy of that name", describe(document))
	case m.userDomain == "":
		m.refuse(p.at.in(".resourceName"),
			"has no domain: give the operator's resourcePrefix, which is openshift.io unless it is set, with --domain")
	case !slices.Contains([]string{"", "netdevice", vfioDriver}, p.DeviceType):
		m.refuse(p.at.in(".deviceType"), "must be netdevice or vfio-pci, not %.64q", p.DeviceType)
	case !slices.Contains([]string{"", "eth", "ib"}, strings.ToLower(p.LinkType)):
		m.refuse(p.at.in(".linkType"), "must be eth or ib, not %.64q", p.LinkType)
	case p.Priority < 0 || p.Priority > lowestPriority:
		m.refuse(p.at.in(".priority"), "must be from 0 to %d", lowestPriority)
	case p.NumVFs < 0 || p.NumVFs > maxVFs:
		m.refuse(p.at.in(".numVfs"), "must be from 0 to %d", maxVFs)
	case p.NIC.NetFilter != "": // Drop the whole policy: without this field it would select more functions than were meant.
		m.noteLoss(p.at.in(".nicSelector.netFilter"), "its policy is left out: nodefit does not read a cloud's network IDs")
	case p.NIC.Vendor == "" && p.NIC.DeviceID == "" && !p.NIC.namesPFs():
		m.refuse(p.at.in(".nicSelector"), "needs a vendor, a deviceID, pfNames or rootDevices")
	default:
		return p
	}
	return nil
}

// functionsOf returns a DevicePolicy's selector for the PCI functions that pods get. It returns nil, with a note, if the policy
// does not say enough to tell the VFs from other functions.
func (m *sriovImport) functionsOf(p *nodePolicy) *policy.PCI {
	functions := &policy.PCI{
		Classes: []policy.HexID{networkClass}, Vendors: listOf(p.NIC.Vendor), RootDevices: p.NIC.RootDevices,
		PhysicalFunctions: m.firstForEachParent(p.at.in(".nicSelector.pfNames"), p.NIC.PFNames),
	}
	if p.NumVFs == 0 { // The policy makes no VFs, so its deviceID is that of the functions that pods get.
		m.noteDifference(p.at.in(".numVfs"), "is 0, so no HostSetup is printed: the DevicePolicy offers the functions that the host has")
		functions.Devices = listOf(p.NIC.DeviceID)
		return functions
	}
	// deviceID is the ID of the PFs. Their VFs have another ID, which only the operator's table of cards gives.
	functions.Devices = m.vfDeviceIDs(&p.NIC)
	if len(functions.Devices) > 0 {
		return functions
	}
	// The VFs' device ID is not known, so the selector's other fields must be enough to find the VFs.
	at := p.at.in(".nicSelector")
	switch {
	case p.NIC.DeviceID != "" && p.NIC.namesPFs():
		m.noteDifference(at.in(".deviceID"), "is the PFs' ID, so the VFs are selected by pfNames and rootDevices alone")
	case p.NIC.DeviceID != "":
		m.noteLoss(at.in(".deviceID"),
			"its policy is left out, since the ID of its VFs is unknown: add the operator's ConfigMap %s to the files", nicTable)
		return nil
	case p.DeviceType == vfioDriver && !p.NIC.namesPFs():
		m.noteLoss(at, "its policy is left out, since a vendor alone would bind the PFs to vfio-pci too: add deviceID, pfNames or rootDevices")
		return nil
	}
	return functions
}

// vfDeviceIDs returns the device ID of the VFs of the PF that a selector names. It returns nil if the operator's table of cards
// is not among the files, or lacks the card.
func (m *sriovImport) vfDeviceIDs(s *nicSelector) []policy.HexID {
	for _, document := range m.inputs.documents {
		if document.Text("kind") != "ConfigMap" || document.Text("metadata", "name") != nicTable {
			continue
		}
		var table struct {
			Data map[string]string `json:"data"`
		}
		_, err := document.DecodeForeign(&table)
		m.fail(err)
		m.inputs.read[document] = true
		m.inputs.unreadKeys[document] = []string{} // The table's other keys are other cards, and need no note.
		for _, card := range slices.Sorted(maps.Keys(table.Data)) {
			ids := strings.Fields(table.Data[card])
			if len(ids) != 3 { // A valid value is like "8086 158b 154c".
				continue
			}
			vendor, pfDevice, vfDevice := ids[0], ids[1], ids[2]
			if s.namesCard(vendor, pfDevice) {
				return []policy.HexID{policy.HexID(vfDevice)}
			}
		}
	}
	return nil
}

func (s *nicSelector) namesCard(vendor, device string) bool {
	vendorMatches := s.Vendor == "" || s.Vendor.Is(vendor)
	return vendorMatches && s.DeviceID != "" && s.DeviceID.Is(device)
}

// listOf returns a list of one ID, or nil if the ID is empty.
func listOf(id policy.HexID) []policy.HexID {
	if id == "" {
		return nil
	}
	return []policy.HexID{policy.HexID(id.Digits())}
}

// poolsOf groups the policies that have the same resource and node selector. The pools are in the order in which they first appear.
func poolsOf(policies []*nodePolicy) (pools [][]*nodePolicy) {
	for _, p := range policies {
		i := slices.IndexFunc(pools, func(pool []*nodePolicy) bool {
			return pool[0].ResourceName == p.ResourceName && maps.Equal(pool[0].NodeSelector, p.NodeSelector)
		})
		if i < 0 {
			pools = append(pools, []*nodePolicy{p})
		} else {
			pools[i] = append(pools[i], p)
		}
	}
	return pools
}

// addPool adds a pool's DevicePolicy. It inverts the operator's priorities, because in nodefit the higher number wins.
func (m *sriovImport) addPool(pool []*nodePolicy) {
	first := pool[0]
	spec := policy.Spec{ResourceName: m.userDomain + "/" + first.ResourceName}
	for _, p := range pool {
		spec.Priority = max(spec.Priority, lowestPriority-p.Priority)
		spec.Devices = append(spec.Devices, p.entry())
	}
	m.currentSelector = first.selector() // m.add gives the new policy this node selector.
	// The operator also writes this resource into its device plugin's config. Noting it here keeps it from being imported twice.
	m.operatorResources = append(m.operatorResources, first.ResourceName)
	m.add(first.at, spec)
}

// entry returns the policy's entry in its pool's DevicePolicy.
func (p *nodePolicy) entry() policy.Entry {
	functions := p.functions
	functions.RDMA = p.IsRDMA
	functions.VhostNet = p.NeedVhostNet
	functions.VDPAType = p.VDPAType
	functions.ExcludeTopology = p.ExcludeTopology
	switch {
	case p.DeviceType == vfioDriver:
		if p.NumVFs > 0 { // A new VF starts on another driver, and must be offered only once it is bound to vfio-pci.
			functions.Drivers = []string{vfioDriver}
		}
	case strings.EqualFold(p.LinkType, "eth"):
		functions.LinkTypes = []string{"ether"}
	case strings.EqualFold(p.LinkType, "ib"):
		functions.LinkTypes = []string{"infiniband"}
		functions.RDMA = true // The operator's webhook turns isRdma on for InfiniBand.
	}
	return policy.Entry{PCI: &functions}
}

func (p *nodePolicy) selector() *policy.Selector {
	if len(p.NodeSelector) == 0 {
		return nil
	}
	return &policy.Selector{MatchLabels: p.NodeSelector}
}

// makesVFs reports whether the operator makes the policy's VFs.
func (p *nodePolicy) makesVFs() bool { return p.NumVFs > 0 && !p.ExternallyManaged }
