package migrate_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/controller/cli/internal/migrate"
)

const nicTable = "---\n{kind: ConfigMap, metadata: {name: supported-nic-ids}, data: {a: '8086 1572 154c', b: '8086 159b 1889'}}\n"

func nodePolicy(name, spec string) string {
	return fmt.Sprintf("---\n{apiVersion: sriovnetwork.openshift.io/v1, kind: SriovNetworkNodePolicy, metadata: {name: %s, namespace: n}, spec: {%s}}\n", name, spec)
}

func importOperator(t *testing.T, content string) result {
	t.Helper()
	return run(t, content, withDomain(migrate.SRIOV, "a.io"))
}

func TestImportTurnsNodePoliciesIntoHostSetupsAndPolicies(t *testing.T) {
	const common = "resourceName: fast_net, nodeSelector: {pool: a}, numVfs: 8, "
	got := importOperator(t, nodePolicy("dpdk", common+`priority: 10, mtu: 9000, deviceType: vfio-pci, needVhostNet: true, excludeTopology: true,
  nicSelector: {vendor: "8086", deviceID: 159B, pfNames: ["ens1#4-7"], rootDevices: ["0000:3b:00.0"]}`)+
		nodePolicy("kernel", common+"priority: 99, isRdma: true, linkType: IB, externallyManaged: true, nicSelector: {pfNames: [ib0]}")+nicTable)
	const head, pool = "apiVersion: nodefit.io/v1alpha1, kind: ", "nodeSelector: {matchLabels: {pool: a}}"
	const card = `classes: ["02"], vendors: ["8086"], rootDevices: ["0000:3b:00.0"]`
	const vfs = card + `, devices: ["1889"], physicalFunctions: ["ens1#4-7"]`
	got.yields(`{`+head+`HostSetup, metadata: {name: dpdk}, spec: {`+pool+`, modules: [vfio-pci, tun, vhost_net],
  virtualFunctions: [{count: 8, mtu: 9000, pci: {`+card+`, devices: ["159b"], physicalFunctions: [ens1]}}], drivers: [{driver: vfio-pci, pci: {`+vfs+`}}]}}`,
		`{`+head+`DevicePolicy, metadata: {name: fast-net}, spec: {`+pool+`, resourceName: a.io/fast_net, priority: 89, devices: [
  {pci: {`+vfs+`, drivers: [vfio-pci], vhostNet: true, excludeTopology: true}},
  {pci: {classes: ["02"], physicalFunctions: [ib0], linkTypes: [infiniband], rdma: true}}]}}`)
	got.passesValidate()
}

func TestImportNamesEachFieldOfANodePolicyThatItCannotCarry(t *testing.T) {
	const good = "resourceName: good, numVfs: 4, mtu: 1500, nicSelector: {vendor: '8086', deviceID: '1572', pfNames: ['ens1#0-1']}, nodeSelector: {pool: a}"
	const port = "numVfs: 4, nicSelector: {pfNames: [ens2]}, "
	for _, c := range []struct {
		spec    string
		outcome outcome
		want    string
	}{
		{port + "mtu: 9000, externallyManaged: true", loses, "spec.mtu: "},
		{port + "mtu: 10", refuses, "must be from 68 to 65535"},
		{"numVfs: 4, mtu: 9000, nicSelector: {pfNames: ['ens1#2-3']}", loses, "good asks for the MTU 1500 on the same PF"},
		{port + "eSwitchMode: switchdev", loses, "spec.eSwitchMode: "},
		{port + "bridge: {ovs: {}}", loses, "spec.bridge: "},
		{port + "vdpaType: vhost", loses, "spec.vdpaType: "},
		{port + "linkType: eth", warns, "spec.linkType: "},
		{port + "deviceType: vfio-pci", warns, "the IOMMU must be on"},
		{port + "externallyManaged: true", warns, "no HostSetup is printed"},
		{port + "numVFs2: 1", warns, "spec.numVFs2: is ignored"},
		{port + "deviceType: vfio", refuses, "must be netdevice or vfio-pci"},
		{port + "linkType: fc", refuses, "must be eth or ib"},
		{port + "priority: 100", refuses, "must be from 0 to 99"},
		{"numVfs: 2000, nicSelector: {pfNames: [ens2]}", refuses, "must be from 0 to 1024"},
		{"numVfs: 4, nicSelector: {rootDevices: [ens2]}", refuses, "its HostSetup would be invalid"},
		{"numVfs: 4, nicSelector: {}", refuses, "needs a vendor"},
		{"numVfs: 0, nicSelector: {deviceID: '1000'}", warns, "spec.numVfs: is 0"},
		{"numVfs: 4, nicSelector: {vendor: 15b3}", warns, "NUM_OF_VFS"},
		{"numVfs: 4, nicSelector: {netFilter: a}", loses, "netFilter: its policy is left out"},
		{"numVfs: 4, nicSelector: {deviceID: '1234'}", loses, "supported-nic-ids"},
		{"numVfs: 4, nicSelector: {deviceID: '1234', pfNames: [ens2]}", warns, "deviceID: is the PFs' ID"},
		{"numVfs: 4, nicSelector: {vendor: '14e4'}, deviceType: vfio-pci", loses, "would bind the PFs"},
		{"numVfs: 8, nicSelector: {pfNames: ['ens1#2-7']}", loses, "good asks for 4 VFs of the same PF"},
		{"numVfs: 8, nicSelector: {vendor: '8086'}", loses, "good asks for 4 VFs of the same PF"},
		{"numVfs: 4, nicSelector: {pfNames: ['ens1#1-3']}, deviceType: vfio-pci", loses, "another driver for the same VFs"},
		{"numVfs: 4, nicSelector: {pfNames: ['ens1#2-3']}, deviceType: vfio-pci", warns, "IOMMU"},
		{"numVfs: 8, nicSelector: {pfNames: [ens1]}, nodeSelector: {pool: b}", warns, ""},
	} {
		importOperator(t, nodePolicy("good", good)+nicTable+nodePolicy("x", "resourceName: x, "+c.spec)).ends(c.outcome, c.want)
	}
	run(t, nodePolicy("good", good), sriov).ends(refuses, "openshift.io unless it is set")
	importOperator(t, strings.Repeat(nodePolicy("good", good), 257)).ends(refuses, "the limit of 256")

	// What the operator's namespace has besides.
	got := importOperator(t, nodePolicy("good", good)+nodePolicy("default", "numVfs: 0")+
		`---
{kind: ConfigMap, metadata: {name: device-plugin-config}, data: {n1: '{"resourceList": [{"resourceName": "good", "selectors": {}}]}'}}`)
	got.says("default is skipped", "is imported in its place")
	if got.outcome != warns || strings.Count(fmt.Sprint(got.objects), "DevicePolicy") != 1 {
		t.Errorf("it %s, with %s", got.outcome, got.objects)
	}
}

func TestImportGivesANodePolicyTheOperatorsDefaults(t *testing.T) {
	importOperator(t, nodePolicy("a", "resourceName: a, numVfs: 2, externallyManaged: true, linkType: ib, nicSelector: {pfNames: [ib0]}")).yields(`
{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: a},
  spec: {resourceName: a.io/a, devices: [{pci: {classes: ["02"], physicalFunctions: [ib0], linkTypes: [infiniband], rdma: true}}]}}`)
}
