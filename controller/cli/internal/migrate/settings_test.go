package migrate_test

import (
	"strings"
	"testing"

	"github.com/nodefit/nodefit/controller/cli/internal/migrate"
)

func TestImportCarriesEveryField(t *testing.T) {
	const head = "{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: a-b}, spec: "
	run(t, `
kind: ConfigMap
metadata: {name: mine}
data:
  other.yaml: "devices: [`+fuse+`]"
  script: "a: b: c"
  mine.yaml: |
    domain: file.example.com
    devices:
    - name: " a-b "
      groups:
      - count: 2
        paths:
        - {path: /dev/a, mountPath: /dev/b, permissions: r}
        - {path: /dev/c, optional: true}
        - {path: /dev/d, mountPath: /e/, type: Mount, readOnly: true}
      - usb: [{vendor: 0x0BDA, product: 2838, serial: 0001}]
`+daemonSet("image: squat/generic-device-plugin, args: [--config, /etc/mine.yaml], env: [{name: DOMAIN, value: env.example.com}]",
		`volumes: [{configMap: {name: mine}}], nodeSelector: {pool: a}, affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
		{nodeSelectorTerms: [{matchExpressions: [{key: k, operator: Exists}]}]}}}`), generic).yields(head + `{
  resourceName: env.example.com/a-b, shares: 2, mounts: [{hostPath: /dev/d, containerPath: /e/d, readOnly: true}],
  nodeSelector: {matchLabels: {pool: a}, matchExpressions: [{key: k, operator: Exists}]},
  devices: [
    {paths: [{path: /dev/a, containerPath: /dev/b, permissions: r}, {path: /dev/c, optional: true, permissions: rwm}]},
    {usb: {vendors: ["0bda"], products: ["2838"], serials: ["0001"]}, expose: [raw], shares: 1}]}}`)

	run(t, `{"resourceList": [{"resourceName": "A_b", "excludeTopology": true, "additionalInfo": {"*": {"k": "v"}}, "selectors": {
  "vendors": ["8086"], "devices": ["1e10"], "drivers": ["d"], "pciaddresses": ["0000:01:00.1"], "rootDevices": ["0000:01:00.0#1"],
  "linkTypes": ["ether"], "isRdma": true, "needVhostNet": true}}]}
`+daemonSet("name: kube-sriovdp, args: [--resource-prefix=example.com]", ""), sriov).yields(head + `{
  resourceName: example.com/A_b, devices: [{pci: {classes: ["02"], vendors: ["8086"], devices: ["1e10"], drivers: [d], addresses: ["0000:01:00.1"],
  physicalFunctions: ["0000:01:00.0#1"], linkTypes: [ether], rdma: true, vhostNet: true, excludeTopology: true, additionalInfo: {"*": {k: v}}}}]}}`)
}

func TestImportNamesWhatDiffers(t *testing.T) {
	groups := func(list string) string {
		return "domain: a.io\ndevices:\n- " + fuse + "\n- name: xy\n  groups: [" + list + "]\n"
	}
	pool := func(fields string) string {
		return "resourceList:\n- {resourcePrefix: a.io, resourceName: good, selectors: {}}\n- {resourcePrefix: a.io, resourceName: x, " + fields + "}\n"
	}
	const stick = `{vendor: "1", product: "2", serial: s}`
	for _, c := range []struct {
		tool    tool
		content string
		outcome outcome
		want    string
	}{
		{generic, "devices: [" + fuse + "]", refuses, "squat.ai up to 0.1.0 and devic.es from 0.2.0"},
		{generic, daemonSet("args: [--device, '"+fuse+"']", ""), refuses, "with --domain"},
		{withDomain(migrate.GenericDevicePlugin, "b.io"), groups("{paths: [{path: /dev/a}]}"), warns, "<stdin>:1: domain: --domain replaces a.io"},
		{withDomain(migrate.GenericDevicePlugin, "kubernetes.io"), "devices: [" + fuse + "]", refuses, "is not an extended resource name"},
		{generic, "kind: Service", refuses, "found no resource"},
		{generic, groups("{paths: [{path: /dev/a, mountpth: /b}]}"), warns, `<stdin>:5: devices[1].groups[0].paths[0].mountpth: is ignored: unknown field; did you mean "mountPath"?`},
		{generic, groups("{count: 20000, paths: [{path: /dev/a}]}"), warns, "becomes 10000"},
		{generic, groups("{count: -1, paths: [{path: /dev/a}]}"), refuses, "may not be negative"},
		{generic, groups("{paths: [{path: /devices/a}]}"), warns, "plugin.allowPaths"},
		{generic, groups("{paths: [{path: /dev/a*}, {path: /dev/b, limit: 4}]}"), warns, "no longer limits its group to 4"},
		{generic, groups("{paths: [{path: /dev/a*}, {path: /dev/b*, limit: 4}]}"), warns, "there may be fewer"},
		{generic, groups("{paths: [{path: /dev/a*}, {path: /dev/b*, optional: true}]}"), warns, "no longer limit the number"},
		{generic, groups("{paths: [{path: /dev/a}, {path: /dev/b*, optional: true}]}"), warns, "is now one device"},
		{generic, groups("{paths: [{path: /dev/a}]}, {paths: [{path: /dev/b, type: Mount}]}"), warns, "one set of mounts"},
		{generic, groups("{count: 9000, paths: [{path: /dev/a, type: Mount}]}, {count: 9000, paths: [{path: /dev/a, type: Mount}]}"), warns, "groups[1].count: becomes 10000"},
		{generic, groups("{paths: [{path: /dev/a*, type: Mount}]}"), loses, "a mount cannot be a glob"},
		{generic, groups("{paths: [{path: /dev/a, type: Mount, optional: true}]}"), loses, "a mount cannot be optional"},
		{generic, groups("{paths: [{path: /dev/a, type: mount}]}"), refuses, "must be Device or Mount"},
		{generic, groups("{usb: [{vendor: '1', product: '2'}]}"), warns, "each is now a device of its own"},
		{generic, groups("{usb: [{vendor: 0bda, product: 2838, serial: s}]}"), warns, "2838 is read as hex"},
		{generic, groups("{usb: [" + stick + "]}, {usb: [" + stick + "]}"), warns, "only one of them will have it"},
		{generic, groups("{usb: [{vendor: '1'}]}"), refuses, "products[0]"},
		{generic, groups("{usb: [" + stick + "], paths: [{path: /dev/a}]}"), refuses, "either paths or usb"},
		{generic, groups("{paths: [{path: /dev/a}]}") + "---\n" + groups("{paths: [{path: /dev/b}]}"), loses, "a.io/xy is defined twice"},
		{generic, groups("{paths: [{path: /dev/a}]}") + "---\nvalues: {}", loses, "<stdin>:7: is neither"},
		{generic, groups("{paths: [{path: /dev/a}]}") + daemonSet("args: [--device, '"+fuse+"']", ""), warns, "beside --device flags"},
		{generic, "kind: ConfigMap\ndata:\n  c: |\n    devices:\n    - groups: b: c", refuses, "<stdin>:5: data.c: is not valid YAML"},
		{generic, daemonSet("args: [--domain=a.io, --device, '"+fuse+"']",
			"affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{}, {}]}}}"), loses, "select more nodes"},
		{sriov, "resourceList: [{resourceName: x, selectors: {}}]", refuses, "with --domain"},
		{sriov, pool("selectors: {vendors: ['8086'], ddpProfiles: [GTP]}"), loses, "<stdin>:3: resourceList[1].selectors[0]: is left out of x"},
		{sriov, pool("deviceType: auxNetDevice, selectors: {vendors: [15b3]}"), refuses, "types"},
		{sriov, pool("deviceType: gpu"), refuses, "must be netDevice"},
		{sriov, pool(""), refuses, "selectors: is required"},
		{sriov, pool("selectors: {}") + daemonSet("name: sriovdp, args: [--use-cdi]", ""), warns, "CDI is used where the runtime has it on"},
		{nfd, "kind: Service", refuses, "found no settings"},
		{nfd, "core:\n  labelSources: [cpus]", refuses, `<stdin>:2: core.labelSources[0]: "cpus"`},
		{nfd, "core: {}\n---\ncore: {}", refuses, "2 sets of settings for nfd-worker"},
		{nfd, "sources: {custom: [{name: old, matchOn: [{pciIds: {}}]}]}", loses, "sources.custom[0].matchOn[0].pciIds: its rule is left out"},
		{nfd, "- {name: old, matchOn: [{nodename: ['(']}]}", loses, "[0].matchOn: its rule is left out"},
		{nfdRules, "- {name: old, matchOn: [], labels: {a: b}}", warns, "[0].labels: is ignored"},
		{nfdRules, "- {name: old, matchOn: [{kConfig: [X86=y]}]}", warns, "may match other nodes"},
		{nfd, daemonSet("command: [nfd-worker, -oneshot], env: [{name: A}]", "hostPID: true"), warns, "are skipped: -oneshot, $A, hostPID"},
		{nfd, daemonSet("command: [nfd-worker]", "nodeSelector: {a: b}"), warns, "nodeSelector and affinity are skipped"},
		{sriov, pool("deviceType: accelerator, selectors: {pfNames: [a]}"), warns, "pfNames: is ignored"},
		{sriov, pool("selectors: {pfNames: ['a#1', 'a#2']}"), warns, "pfNames[1]: is ignored"},
		{generic, groups("{paths: [{path: /dev/a}]}") + "listen: ':1'", warns, "listen: is skipped"},
		{generic, groups("{paths: [{path: /dev/a}]}") + "device: [" + fuse + "]", warns, "device: is ignored"},
		{generic, groups("{paths: [{path: /dev/a, readOnly: true}]}"), warns, "readOnly: is ignored"},
		{generic, groups("{paths: [{path: '/dev/${STICK}'}]}"), loses, "${STICK} is not expanded"},
		{generic, groups("{paths: [{path: /dev/a}]}") + "---\ndomain: b.io", warns, "<stdin>:7: is skipped: it defines no device"},
		{generic, groups("{paths: [{path: /dev/a}]}") + "---\n{kind: Service, metadata: {name: web}}", warns, "<stdin>:7: Service web is skipped"},
		{generic, "{kind: ConfigMap, data: {b: x, a: '{domain: a.io, devices: [" + fuse + "]}'}}", warns, "and are skipped: b"},
		{nfd, "sources: {custom: [{name: a, labelsTemplate: '{{'}]}", loses, "sources.custom[0].labelsTemplate: its rule is left out"},
		{nfd, daemonSet("command: [nfd-master, -feature-gates=DisableAutoPrefix=true]", ""), loses, "DisableAutoPrefix"},
		{nfd, daemonSet("command: [nfd-master, -resync-period=soon]", ""), refuses, "<stdin>:2: resyncPeriod"},
		{nfd, daemonSet("command: [sh, -c, nfd-worker -no-publish]", ""), loses, "started by a shell"},
		{nfd, daemonSet("command: [nfd-worker]", "volumes: [{configMap: {name: conf}}]"), loses, "ConfigMap conf, which is not among the files"},
		{nfd, daemonSet("command: [nfd-worker], volumeMounts: [{mountPath: /etc/custom.d/a}]", ""), loses, "custom.d"},
	} {
		got := run(t, c.content, c.tool)
		got.ends(c.outcome, c.want)
		if strings.Contains(strings.TrimSpace(got.said), "\n") {
			t.Errorf("%s\nhas it say more than one thing:\n%s", c.content, got.said)
		}
	}
}

func TestImportTranslatesEverySRIOVSelector(t *testing.T) {
	for pool, want := range map[string]string{
		`selectors: {pfNames: ["a#0-1", "a#2"], rootDevices: ["0000:01:00.0"]}`:                   `{"pci":{"classes":["02"],"physicalFunctions":["a#0-1"],"rootDevices":["0000:01:00.0"]}}`,
		`selectors: {acpiIndexes: ["101"], pKeys: ["0x8001"], vdpaType: vhost}`:                   `{"pci":{"acpiIndexes":["101"],"classes":["02"],"pKeys":["0x8001"],"vdpaType":"vhost"}}`,
		`deviceType: accelerator, selectors: {acpiIndexes: ["7"], pfNames: [a]}`:                  `{"pci":{"acpiIndexes":["7"],"classes":["12"]}}`,
		`deviceType: auxNetDevice, selectors: {auxTypes: [sf], pfNames: ["a#1-8"], isRdma: true}`: `{"auxiliary":{"parents":["a#1-8"],"rdma":true,"types":["sf"]}}`,
	} {
		run(t, "resourceList: [{resourceName: x, "+pool+"}]", withDomain(migrate.SRIOV, "a.io")).yields(policyOf("x", "resourceName: a.io/x, devices: ["+want+"]"))
	}
}
