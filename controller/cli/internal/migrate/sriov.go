package migrate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file imports the SR-IOV network device plugin's config. Each item of its resourceList, which the plugin calls a pool,
// becomes a DevicePolicy, and each of the pool's selectors becomes an entry in spec.devices.

type sriovResource struct {
	ResourcePrefix  string                       `json:"resourcePrefix"`
	ResourceName    string                       `json:"resourceName"`
	DeviceType      string                       `json:"deviceType"`
	ExcludeTopology bool                         `json:"excludeTopology"`
	Selectors       []sriovSelector              `json:"selectors"`
	AdditionalInfo  map[string]map[string]string `json:"additionalInfo"`

	// The SR-IOV network operator writes this, as null.
	SelectorObjs yamlfile.Ignored `json:"SelectorObjs"`
}

type sriovSelector struct {
	Vendors      []policy.HexID `json:"vendors"`
	Devices      []policy.HexID `json:"devices"`
	Drivers      []string       `json:"drivers"`
	PCIAddresses []string       `json:"pciAddresses"`
	ACPIIndexes  []policy.Text  `json:"acpiIndexes"`

	// The rest mean nothing for an accelerator. A PF is a physical function, the parent of virtual functions.
	PFNames      []string       `json:"pfNames"`
	RootDevices  []string       `json:"rootDevices"`
	LinkTypes    []string       `json:"linkTypes"`
	IsRDMA       bool           `json:"isRdma"`
	NeedVhostNet bool           `json:"needVhostNet"`
	DDPProfiles  []string       `json:"ddpProfiles"`
	PKeys        []policy.HexID `json:"pKeys"`
	VDPAType     string         `json:"vdpaType"`

	AuxTypes []string `json:"auxTypes"`
}

// The PCI classes that the plugin's device types imply.
const (
	networkClass     policy.HexID = "02"
	acceleratorClass policy.HexID = "12"
)

// sriovImport is one run of the import. deviceImport collects the policies, and what the user is told: refuse records an error, noteLoss a
// setting that is not carried over, and noteDifference something that works differently after the import.
type sriovImport struct {
	deviceImport
	// operatorResources are the resources that were imported from SriovNetworkNodePolicies. The operator also writes them
	// into the plugin's config, where they are skipped, so that none is imported twice.
	operatorResources []string
}

// SRIOV returns a policy for each resource in the SR-IOV device plugin's config files and ConfigMaps, and a
// HostSetup and a policy for each of the SR-IOV network operator's SriovNetworkNodePolicies.
// If domain is not empty, it replaces the plugin's --resource-prefix.
func SRIOV(documents []*yamlfile.Document, domain string) (Devices, []Note, error) {
	m := sriovImport{deviceImport: newDeviceImport(documents, domain)}
	m.nodePolicies() // This imports the SriovNetworkNodePolicies, and fills operatorResources.
	// run finds each instance of the plugin in the documents, by the names and keys below, and calls convert for it.
	return m.run(&program{
		names:        []string{"sriov-network-device-plugin", "sriov-device-plugin", "sriovdp"},
		keys:         []string{"resourceList"},
		marker:       "resourceName",
		configFlag:   "config-file",
		nicPolicyKey: sriovInNICPolicy,
	}, m.convert)
}

func (m *sriovImport) convert(instance programInstance) {
	var config struct {
		ResourceList []sriovResource `json:"resourceList"`
	}
	if !m.decodeConfig(instance, &config) {
		return
	}
	m.noteCDIFlag(instance)
	prefix := m.domainOr(lastOf(instance.container.flag("resource-prefix")))
	for i := range config.ResourceList {
		r := &config.ResourceList[i]
		at := location{Document: instance.config}.in(".resourceList[%d]", i)
		r.ResourcePrefix = cmp.Or(r.ResourcePrefix, prefix)
		if slices.Contains(m.operatorResources, r.ResourceName) {
			m.noteDifference(at, "is skipped: the SriovNetworkNodePolicy for %s is imported in its place", r.ResourceName)
			continue
		}
		if r.ResourcePrefix == "" {
			m.refuse(at, "has no resourcePrefix: give the plugin's --resource-prefix, which is intel.com unless it is set, with --domain")
			return
		}
		// Give earlier pools a higher priority: the plugin gives a function to the first pool that selects it.
		priority := int32(len(config.ResourceList) - 1 - i)
		spec := policy.Spec{ResourceName: r.ResourcePrefix + "/" + r.ResourceName, Priority: priority}
		spec.Devices = m.entries(at, r)
		if len(spec.Devices) > 0 {
			m.add(at, spec)
		}
	}
}

// entries converts a pool's selectors.
func (m *sriovImport) entries(at location, r *sriovResource) (entries []policy.Entry) {
	if !slices.Contains([]string{"", "netDevice", "accelerator", "auxNetDevice"}, r.DeviceType) {
		m.refuse(at.in(".deviceType"), "must be netDevice, accelerator or auxNetDevice, not %.64q", r.DeviceType)
		return nil
	}
	if len(r.Selectors) == 0 {
		m.refuse(at.in(".selectors"), "is required")
	}
	for i, s := range r.Selectors {
		at := at.in(".selectors[%d]", i)
		m.dropIgnored(at, r.DeviceType, &s)
		switch {
		case r.DeviceType == "accelerator":
			entries = append(entries, policy.Entry{PCI: r.function(&s, acceleratorClass)})
		case r.DeviceType == "auxNetDevice":
			entries = append(entries, policy.Entry{Auxiliary: r.auxiliary(&s)})
		case len(s.DDPProfiles) > 0: // Drop the whole selector: without this field it would select more functions than were meant.
			m.noteLoss(at, "is left out of %s, and later pools may take its functions: a policy cannot select by ddpProfiles", r.ResourceName)
		default:
			entries = append(entries, policy.Entry{PCI: r.networkFunction(&s)})
		}
	}
	return entries
}

// ignoredSelectors maps each type of device to the selector fields that the plugin ignores for it, separated by spaces.
var ignoredSelectors = map[string]string{
	"netDevice":    "auxTypes",
	"accelerator":  "auxTypes pfNames rootDevices linkTypes isRdma needVhostNet ddpProfiles pKeys vdpaType",
	"auxNetDevice": "pciAddresses acpiIndexes ddpProfiles pKeys vdpaType",
}

// dropIgnored notes the parts of a selector that the plugin ignores, and drops the ignored items from the selector's lists of PFs.
func (m *sriovImport) dropIgnored(at location, deviceType string, s *sriovSelector) {
	deviceType = cmp.Or(deviceType, "netDevice")
	for field := range strings.FieldsSeq(ignoredSelectors[deviceType]) {
		if fieldAt := at.in(".%s", field); fieldAt.isSet() {
			m.noteDifference(fieldAt, "is ignored, as the plugin ignores it for the type %s", deviceType)
		}
	}
	s.PFNames = m.firstForEachParent(at.in(".pfNames"), s.PFNames)
	s.RootDevices = m.firstForEachParent(at.in(".rootDevices"), s.RootDevices)
}

// function returns a selector with the fields that apply to PCI functions of any class.
func (r *sriovResource) function(s *sriovSelector, class policy.HexID) *policy.PCI {
	return &policy.PCI{
		Classes: []policy.HexID{class}, Vendors: s.Vendors, Devices: s.Devices, Drivers: s.Drivers, Addresses: s.PCIAddresses,
		ACPIIndexes: s.ACPIIndexes, ExcludeTopology: r.ExcludeTopology, AdditionalInfo: r.AdditionalInfo,
	}
}

func (r *sriovResource) networkFunction(s *sriovSelector) *policy.PCI {
	pci := r.function(s, networkClass)
	if len(s.PFNames) > 0 {
		pci.PhysicalFunctions = s.PFNames
		pci.RootDevices = s.RootDevices
	} else { // rootDevices are PFs' addresses, which physicalFunctions takes too. Prefer that field, since nodefit 0.1.0 can serve it.
		pci.PhysicalFunctions = s.RootDevices
	}
	pci.LinkTypes = s.LinkTypes
	pci.PKeys = s.PKeys
	pci.VDPAType = s.VDPAType
	pci.RDMA = s.IsRDMA
	pci.VhostNet = s.NeedVhostNet
	return pci
}

func (r *sriovResource) auxiliary(s *sriovSelector) *policy.Auxiliary {
	return &policy.Auxiliary{
		Types: s.AuxTypes, Parents: s.PFNames, RootDevices: s.RootDevices,
		Vendors: s.Vendors, Devices: s.Devices, Drivers: s.Drivers, LinkTypes: s.LinkTypes, RDMA: s.IsRDMA, VhostNet: s.NeedVhostNet,
		ExcludeTopology: r.ExcludeTopology, AdditionalInfo: r.AdditionalInfo,
	}
}

// firstForEachParent keeps only the first item for each physical function (PF), as the plugin does. An item is a PF with an
// optional range of its virtual functions, so ens1#4-7 is dropped after ens1#0-3.
func (m *sriovImport) firstForEachParent(at location, items []string) (first []string) {
	seen := map[string]bool{}
	for i, item := range items {
		parent, _, _ := strings.Cut(strings.ToLower(item), "#")
		if seen[parent] {
			m.noteDifference(at.in("[%d]", i), "is ignored, as the plugin reads only the first item for each PF")
			continue
		}
		seen[parent] = true
		first = append(first, item)
	}
	return first
}
