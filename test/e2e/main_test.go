// Package e2e tests nodefit as it is installed: from the chart, on a real kubelet.
package e2e

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// hotplugDir is an allowed path in which tests may make device files. It exists only on the cluster's node.
const hotplugDir = "/run/hotplug"

// sharedMaxPods differs from the kubelet's default.
const sharedMaxPods = 77

// TestOnASharedCluster has the tests that the chart's defaults will do for. They take turns, since a device is
// served by one policy at a time, and each leaves the cluster as it found it.
func TestOnASharedCluster(t *testing.T) {
	t.Parallel()
	testenv.Require(t, cluster.CheckFuse())
	c := cluster.ForTest(t, cluster.Options{PodsOwnDevices: true, Kubelet: map[string]any{"maxPods": sharedMaxPods}})
	testenv.Require(t, c.Install(t.Context(), "--set=plugin.allowPaths={/dev,"+hotplugDir+"}"))
	onNode(t, c, "mkdir", hotplugDir)
	for _, tc := range []struct {
		name string
		test func(*testing.T, *cluster.Cluster)
	}{
		{"RuleGivesALabelAndAnExtendedResource", testRuleGivesALabelAndAnExtendedResource},
		{"PolicyGivesALabelAndHasAStatus", testPolicyGivesALabelAndHasAStatus},
		{"OnlyPodsThatAskOpenTheDevice", testOnlyPodsThatAskOpenTheDevice},
		{"APodThatIsNotRootOpensADeviceThatIsRootsAlone", testAPodThatIsNotRootOpensADeviceThatIsRootsAlone},
		{"OnePodTooManyWaitsForItsTurn", testOnePodTooManyWaitsForItsTurn},
		{"NodeDevicesNamesHoldersUntilTheyEnd", testNodeDevicesNamesHoldersUntilTheyEnd},
		{"HotPlugInAnAllowedPath", testHotPlugInAnAllowedPath},
		{"ABadPolicyIsRefusedInItsStatusAndItsLastGoodVersionServes", testABadPolicyIsRefusedInItsStatusAndItsLastGoodVersionServes},
		{"LinksReachTheNodeFeatureAndPodsDoNot", testLinksReachTheNodeFeatureAndPodsDoNot},
		{"BuiltInLabelsAndFeatureFilesReachTheNode", testBuiltInLabelsAndFeatureFilesReachTheNode},
		{"HarnessTakesKubeletSettings", testHarnessTakesKubeletSettings},
		{"InitContainersAndSidecarsAreHolders", testInitContainersAndSidecarsAreHolders},
		{"ManualListsExactlyTheMetricsThatAreServed", testManualListsExactlyTheMetricsThatAreServed},
		{"NodeProcessesHaveOnlyTheirPrivileges", testNodeProcessesHaveOnlyTheirPrivileges},
		{"TheAPIServerAcceptsEveryRecipe", testTheAPIServerAcceptsEveryRecipe},
		{"HarnessKeepsPodsThroughRestarts", testHarnessKeepsPodsThroughRestarts},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(c.Describe(context.Background()))
				}
			})
			tc.test(t, c)
		})
	}
}

// eventually polls slowly, to leave the CPU to the clusters: many checks start a program, such as kubectl.
func eventually(t *testing.T, check func() error) {
	t.Helper()
	testenv.Eventually(t, cluster.Timeout, func() error {
		err := check()
		if err != nil {
			time.Sleep(400 * time.Millisecond)
		}
		return err
	})
}

// apply applies a manifest, and returns a function that deletes it. The end of the test calls that too.
func apply(t *testing.T, c *cluster.Cluster, manifest string) (remove func()) {
	t.Helper()
	testenv.Require(t, c.Apply(t.Context(), manifest))
	remove = func() { testenv.Require(t, c.Delete(context.Background(), manifest)) }
	t.Cleanup(remove)
	return remove
}

// offerFuse offers shares of /dev/fuse as a resource of the test's own, and waits until the Node has them.
func offerFuse(t *testing.T, c *cluster.Cluster, name string, shares int64) corev1.ResourceName {
	t.Helper()
	apply(t, c, policy(name, cluster.Fuse, shares))
	resource := corev1.ResourceName("nodefit.io/" + name)
	testenv.Require(t, c.WaitForAllocatable(t.Context(), resource, shares))
	return resource
}

func policy(name, path string, shares int64) string {
	return fmt.Sprintf(`
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata: {name: %s}
spec:
  devices: [{paths: [{path: %q}]}]
  shares: %d`, name, path, shares)
}

// create creates a pod, which is deleted when the test ends.
func create(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	createObject(t, c, pod)
	return pod
}

func createObject(t *testing.T, c *cluster.Cluster, object client.Object) {
	t.Helper()
	testenv.Require(t, c.Client.Create(t.Context(), object))
	t.Cleanup(func() { testenv.Require(t, client.IgnoreNotFound(c.Client.Delete(context.Background(), object))) })
}

// run is create, and waits until the pod is running.
func run(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	testenv.Require(t, c.WaitForPhase(t.Context(), create(t, c, pod), corev1.PodRunning))
	return pod
}
