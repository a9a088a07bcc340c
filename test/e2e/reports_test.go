package e2e

import (
	"errors"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

func TestLabelsOutliveTheDaemonSetAndReportsGoWithTheNode(t *testing.T) {
	t.Parallel()
	testenv.Require(t, cluster.CheckFuse())
	c, ctx := cluster.ForTest(t, cluster.Options{}), t.Context()
	testenv.Require(t, c.Install(ctx, "--set=controller.config.enableTaints=true"))
	undisturbed := holdFuse(t, c)
	want := append(nodeContents(t, c), "label example.com/later=true")
	slices.Sort(want)

	kubectl(t, c, "delete", "daemonsets", "--all", "--namespace="+cluster.Namespace, "--cascade=foreground", "--timeout="+cluster.Timeout.String())
	// A new rule shows that the controller has reconciled the Node again, and still has the report.
	testenv.Require(t, c.Apply(ctx, `
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: later}
spec: {rules: [{name: r, labels: {example.com/later: "true"}, matchFeatures: [{feature: kernel.version}]}]}`))
	testenv.Require(t, c.WaitForLabel(ctx, "example.com/later", "true"))
	if diff := cmp.Diff(want, nodeContents(t, c)); diff != "" {
		t.Errorf("the Node without the DaemonSet (-want +got):\n%s", diff)
	}
	undisturbed()

	kubectl(t, c, "delete", "nodes", "--all")
	eventually(t, func() error {
		if left := kubectl(t, c, "get", "nodefeatures,nodedevices,noderesourcetopologies", "--all-namespaces", "--output=name"); left != "" {
			return errors.New("the Node has left:\n" + left)
		}
		return nil
	})
}
