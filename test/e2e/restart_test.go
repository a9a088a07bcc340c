package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// A disruption returns once the resource is registered with the kubelet again.
type disruption func(t *testing.T, c *cluster.Cluster, resource corev1.ResourceName, holder *corev1.Pod)

func TestRunningPodsOutliveRestartsAndNewOnesAreAdmitted(t *testing.T) {
	t.Parallel()
	testenv.Require(t, cluster.CheckFuse())
	c := cluster.ForTest(t, cluster.Options{})
	testenv.Require(t, c.Install(t.Context()))
	for _, tc := range []struct {
		name    string
		disrupt disruption
	}{
		{"kubelet-restart", restartKubelet},
		{"plugin-crash", crashPlugin},
		{"node-pod-replaced", replaceNodePod},
		{"api-server-outage", interruptAPIServer},
	} {
		t.Run(tc.name, func(t *testing.T) {
			ctx := t.Context()
			testenv.Require(t, c.WaitForNodefit(ctx))
			resource := offerFuse(t, c, tc.name, 2)
			old := run(t, c, cluster.NewPod(tc.name+"-a", resource))
			container := containerID(t, old, "main")

			tc.disrupt(t, c, resource, old)

			testenv.Require(t, c.WaitForAllocatable(ctx, resource, 2))
			testenv.Require(t, c.Open(ctx, run(t, c, cluster.NewPod(tc.name+"-b", resource)), cluster.Fuse))
			// The kubelet admits the oldest first, so by now it has decided about the old pod.
			testenv.Require(t, c.Client.Get(ctx, client.ObjectKeyFromObject(old), old))
			if old.Status.Phase != corev1.PodRunning || containerID(t, old, "main") != container {
				t.Errorf("the running pod was disturbed: %+v", old.Status)
			}
			openInContainer(t, c, container)
			testenv.Require(t, c.WaitForHolders(ctx, resource, "default/"+tc.name+"-a/main", "default/"+tc.name+"-b/main"))
		})
	}
	t.Run("directories-removed", func(t *testing.T) { testRemovedDirectories(t, c) })
}

func testRemovedDirectories(t *testing.T, c *cluster.Cluster) {
	ctx := t.Context()
	// Containers that have crashed before would be started only after a pause.
	kubectl(t, c, "delete", "pod", nodePod(t, c).Name, "--namespace="+cluster.Namespace)
	resource := offerFuse(t, c, "healed", 2)
	old := run(t, c, cluster.NewPod("before-removal", resource))
	testenv.Require(t, c.WaitForHolders(ctx, resource, "default/before-removal/main"))

	reregisters(t, c, resource, func() {
		eventually(t, func() error { // The plugin may fill a directory again before it has gone.
			_, err := c.Exec(ctx, "busybox", "rm", "-rf", "/var/run/cdi", "/var/lib/nodefit")
			return err
		})
	})

	offerFuse(t, c, "newer", 2) // This shows that the companion has reached the new plugin.
	testenv.Require(t, c.WaitForAllocatable(ctx, resource, 2))
	testenv.Require(t, c.Open(ctx, run(t, c, cluster.NewPod("since-removal", resource)), cluster.Fuse))
	testenv.Require(t, c.WaitForHolders(ctx, resource, "default/before-removal/main", "default/since-removal/main"))
	checkUndisturbed(t, c, old)
	restartsWith(t, c, old, cluster.Fuse) // That takes its CDI spec.
}

// restartsWith kills a pod's container, and waits until the next one opens a device.
func restartsWith(t *testing.T, c *cluster.Cluster, pod *corev1.Pod, path string) {
	t.Helper()
	before := pod.Status.ContainerStatuses[0].RestartCount
	kill(t, c, containerID(t, pod, "main"))
	eventually(t, func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod); err != nil {
			return err
		}
		if status := pod.Status.ContainerStatuses[0]; status.RestartCount == before {
			return fmt.Errorf("%s has not restarted: %v", pod.Name, status)
		}
		return c.Open(t.Context(), pod, path)
	})
}

func restartKubelet(t *testing.T, c *cluster.Cluster, resource corev1.ResourceName, _ *corev1.Pod) {
	testenv.Require(t, c.Restart(t.Context(), cluster.Kubelet))
	testenv.Require(t, c.WaitForRegistrations(t.Context(), resource, 1))
}

func crashPlugin(t *testing.T, c *cluster.Cluster, resource corev1.ResourceName, _ *corev1.Pod) {
	reregisters(t, c, resource, func() { kill(t, c, containerID(t, nodePod(t, c), "plugin")) })
}

func replaceNodePod(t *testing.T, c *cluster.Cluster, resource corev1.ResourceName, _ *corev1.Pod) {
	reregisters(t, c, resource, func() { testenv.Require(t, c.Client.Delete(t.Context(), nodePod(t, c))) })
}

// interruptAPIServer also crashes the plugin meanwhile, which then has only its saved policies to serve from.
func interruptAPIServer(t *testing.T, c *cluster.Cluster, resource corev1.ResourceName, holder *corev1.Pod) {
	pod := nodePod(t, c)
	testenv.Require(t, c.Stop(t.Context(), cluster.APIServer))
	defer func() { testenv.Require(t, c.Start(t.Context(), cluster.APIServer)) }()
	reregisters(t, c, resource, func() {
		// The companion too, or it would hand over the policies that it remembers.
		kill(t, c, containerID(t, pod, "companion"))
		kill(t, c, containerID(t, pod, "plugin"))
	})
	openInContainer(t, c, containerID(t, holder, "main"))
}

func reregisters(t *testing.T, c *cluster.Cluster, resource corev1.ResourceName, cause func()) {
	t.Helper()
	before, err := c.Registrations(t.Context(), resource)
	testenv.Require(t, err)
	cause()
	testenv.Require(t, c.WaitForRegistrations(t.Context(), resource, before+1))
}

func nodePod(t *testing.T, c *cluster.Cluster) *corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	testenv.Require(t, c.Client.List(t.Context(), &pods, client.MatchingLabels{"app.kubernetes.io/component": "node"}))
	if len(pods.Items) != 1 {
		t.Fatalf("there are %d node pods, want 1", len(pods.Items))
	}
	return &pods.Items[0]
}

func containerID(t *testing.T, pod *corev1.Pod, name string) string {
	t.Helper()
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == name && status.State.Running != nil {
			return strings.TrimPrefix(status.ContainerID, "containerd://")
		}
	}
	t.Fatalf("%s has no running container called %s: %+v", pod.Name, name, pod.Status)
	return ""
}

func kill(t *testing.T, c *cluster.Cluster, container string) {
	t.Helper()
	_, err := c.Exec(t.Context(), "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGKILL", container)
	testenv.Require(t, err)
}

// openInContainer opens the device in one particular container, and needs no API server.
func openInContainer(t *testing.T, c *cluster.Cluster, container string) {
	t.Helper()
	_, err := c.Exec(t.Context(), "ctr", "--namespace=k8s.io", "tasks", "exec", "--exec-id=open", container,
		"sh", "-c", "true <"+cluster.Fuse)
	testenv.Require(t, err)
}
