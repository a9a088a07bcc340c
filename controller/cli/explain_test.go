package cli_test

import (
	"fmt"
	"strings"
	"testing"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/rig"
)

func TestExplain(t *testing.T) {
	t.Parallel()
	r := threeNodes(t)
	addTracer(r)
	r.PatchNode("old", "spec: {taints: [{key: example.com/repair, effect: NoSchedule}]}")
	r.ApplyYAML(rulesOf("pci", `{name: gpu, labels: {gpu: "true"}, matchAny: [
  {matchFeatures: [{feature: pci.device, matchExpressions: {vendor: {op: In, value: [10de]}}}]},
  {matchFeatures: [{feature: usb.device, matchExpressions: {vendor: {op: Exists}}}]}]}, {name: late, labels: {late: "true"}}`))

	t.Run("node", func(t *testing.T) {
		r := &rig.Rig{T: t, Client: r.Client, Server: r.Server}
		for arguments, want := range map[string]string{
			"new example.com/new": `new has the label example.com/new=true
  rule "new" of cpu sets it, by matchFeatures`,
			"old example.com/slots": `old lacks the resource example.com/slots
  rule "new" of cpu does not match: matchFeatures[0]: cpu.model has family="6", which fails Gt`,
			"old then": `old lacks the label feature.node.kubernetes.io/then
  rule "then" of cpu does not match: matchFeatures[0]: rule.matched has no example.com/new`,
			"old gpu": `old lacks the label feature.node.kubernetes.io/gpu
  rule "gpu" of pci does not match: matchAny[0].matchFeatures[0]: no instance of pci.device passes In on vendor; matchAny[1].matchFeatures[0]: the node has no feature usb.device`,
			"old late": `old lacks the label feature.node.kubernetes.io/late
  rule "late" of pci sets it, by matching every node
  the controller has yet to write +label feature.node.kubernetes.io/late=true; if that lasts, run kubectl nodefit doctor`,
			"silent example.com/new": `silent lacks the label example.com/new
  the node's NodeFeature is missing, so rules leave it as it is`,
			"old example.com/repair": `old has the taint example.com/repair:NoSchedule=
  no rule, policy or agent names it, so it is somebody else's`,
			"new ready.nodefit.io/tracer": `new lacks the label ready.nodefit.io/tracer
  NodeAgent tracer: it is wanted there through the selector {example.com/new=true}, and its pod is not ready`,
			"old nothing": "old does not have nothing, and no rule, policy or agent names it.",
		} {
			on(r, "explain node "+arguments).prints(want)
		}
		on(r, "explain node absent key").fails(`"absent" not found`)
	})

	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: zigbee}, spec: {devices: [{virtual: {}}]}}
---
{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: new}, status: {devices: 1, healthy: 1, holdersKnown: true,
  resources: [{name: nodefit.io/zigbee, policy: zigbee, registered: true, devices: [{id: a, healthy: true, shares: 1}]}]}}`)
	r.PatchNode("new", "status: {capacity: {nodefit.io/zigbee: 1}, allocatable: {nodefit.io/zigbee: 1}}")
	addPod(r, "holder", "", "nodeName: new", "limits: {nodefit.io/zigbee: 1}")
	addPod(r, "second", "", "", "limits: {nodefit.io/zigbee: 1}")
	on(r, "explain pod second").prints(`
It has no node. The scheduler says: nothing yet

On new:
  insufficient nodefit.io/zigbee
 | DevicePolicy zigbee has 1 of 1 devices healthy there
 | nodefit.io/zigbee is held by default/holder

On old:
  untolerated taint example.com/repair:NoSchedule
  insufficient nodefit.io/zigbee
 | DevicePolicy zigbee may not be served there, since the node's NodeDevices is missing

On silent:
  insufficient nodefit.io/zigbee
 | DevicePolicy zigbee may not be served there, since the node's NodeDevices is missing`)

	addPod(r, "steered", "", `schedulingGates: [{name: nodefit.io/architecture}], tolerations: [{operator: Exists}], affinity: {nodeAffinity: {
  requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: ready.nodefit.io/tracer, operator: Exists}]}]}}}`, "")
	on(r, "explain pod steered").prints(`
It waits for nodefit to look its images up. If that outlasts the deadline, the controller is down.

On old, silent:
  the node affinity requires ready.nodefit.io/tracer Exists
 | NodeAgent tracer: no entry of spec.nodes picks the node

On new:
  the node affinity requires ready.nodefit.io/tracer Exists
 | NodeAgent tracer: it is wanted there through the selector {example.com/new=true}, and its pod is not ready`)
	on(r, "explain pod holder").prints(`
It is Pending on new.

On new:
  it fits by labels, taints, resources and ports; volumes, pod affinity and spread are not checked`)
	on(r, "explain pod holder -n other").fails("not found")

	r.PatchNode("old", `metadata: {labels: {run.nodefit.io/tracer: "true"}}`)
	addPod(r, "big", "", "nodeName: old", "requests: {cpu: 500m}")
	on(r, "explain pod big").prints(`
It is Pending on old.

On old:
  it fits by labels, taints, resources and ports; volumes, pod affinity and spread are not checked`) // It is past the NoSchedule taint.
	on(r, "explain daemonset tracer").prints(`
NODES | WANT TO RUN | SHOULD SCHEDULE | SHOULD CONTINUE | REASON
new | true | true | true | -
old | true | false | true | untolerated taint example.com/repair:NoSchedule, insufficient cpu
silent | false | false | false | the node lacks the label run.nodefit.io/tracer=true`)
}

func TestExplainAPodThatWantsDevicesThroughDRA(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", nil)
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: zigbee}, spec: {api: DRA, devices: [{virtual: {}}]}}
---
{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n1}, status: {devices: 1, healthy: 1, holdersKnown: true,
  resources: [{name: nodefit.io/zigbee, policy: zigbee, dra: true, registered: true, devices: [{id: a, healthy: true, shares: 1,
    holders: [{namespace: default, pod: holder, container: c, claim: first, shares: 1}]}]}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {namespace: default, name: second},
  spec: {devices: {requests: [{name: stick, exactly: {deviceClassName: zigbee.nodefit.io}}]}}}`)
	addPod(r, "by-claim", "", "resourceClaims: [{name: stick, resourceClaimName: second}]", "claims: [{name: stick}]")
	addPod(r, "by-name", "", "", "limits: {nodefit.io/zigbee: 1}")
	on(r, "explain pod by-claim").prints(`
It has no node. The scheduler says: nothing yet

On n1:
  insufficient nodefit.io/zigbee through DRA
 | DevicePolicy zigbee has 1 of 1 devices healthy there
 | nodefit.io/zigbee is held by default/holder`)
	on(r, "devices -o wide").prints(`
NODE | RESOURCE | DEVICE | USED | HOLDERS | HEALTH | LOSSES | POLICY | NUMA | FILES
n1 | nodefit.io/zigbee | a | 1/1 | default/holder/c (claim first) | Healthy | 0 | zigbee | - | -`)

	r.StartController()
	awaitOutput(r, "explain pod by-name", `
It has no node. The scheduler says: nothing yet

On n1:
  nodefit.io/zigbee is served through DRA, and the cluster does not have the feature gate DRAExtendedResource, so pods need a ResourceClaim of the DeviceClass zigbee.nodefit.io`)
}

func TestExplainAClaimThatNoNodeCanServe(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", nil)
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: zigbee}, spec: {api: DRA, devices: [{virtual: {}}]}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {namespace: default, name: stick},
  spec: {devices: {requests: [{name: stick, exactly: {deviceClassName: zigbee.nodefit.io}}]}}}`)
	addPod(r, "by-claim", "", "resourceClaims: [{name: stick, resourceClaimName: stick}]", "claims: [{name: stick}]")
	expect := func(obstacle string) {
		t.Helper()
		if got := on(r, "explain pod by-claim").stdout; !strings.Contains(got, "On n1:\n  "+obstacle+"\n") {
			t.Errorf("got\n%s\nwant the obstacle %q", got, obstacle)
		}
	}
	expect("insufficient nodefit.io/zigbee through DRA")

	claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "stick"}}
	r.Must(r.Status().Patch(t.Context(), claim, client.RawPatch(types.MergePatchType, []byte(`{"status": {"allocation": {"devices": {"results": [
		{"request": "stick", "driver": "nodefit.io", "pool": "n2/zigbee.nodefit.io", "device": "a"}]}}}}`))))
	expect("the claim stick already has a device on n2")
}

func TestExplainTheSelectorsOfAClaim(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", nil)
	r.ApplyYAML(`{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: sticks}, spec: {}}
---
{apiVersion: resource.k8s.io/v1, kind: ResourceSlice, metadata: {name: n1}, spec: {driver: nodefit.io, nodeName: n1,
  pool: {name: n1/sticks, generation: 1, resourceSliceCount: 1},
  devices: [{name: a, attributes: {serial: {string: A}}}, {name: b, attributes: {serial: {string: B}}}]}}`)
	addClaim := func(name, class, selector string) {
		r.ApplyYAML(fmt.Sprintf(`{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {namespace: default, name: %s}, spec: {devices: {requests: [
  {name: stick, exactly: {deviceClassName: %s, selectors: [{cel: {expression: 'device.attributes["nodefit.io"].%s'}}]}}]}}}`, name, class, selector))
	}
	addClaim("holder", "sticks", `serial == "A"`)
	holder := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "holder"}}
	r.Must(r.Status().Patch(t.Context(), holder, client.RawPatch(types.MergePatchType, []byte(`{"status": {"allocation": {"devices": {"results": [
		{"request": "stick", "driver": "nodefit.io", "pool": "n1/sticks", "device": "a"}]}}}}`))))

	for _, c := range []struct{ name, class, selector, want string }{
		{"free", "sticks", `serial == "B"`, "it fits"},
		{"held", "sticks", `serial == "A"`, "the devices that match its claims are not free\n    a of n1/sticks is allocated to the claim default/holder"},
		{"absent", "sticks", `serial == "C"`, "no devices match the selectors and constraints of its claims"},
		{"misspelled", "sticks", `serail == "B"`, "no such key: serail"},
		{"classless", "stick", `serial == "B"`, "there is no DeviceClass stick"},
	} {
		addClaim(c.name, c.class, c.selector)
		addPod(r, c.name, "", "resourceClaims: [{name: stick, resourceClaimName: "+c.name+"}]", "claims: [{name: stick}]")
		if got := on(r, "explain pod "+c.name).stdout; !strings.Contains(got, c.want) {
			t.Errorf("%s: got\n%s\nwant %q", c.name, got, c.want)
		}
	}
}
