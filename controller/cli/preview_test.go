package cli_test

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	"github.com/nodefit/nodefit/mocks/stubruntime"
)

func objectOf(kind, name, spec string) string {
	return fmt.Sprintf("{apiVersion: nodefit.io/v1alpha1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
}

// sticks returns the policy for serial sticks, with further fields for its entry and its spec.
func sticks(entry, spec string) string {
	return objectOf("DevicePolicy", "sticks", "nodeSelector: {matchLabels: {pool: edge}}, devices: [{usb: {vendors: ['10c4']}, expose: [tty], "+entry+"}], "+spec)
}

// edgeNodes has the machine a, with two sticks and the pod default/hub, and b, which has none. It also returns a.
func edgeNodes(t *testing.T) (*rig.Rig, machine) {
	t.Helper()
	r := rig.New(t)
	withSticks := fakehost.Unprepared(t)
	withSticks.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	withSticks.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	r.AddNode("a", map[string]string{"pool": "edge"})
	r.AddNode("b", map[string]string{"pool": "edge"})
	a := startMachine(r, "a", withSticks)
	startMachine(r, "b", fakehost.Unprepared(t))
	addPod(r, "hub", "ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: hub, uid: u, controller: true}]", "nodeName: a", "limits: {nodefit.io/sticks: 1}")
	r.StartController()
	return r, a
}

func TestPlanAsksTheNodes(t *testing.T) {
	t.Parallel()
	r, a := edgeNodes(t)
	plan := func(flags, manifest string) result { return on(r, "plan --timeout 1m -f "+file(t, manifest)+" "+flags) }
	// settled waits until the nodes have their labels, so that no other change is due.
	settled := func(manifest, want string) {
		t.Helper()
		rig.Await(r, strings.TrimSpace(want), func() string { return plan("", manifest).columns() })
	}
	const none = "Note: DevicePolicy sticks: no USB device matches spec.devices[0] (on b)"

	settled(sticks("", ""), `
CHANGE | COUNT | NODES
+device nodefit.io/sticks usb:A | 1 | a
+device nodefit.io/sticks usb:B | 1 | a
+label device.nodefit.io/sticks=true | 1 | a
`+none)
	plan("--delete", sticks("", "")).fails("DevicePolicy sticks does not exist")
	r.ApplyYAML(sticks("", ""))
	settled(sticks("", ""), "No node would change.\n"+none)

	_, err := a.Await(t.Context(), "nodefit.io/sticks", func(listed stubkubelet.Resource) bool { return len(listed.Healthy()) == 2 })
	r.Must(err)
	_, err = a.Allocate(t.Context(), "nodefit.io/sticks", "usb:A")
	r.Must(err)
	a.runtime.Run(stubruntime.Container{ // The pod's UID and the container's name are those in the stub kubelet's checkpoint.
		Pod: stubruntime.Pod{UID: "pod", Namespace: "default", Name: "hub"}, Name: "container",
		Devices: []stubruntime.Device{{Path: "/dev/ttyUSB0", Type: "c", Major: 188}},
	})
	r.Must(a.Checkpoint(map[string][]string{"nodefit.io/sticks": {"usb:A"}}))
	rig.Await(r, true, func() bool { return strings.Contains(on(r, "devices a").stdout, "default/hub") })

	// The held stick is still listed, so the label stays.
	plan("-o wide", strings.Replace(sticks("", "shares: 2"), "vendors: ['10c4']", "serials: [B]", 1)).prints(`
CHANGE | COUNT | NODES
-device nodefit.io/sticks usb:A (/dev/ttyUSB0) | 1 | a
~device nodefit.io/sticks usb:B: shares go from 1 to 2 (/dev/ttyUSB1) | 1 | a

POD | NODE | FATE | REASON
default/hub | a | AtRisk | it holds usb:A of nodefit.io/sticks, which the node no longer offers
` + none)
	const removal = `
CHANGE | COUNT | NODES
-device nodefit.io/sticks usb:A | 1 | a
-device nodefit.io/sticks usb:B | 1 | a
-label device.nodefit.io/sticks | 1 | a

POD | NODE | FATE | REASON
default/hub | a | AtRisk | it holds usb:A of nodefit.io/sticks, which the node no longer offers`
	plan("--delete", sticks("", "")).prints(removal)
	plan("", strings.Replace(sticks("", ""), "edge", "core", 1)).prints(removal)
	// A holder keeps the path that it was given, so no pod is named.
	plan("", sticks("containerPath: /dev/stick", "")).prints(`
CHANGE | COUNT | NODES
~device nodefit.io/sticks usb:A: loses /dev/ttyUSB0; gains /dev/ttyUSB0 as /dev/stick | 1 | a
~device nodefit.io/sticks usb:B: loses /dev/ttyUSB1; gains /dev/ttyUSB1 as /dev/stick | 1 | a
` + none)
	// The list of a policy for other nodes applies to the whole resource.
	plan("", objectOf("DevicePolicy", "core", "resourceName: nodefit.io/sticks, namespaces: [media], nodeSelector: {matchLabels: {pool: core}}, devices: [{virtual: {}}]")).prints(`
No node would change.

POD | NODE | FATE | REASON
default/hub | a | AtRisk | it holds usb:A of nodefit.io/sticks, which its namespace may no longer request`)
	plan("", objectOf("DevicePolicy", "rival", "priority: 1, devices: [{usb: {serials: [A]}}]")).prints(`
CHANGE | COUNT | NODES
+device nodefit.io/rival usb:A: unhealthy: is still held as nodefit.io/sticks, with the ID usb:A, by pod default/hub | 1 | a
+label device.nodefit.io/rival=true | 1 | a
-device nodefit.io/sticks usb:A | 1 | a

POD | NODE | FATE | REASON
default/hub | a | AtRisk | it holds usb:A of nodefit.io/sticks, which the node no longer offers
Note: DevicePolicy sticks: usb:A belongs to policy rival, which has a higher priority, is older, or has an earlier name (on a)
Note: DevicePolicy rival: no USB device matches spec.devices[0] (on b)`)

	refused := plan("", objectOf("DevicePolicy", "secret", "devices: [{paths: [{path: /etc/shadow}]}]"))
	refused.fails("would be refused")
	if got := refused.columns(); !strings.Contains(got, "Refused: DevicePolicy secret: spec.devices[0].paths[0].path") || !strings.HasSuffix(got, "(on a, b)") {
		t.Errorf("it printed\n%s", got)
	}
	plan("", sticks("", "shares: 0")).fails("DevicePolicy sticks: spec.shares")

	hosts := plan("", objectOf("HostSetup", "dpdk", `modules: [vfio-pci, kvm], virtualFunctions: [{pci: {classes: ["02"], vendors: ["8086"]}, count: 2}],
		drivers: [{pci: {physicalFunctions: ["ens0f0#1"]}, driver: vfio-pci}]`))
	hosts.fails("would be refused")
	hosts.warns("Warning: this installation applies no HostSetups, so this is what would happen with the chart's setup.enabled=true")
	if got, want := hosts.columns(), strings.TrimSpace(`
HOSTSETUP | STEP | COUNT | NODES | WAITS FOR
dpdk | load the module vfio_pci | 2 | a, b | -
dpdk | change the VFs of 0000:10:00.0 from 0 to 2 | 2 | a, b | -
dpdk | change the VFs of 0000:11:00.0 from 0 to 2 | 2 | a, b | -
dpdk | bind 0000:10:00.0#1 to vfio-pci | 2 | a, b | -
Refused: HostSetup dpdk: the VFs of 0000:01:00.0 are left alone: the host uses it: the link eno1 carries the default route; a change may reset that link, so it needs allowUplink (on a, b)
Refused: HostSetup dpdk: the module kvm is not loaded: it is not on the list that was allowed at installation (on a, b)`); got != want {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}

	// With host setup on, the modules are those of its DaemonSet.
	const labels = "{app.kubernetes.io/name: nodefit, app.kubernetes.io/component: setup}"
	setController(r, "1", "", "--setup=true")
	r.ApplyYAML(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: nodefit, name: s, labels: ` + labels + `}, spec: {selector: {matchLabels: ` + labels + `},
	  template: {metadata: {labels: ` + labels + `}, spec: {containers: [{name: c, image: i, args: ["--allow-modules=tun,vhost_net,msr"]}]}}}}`)
	plan("", objectOf("HostSetup", "msr", "modules: [msr]")).prints(`
CHANGE | COUNT | NODES
+label nodefit.io/setup=true | 2 | a, b

HOSTSETUP | STEP | COUNT | NODES | WAITS FOR
msr | load the module msr | 2 | a, b | -`)

	// Nothing is left of all those plans.
	var previews v1alpha1.PreviewList
	r.Must(r.List(t.Context(), &previews))
	if len(previews.Items) > 0 {
		t.Errorf("%d Previews are left", len(previews.Items))
	}
	rig.Await(r, 0, func() int {
		var report v1alpha1.NodeDevices
		r.Must(r.Get(t.Context(), client.ObjectKey{Name: "a"}, &report))
		return len(report.Status.Previews)
	})

	// nodefit does not run on this node, so it is not waited for.
	r.AddNode("bare", map[string]string{"pool": "edge"})
	plan("-o yaml", sticks("", "shares: 2")).prints(`
devices:
- change: Changed
  details:
  - shares go from 1 to 2
  hostPaths:
  - /dev/ttyUSB1
  id: usb:B
  node: a
  resource: nodefit.io/sticks
nodes: []
notes:
- message: 'DevicePolicy sticks: usb:A will be shared once the holder that has it
 | to itself has gone'
  nodes:
  - a
- message: 'DevicePolicy sticks: no USB device matches spec.devices[0]'
  nodes:
  - b
pods: []
refusals: []
unanswered:
- bare
unreported:
- bare
unsettled: []`)
}

func TestPlanSaysWhenNodesCannotBeAsked(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("down", map[string]string{"pool": "edge"})
	r.ApplyYAML(reportOf("down", "6") + "\n---\n{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: down}, status: {}}")
	policy, both := file(t, sticks("", "")), file(t, sticks("", "")+"\n---\n"+rulesOf("r", "{name: all, labels: {example.com/a: b}}"))
	const byRules = "CHANGE | COUNT | NODES\n+label example.com/a=b | 1 | down"

	silent := on(r, "plan --timeout 10ms -f "+policy)
	silent.fails("no node has told")
	if !strings.Contains(silent.stdout, "have not answered: down") {
		t.Errorf("it printed\n%s", silent.stdout)
	}
	on(r, "plan --timeout 0 -f "+policy).fails("--timeout is 0s")
	on(r, "plan -f "+file(t, strings.Replace(sticks("", ""), "edge", "core", 1))).warns("Warning: the DevicePolicies and HostSetups select no node")
	var many []string
	for i := range v1alpha1.MaxProposals + 1 {
		many = append(many, objectOf("DevicePolicy", fmt.Sprint("p", i), "devices: [{virtual: {}}]"))
	}
	on(r, "plan -f "+file(t, strings.Join(many, "\n---\n"))).fails("the limit for each kind is 256")
	on(r, "plan -f "+both+" --reports "+file(t, reportOf("down", "6"))).prints(byRules)

	r.ApplyYAML(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: reader}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}
---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: {name: reader},
  roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: reader}, subjects: [{kind: User, name: reader}]}`)
	awaitOutput(r, "plan --as reader -f "+both, byRules)
	on(r, "plan --as reader -f "+policy).fails(`cannot create resource "previews"`)
}
