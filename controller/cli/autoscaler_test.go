package cli_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodefit/nodefit/internal/testing/rig"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
)

func TestAutoscalerForeseesWhatThePluginAdvertises(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for name, spec := range map[string]string{
		"fuse":  "shares: 10, devices: [{paths: [{path: /dev/fuse}]}]",
		"mixed": "nodeSelector: {matchLabels: {pool: a}}, devices: [{virtual: {}, shares: 2}, {paths: [{path: /dev/kvm}]}, {paths: [{path: /dev//kvm}]}]",
		"bad":   "devices: [{virtual: {}}, {virtual: {}}]",
		"gpu":   "shares: 4, devices: [{pci: {classes: ['03']}}]",
		"other": "nodeSelector: {matchLabels: {pool: b}}, devices: [{virtual: {}}]",
		"zoned": "nodeSelector: {matchLabels: {zone: z}}, devices: [{virtual: {}}]",
	} {
		r.ApplyYAML("{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: " + name + "}, spec: {" + spec + "}}")
	}
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeAgent, metadata: {name: tracer}, spec: {daemonSet: {namespace: default, name: d},
	  nodes: [{devicePolicy: fuse}], startupTaint: example.com/starting, workloads: {podSelector: {}, variant: v2}}}
---
{apiVersion: nodefit.io/v1alpha1, kind: NodeAgent, metadata: {name: elsewhere}, spec: {daemonSet: {namespace: default, name: e}, startupTaint: example.com/e}}`)

	zero := on(r, "autoscaler -l pool=a")
	if want := `# Cluster Autoscaler: tag the node group with
#   k8s.io/cluster-autoscaler/node-template/label/device.nodefit.io/fuse=true
#   k8s.io/cluster-autoscaler/node-template/label/device.nodefit.io/mixed=true
#   k8s.io/cluster-autoscaler/node-template/label/ready.nodefit.io/tracer=v2
#   k8s.io/cluster-autoscaler/node-template/label/run.nodefit.io/tracer=true
#   k8s.io/cluster-autoscaler/node-template/resources/nodefit.io/fuse=10
#   k8s.io/cluster-autoscaler/node-template/resources/nodefit.io/mixed=3
# Cluster Autoscaler: have the group's nodes register with these taints, and run it with
#   --startup-taint=example.com/starting
# Karpenter: in the NodePool's spec.template.spec.startupTaints, put
#   - effect: NoSchedule
#     key: example.com/starting
# Karpenter: turn on its NodeOverlay feature gate, and apply
apiVersion: karpenter.sh/v1alpha1
kind: NodeOverlay
metadata:
  name: nodefit-d357809f
spec:
  capacity:
    nodefit.io/fuse: "10"
    nodefit.io/mixed: "3"
  requirements:
  - key: pool
    operator: In
    values:
    - a
`; zero.err != nil || zero.stdout != want {
		t.Errorf("got %v and -want +got:\n%s", zero.err, cmp.Diff(want, zero.stdout))
	}
	zero.warns(`
Warning: DevicePolicy bad is left out, since it is invalid.
Warning: DevicePolicy zoned is left out, since it selects on zone=z. If the pool has such labels, add them to --selector.
Warning: No node of this pool has reported, so rules' output is missing, and device files are taken to exist.
Warning: The pods of NodeAgent tracer require a label that Karpenter cannot foresee. There, give it steer: None.
Warning: What DevicePolicy gpu finds depends on the hardware, and is not counted. Run this again while the pool has a node.`)

	type advice struct{ Resources, Labels, Tags map[string]string }
	foreseen := jsonOf[advice](r, "autoscaler -l pool=a")
	r.AddNode("n1", map[string]string{"pool": "a"})
	kubelet := startMachine(r, "n1", fakehost.MiniPC(t))
	ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
	defer cancel()
	for name, count := range foreseen.Resources {
		_, err := kubelet.Await(ctx, name, func(got stubkubelet.Resource) bool { return fmt.Sprint(len(got.Healthy())) == count })
		r.Must(err)
	}

	t.Log("A node shows what depends on hardware, and on rules.")
	r.ApplyYAML(`{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: r}, spec: {rules: [{name: r,
	  labels: {example.com/fast: "yes"}, extendedResources: {example.com/keys: "7"}, taints: [{key: example.com/special, value: v, effect: NoSchedule}]}]}}`)
	r.StartController("--config", file(t, "enableTaints: true"))
	const prefix = "k8s.io/cluster-autoscaler/node-template/"
	foreseen.Tags[prefix+"resources/nodefit.io/gpu"], foreseen.Tags[prefix+"label/device.nodefit.io/gpu"] = "4", "true"
	foreseen.Tags[prefix+"resources/example.com/keys"], foreseen.Tags[prefix+"label/example.com/fast"] = "7", "yes"
	foreseen.Tags[prefix+"taint/example.com/special"] = "v:NoSchedule"
	rig.Await(r, foreseen.Tags, func() map[string]string { return jsonOf[advice](r, "autoscaler -l pool=a").Tags })
	if labels := jsonOf[advice](r, "autoscaler -l pool=a --feature-labels").Labels; labels["feature.node.kubernetes.io/pci-0300_8086.present"] != "true" {
		t.Errorf("the labels are %v", labels)
	}

	t.Log("Nodes that differ count for what all have.")
	r.AddNode("n2", nil)
	r.AddNode("unreported", nil)
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n2}, status: {resources: [{name: nodefit.io/fuse, policy: fuse,
	  devices: [{id: a, healthy: true, shares: 6}, {id: b, healthy: false, shares: 6}]}]}}`)
	if diff := cmp.Diff(map[string]string{
		prefix + "resources/nodefit.io/fuse": "6", prefix + "label/device.nodefit.io/fuse": "true",
		prefix + "label/run.nodefit.io/tracer": "true", prefix + "label/ready.nodefit.io/tracer": "v2",
	}, jsonOf[advice](r, "autoscaler").Tags); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
	if warnings := on(r, "autoscaler").stderr; !strings.Contains(warnings, "The nodes differ in nodefit.io/fuse") {
		t.Errorf("the warnings are %s", warnings)
	}
	on(r, "autoscaler -l pool!=a").fails("--selector takes only key=value")
}
