package explain_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/runtime"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/explain"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/testing/literal"
)

func clusterOf(objects ...runtime.Object) *forecast.ClusterState {
	f := fleet.New(fleet.Clients{}, fleet.Install{Namespace: "nodefit", WithFeatures: true})
	for _, object := range objects {
		f.Put(object)
	}
	return &forecast.ClusterState{Fleet: f, Config: config.Default(), Pods: encoded.Pods{}}
}

func nodeNamed(t *testing.T, name string) *corev1.Node {
	t.Helper()
	return literal.Parse[corev1.Node](t, "metadata: {name: "+name+"}, status: {allocatable: {pods: 10}}")
}

// only returns a list of one node.
func only(t *testing.T, n *corev1.Node) []encoded.Node {
	t.Helper()
	data, err := n.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	kept, err := encoded.NewNode(data)
	if err != nil {
		t.Fatal(err)
	}
	return []encoded.Node{kept}
}

func TestWhyRulesDoNotSetALabel(t *testing.T) {
	cs := clusterOf(
		literal.Parse[nfd.NodeFeature](t, `metadata: {namespace: nodefit, name: old, labels: {nfd.node.kubernetes.io/node-name: old}},
  spec: {features: {instances: {pci.device: {elements: [{attributes: {vendor: "8086"}}]}}}}`),
		literal.Parse[nfd.NodeFeatureRule](t, `metadata: {name: r}, spec: {rules: [
  {name: gpu, labels: {gpu: "true"}, matchAny: [
    {matchFeatures: [{feature: pci.device, matchExpressions: {vendor: {op: In, value: [10de]}}}]},
    {matchFeatures: [{feature: usb.device, matchExpressions: {vendor: {op: Exists}}}]}]},
  {name: then, labels: {then: "true"}, matchFeatures: [{feature: rule.matched, matchExpressions: {gpu: {op: IsTrue}}}]}]}`))
	for _, c := range []struct{ node, key, want string }{
		{"old", "gpu", `rule "gpu" of r does not match: matchAny[0].matchFeatures[0]: no instance of pci.device passes In on vendor; ` +
			"matchAny[1].matchFeatures[0]: the node has no feature usb.device"},
		{"old", "then", `rule "then" of r does not match: matchFeatures[0]: rule.matched has no gpu`},
		{"silent", "gpu", "the node's NodeFeature is missing, so rules leave it as it is"},
	} {
		items := explain.Key(cs, node.NewState(nodeNamed(t, c.node)), c.key)
		if len(items) != 1 || items[0].Value != nil || !slices.Equal(items[0].Reasons, []string{c.want}) {
			t.Errorf("%s of %s: got %+v, want %s", c.key, c.node, items, c.want)
		}
	}
}

// claimOf returns a claim for one device, as the API server completes it.
func claimOf(t *testing.T, class, selectors string) resourcev1.ResourceClaim {
	t.Helper()
	return *literal.Parse[resourcev1.ResourceClaim](t, fmt.Sprintf(`metadata: {namespace: default, name: stick}, spec: {devices: {requests: [
  {name: stick, exactly: {deviceClassName: %s, allocationMode: ExactCount, count: 1, selectors: [%s]}}]}}`, class, selectors))
}

func allocated(t *testing.T, claim resourcev1.ResourceClaim, pool string) resourcev1.ResourceClaim {
	t.Helper()
	claim.Status.Allocation = literal.Parse[resourcev1.AllocationResult](t, "devices: {results: [{request: stick, driver: nodefit.io, pool: "+pool+", device: a}]}")
	return claim
}

func TestAClaimThatNoNodeCanServe(t *testing.T) {
	n1 := nodeNamed(t, "n1")
	cs := clusterOf(n1, literal.Parse[v1alpha1.DevicePolicy](t, "metadata: {name: zigbee}, spec: {api: DRA, devices: [{virtual: {}}]}"))
	pod := literal.Parse[corev1.Pod](t, "metadata: {namespace: default, name: p}, spec: {resourceClaims: [{name: stick, resourceClaimName: stick}]}")
	claim := claimOf(t, "zigbee.nodefit.io", "")
	for want, claim := range map[string]resourcev1.ResourceClaim{
		"insufficient nodefit.io/zigbee through DRA": claim,
		"the claim stick already has a device on n2": allocated(t, claim, "n2/zigbee.nodefit.io"),
	} {
		dra := explain.DRA{Claims: []resourcev1.ResourceClaim{claim}}
		if got := explain.Pod(cs, only(t, n1), pod, dra).Groups[0].Result.Obstacles; !slices.Equal(got, []string{want}) {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestLimitsThatNeedAClaimAreListedByName(t *testing.T) {
	n1 := nodeNamed(t, "n1")
	objects := []runtime.Object{n1}
	dra := explain.DRA{Resources: map[string][]v1alpha1.Resource{}}
	var limits, want []string
	for name := range strings.FieldsSeq("a b c d e f g h i j") {
		resource := "nodefit.io/" + name
		objects = append(objects, literal.Parse[v1alpha1.DevicePolicy](t, "metadata: {name: "+name+`}, spec: {api: DRA, devices: [{virtual: {}}]},
  status: {conditions: [{type: ExtendedResource, status: "False", message: pods need a claim}]}`))
		dra.Resources["n1"] = append(dra.Resources["n1"], v1alpha1.Resource{Name: resource})
		limits = append(limits, resource+": 1")
		want = append(want, resource+" is served through DRA, and pods need a claim")
	}
	pod := literal.Parse[corev1.Pod](t, "spec: {containers: [{name: main, resources: {limits: {"+strings.Join(limits, ", ")+"}}}]}")
	if got := explain.Pod(clusterOf(objects...), only(t, n1), pod, dra).Groups[0].Result.Obstacles; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTheSelectorsOfAClaim(t *testing.T) {
	var inventory explain.Inventory
	inventory.Classes.Items = append(inventory.Classes.Items, *literal.Parse[resourcev1.DeviceClass](t, "metadata: {name: sticks}"))
	inventory.Slices.Items = append(inventory.Slices.Items, *literal.Parse[resourcev1.ResourceSlice](t, `metadata: {name: n1}, spec: {driver: nodefit.io, nodeName: n1,
  pool: {name: n1/sticks, generation: 1, resourceSliceCount: 1},
  devices: [{name: a, attributes: {serial: {string: A}}}, {name: b, attributes: {serial: {string: B}}}]}`))
	holder := allocated(t, claimOf(t, "sticks", ""), "n1/sticks")
	holder.Name = "holder"
	inventory.Claims.Items = append(inventory.Claims.Items, holder)

	for _, c := range []struct{ class, selector, want string }{
		{"sticks", `serial == "B"`, "{[] []}"},
		{"sticks", `serial == "A"`, "[the devices that match its claims are not free] [a of n1/sticks is allocated to the claim default/holder]"},
		{"sticks", `serial == "C"`, "no devices match the selectors and constraints of its claims"},
		{"sticks", `serail == "B"`, "no such key: serail"},
		{"stick", `serial == "B"`, "there is no DeviceClass stick"},
	} {
		claim := claimOf(t, c.class, `{cel: {expression: 'device.attributes["nodefit.io"].`+c.selector+`'}}`)
		fits, err := inventory.Try(t.Context(), []resourcev1.ResourceClaim{claim}, only(t, nodeNamed(t, "n1")))
		if got := fmt.Sprint(fits["n1"]); err != nil || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %v and %s, want %s", c.selector, err, got, c.want)
		}
	}
}
