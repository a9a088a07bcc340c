package cli_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodefit/nodefit/internal/testing/rig"
)

func TestPrune(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.ApplyYAML(`{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: r},
	  spec: {rules: [{name: r, labels: {example.com/fast: "yes"}, extendedResources: {example.com/keys: "7"}}]}}`)
	for _, name := range []string{"n10", "n2"} {
		r.AddNode(name, map[string]string{"theirs": "x"})
		r.ApplyYAML(`{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeature, spec: {},
		  metadata: {namespace: nodefit, name: ` + name + `, labels: {nfd.node.kubernetes.io/node-name: ` + name + `}}}`)
	}
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n2},
	  status: {resources: [{name: x.io/a, policy: a, devices: [{id: a, healthy: true, shares: 1}]}]}}`)
	setController(r, "1", "", "--instance=blue")
	stop := r.StartController("--instance=blue")
	awaitOutput(r, "prune --dry-run", `
KIND | NAME | NODES
label | device.nodefit.io/a | n2
label | example.com/fast | n2, n10
resource | example.com/keys | n2, n10
Nodes that would be pruned: 2`)
	stop()
	before := r.Node("n2")
	on(r, "prune").fails("kubectl scale deployment --namespace nodefit c --replicas 0")
	on(r, "prune --dry-run --instance green").prints("Nothing to remove.")

	setController(r, "0", "", "--instance=blue")
	addPodWithStatus(r, "default", "nfd", "", "containers: [{name: c, image: i, command: [nfd-master]}]", "phase: Running")
	on(r, "prune").fails("the pod default/nfd runs Node Feature Discovery")
	if r.Node("n2").ResourceVersion != before.ResourceVersion {
		t.Error("a dry run or a refusal wrote to a Node")
	}
	on(r, "prune --features=false -o yaml").prints(`
- kind: label
  name: device.nodefit.io/a
  node: n2
  value: "true"`)

	t.Log("It goes on past a node that fails.")
	r.ApplyYAML(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: frozen}, spec: {
	  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status], resourceNames: [n10]}]},
	  validations: [{expression: "false", message: it is frozen}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: frozen}, spec: {policyName: frozen, validationActions: [Deny]}}`)
	rig.Await(r, true, func() bool { return r.Update(t.Context(), r.Node("n10")) != nil })
	partly := on(r, "prune --features")
	partly.fails("node n10")
	if want := "KIND | NAME | NODES\nlabel | example.com/fast | n2\nresource | example.com/keys | n2\nNodes pruned: 1"; partly.columns() != want {
		t.Errorf("got\n%s\nwant\n%s", partly.stdout, want)
	}
	if n := r.Node("n2"); !cmp.Equal(n.Labels, map[string]string{"theirs": "x"}) || len(n.Annotations) > 0 || len(n.Status.Capacity) != 2 {
		t.Errorf("left are %v, %v and %v", n.Labels, n.Annotations, n.Status.Capacity)
	}
}
