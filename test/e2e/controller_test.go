package e2e

import (
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

func testRuleGivesALabelAndAnExtendedResource(t *testing.T, c *cluster.Cluster) {
	ctx := t.Context()
	const label, resource = "example.com/modern-kernel", "example.com/licence"
	remove := apply(t, c, `
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: kernels}
spec:
  rules:
  - name: ancient
    matchFeatures: [{feature: kernel.version, matchExpressions: {major: {op: Lt, value: ["3"]}}}]
    labels: {example.com/ancient-kernel: "true"}
  - name: modern
    matchFeatures: [{feature: kernel.version, matchExpressions: {major: {op: Gt, value: ["2"]}}}]
    labels: {example.com/modern-kernel: "true"}
    extendedResources: {example.com/licence: "3"}`)

	testenv.Require(t, c.WaitForLabel(ctx, label, "true"))
	// Status is written first, so there is nothing more to wait for.
	node, err := c.Node(ctx)
	testenv.Require(t, err)
	if got := node.Status.Allocatable[resource]; got.Value() != 3 {
		t.Errorf("the node has the label, and %s of %s; want 3", &got, resource)
	}
	if _, ok := node.Labels["example.com/ancient-kernel"]; ok {
		t.Error("the node has the label of a rule that does not match")
	}
	pod := cluster.NewPod("licensed", resource)
	pod.Spec.NodeSelector = map[string]string{label: "true"}
	run(t, c, pod)

	remove()
	testenv.Require(t, c.WaitForLabel(ctx, label, ""))
	eventually(t, func() error {
		node, err := c.Node(ctx)
		if _, ok := node.Status.Capacity[resource]; ok {
			return fmt.Errorf("the node still has %s", resource)
		}
		return err
	})
}

func testPolicyGivesALabelAndHasAStatus(t *testing.T, c *cluster.Cluster) {
	ctx := t.Context()
	remove := apply(t, c, policy("labelled", cluster.Fuse, 1))
	testenv.Require(t, c.WaitForLabel(ctx, "device.nodefit.io/labelled", "true"))
	eventually(t, func() error {
		var p v1alpha1.DevicePolicy
		err := c.Client.Get(ctx, client.ObjectKey{Name: "labelled"}, &p)
		if err == nil && (p.Status.Nodes != 1 || p.Status.Devices != 1 || p.Status.Healthy != 1) {
			return fmt.Errorf("the status is %+v, want one healthy device on one node", p.Status)
		}
		return err
	})

	remove()
	testenv.Require(t, c.WaitForLabel(ctx, "device.nodefit.io/labelled", ""))
	testenv.Require(t, c.WaitForAllocatable(ctx, "nodefit.io/labelled", 0))
}
