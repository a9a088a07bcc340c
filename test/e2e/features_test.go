package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// beforeTheTimer is under half the period of the slow timer, so that timer cannot be what ends several waits in a row.
const beforeTheTimer = 25 * time.Second

func nodeFeature(ctx context.Context, c *cluster.Cluster) (*nfd.NodeFeature, error) {
	node, err := c.Node(ctx)
	if err != nil {
		return nil, err
	}
	var object unstructured.Unstructured
	object.SetGroupVersionKind(nfd.SchemeGroupVersion.WithKind("NodeFeature"))
	if err := c.Client.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: node.Name}, &object); err != nil {
		return nil, err
	}
	var report nfd.NodeFeature
	return &report, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &report)
}

// awaitLink waits until the NodeFeature has a virtual link, or no longer has it.
func awaitLink(t *testing.T, c *cluster.Cluster, name string, want bool) (report *nfd.NodeFeature) {
	t.Helper()
	testenv.Eventually(t, beforeTheTimer, func() (err error) {
		report, err = nodeFeature(t.Context(), c)
		if err != nil {
			return err
		}
		links := report.Spec.Features.Instances["network.virtual"].Elements
		if slices.ContainsFunc(links, func(link nfd.InstanceFeature) bool { return link.Attributes["name"] == name }) != want {
			return fmt.Errorf("waiting for %s to be listed (%t) in %v", name, want, links)
		}
		return nil
	})
	return report
}

func testLinksReachTheNodeFeatureAndPodsDoNot(t *testing.T, c *cluster.Cluster) {
	ip := func(args string) { onNode(t, c, strings.Fields("ip "+args)...) }
	run(t, c, cluster.NewPod("resident")) // The first pod brings the node's bridge up, which is a feature.
	ip("link add name features0 type bridge")
	before := awaitLink(t, c, "features0", true)
	if len(before.ManagedFields) > 0 {
		t.Errorf("the NodeFeature has managedFields: %v", before.ManagedFields)
	}

	pod := run(t, c, cluster.NewPod("passer-by"))
	// Calico does not name its links veth*.
	ip("link add name cali0 type veth")
	ip("link delete dev features0")
	awaitLink(t, c, "features0", false)
	awaitLink(t, c, "cali0", false)
	ip("link delete dev cali0")
	testenv.Require(t, c.Client.Delete(t.Context(), pod))
	eventually(t, func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("pod %s is still there", pod.Name)
	})

	ip("link add name features1 type bridge")
	after := awaitLink(t, c, "features1", true)
	ip("link delete dev features1")
	if writes := after.Generation - before.Generation; writes != 2 {
		t.Errorf("the NodeFeature was written %d times, want once for each of two bridges", writes)
	}
}

func testBuiltInLabelsAndFeatureFilesReachTheNode(t *testing.T, c *cluster.Cluster) {
	release, err := c.Exec(t.Context(), "uname", "-r")
	testenv.Require(t, err)
	full := strings.Trim(strings.NewReplacer("+", "_", "~", "_").Replace(release), "-_.\n")
	testenv.Require(t, c.WaitForLabel(t.Context(), "feature.node.kubernetes.io/kernel-version.full", full))

	const file = "/etc/kubernetes/node-feature-discovery/features.d/e2e"
	onNode(t, c, "sh", "-c", "echo rack=r7 > "+file)
	testenv.Require(t, c.WaitForLabel(t.Context(), "feature.node.kubernetes.io/rack", "r7"))
	onNode(t, c, "rm", file)
	testenv.Require(t, c.WaitForLabel(t.Context(), "feature.node.kubernetes.io/rack", ""))
}

func TestChartPassesThePluginItsSettings(t *testing.T) {
	var got []string
	for _, object := range render(t, "ConfigMap", `--set-json=plugin.config={"sources":{"pci":{"deviceClassWhitelist":["0200"]}}}`) {
		if content, found, _ := unstructured.NestedString(object.Object, "data", "plugin.yaml"); found {
			got = strings.Fields(content)
		}
	}
	if want := []string{"sources:", "pci:", "deviceClassWhitelist:", "-", `"0200"`}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	_, err := testenv.HelmTemplate(t, `--set-json=plugin.config={"sources":{"pci":{"deviceClassWhitelist":[128]}}}`)
	if err == nil || !strings.Contains(err.Error(), "quote each class") {
		t.Errorf("a class that YAML took for a number: got %v, want a refusal", err)
	}
}
