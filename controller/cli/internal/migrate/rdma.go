package migrate

import (
	"cmp"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// This file imports the config of the RDMA shared device plugin, which lets many pods share RDMA network cards.
// Each item of its configList becomes a DevicePolicy.

const rdmaDomain = "rdma"

type rdmaConfig struct {
	ConfigList []rdmaResource `json:"configList"`
	// The interval is not needed: nodefit follows hardware as it changes.
	PeriodicUpdateInterval yamlfile.Ignored `json:"periodicUpdateInterval"`
}

type rdmaResource struct {
	ResourcePrefix string `json:"resourcePrefix"`
	ResourceName   string `json:"resourceName"`
	// RDMAHCAMax is how many containers may hold the resource at once.
	RDMAHCAMax int32         `json:"rdmaHcaMax"`
	Selectors  rdmaSelectors `json:"selectors"`
	// Devices is the older spelling of selectors.ifNames.
	Devices []string `json:"devices"`
}

type rdmaSelectors struct {
	Vendors   []policy.HexID `json:"vendors"`
	DeviceIDs []policy.HexID `json:"deviceIDs"`
	Drivers   []string       `json:"drivers"`
	IfNames   []string       `json:"ifNames"`
	LinkTypes []string       `json:"linkTypes"`
}

func (s *rdmaSelectors) isEmpty() bool {
	return len(s.Vendors)+len(s.DeviceIDs)+len(s.Drivers)+len(s.IfNames)+len(s.LinkTypes) == 0
}

type rdmaImport struct{ deviceImport }

// RDMA returns a policy for each resource of the RDMA shared device plugin.
// If domain is not empty, it replaces the plugin's default, for the resources that have no resourcePrefix.
func RDMA(documents []*yamlfile.Document, domain string) (Devices, []Note, error) {
	m := rdmaImport{newDeviceImport(documents, domain)}
	// run finds the plugin's containers and config files among the documents by these signs, and calls convert for each instance.
	return m.run(&program{
		names:        []string{"k8s-rdma-shared-dev-plugin", "rdma-shared-d"},
		keys:         []string{"configList"}, // at the top of its config file
		marker:       "resourceName",         // one more word in that file
		configFlag:   "config-file",
		nicPolicyKey: rdmaInNICPolicy, // its key in the NicClusterPolicy of NVIDIA's network operator
	}, m.convert)
}

// convert converts one instance of the plugin, which is a container and its config file.
func (m *rdmaImport) convert(instance programInstance) {
	var config rdmaConfig
	if !m.decodeConfig(instance, &config) {
		return
	}
	m.noteCDIFlag(instance)
	list := location{instance.config, "configList"}
	for i := range config.ConfigList {
		m.addResource(list.in("[%d]", i), &config.ConfigList[i])
	}
	m.noteDifference(list, "a card is not offered if it has VFs or carries the default route, and it goes to one resource only; "+
		"nor are links set up: leave that to the host's network configuration")
}

func (m *rdmaImport) addResource(at location, r *rdmaResource) {
	hasSelectors, hasDevices := !r.Selectors.isEmpty(), len(r.Devices) > 0
	switch {
	case r.ResourceName == "":
		m.refuse(at.in(".resourceName"), "is required")
		return
	case hasSelectors == hasDevices: // It has both, or neither.
		m.refuse(at, "needs either selectors or devices")
		return
	}
	shares, offered := m.shares(at.in(".rdmaHcaMax"), r.RDMAHCAMax)
	if !offered { // The count is 0 or negative, and m.shares has told the user so.
		return
	}
	cards := &policy.PCI{
		Classes:   []policy.HexID{networkClass},
		RDMA:      true,
		Vendors:   r.Selectors.Vendors,
		Devices:   r.Selectors.DeviceIDs,
		Drivers:   r.Selectors.Drivers,
		LinkNames: slices.Concat(r.Selectors.IfNames, r.Devices),
		LinkTypes: r.Selectors.LinkTypes,
	}
	domain := cmp.Or(r.ResourcePrefix, m.userDomain, rdmaDomain) // userDomain is the argument of RDMA.
	spec := policy.Spec{ResourceName: domain + "/" + r.ResourceName, Shares: shares, Devices: []policy.Entry{{PCI: cards}}}
	if len(cards.LinkNames) != 1 { // Several cards may match, and the plugin gives each holder all of them.
		spec.Allocation = policy.All
		m.noteDifference(at,
			"every node that its policy selects offers %s, even with no such card: see that its nodeSelector picks the right nodes",
			spec.ResourceName)
	}
	m.add(at, spec)
}
