package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// awaitDevices waits until NodeDevices satisfies ok.
func awaitDevices(t *testing.T, c *cluster.Cluster, what string, ok func(v1alpha1.NodeDevicesStatus) bool) {
	t.Helper()
	eventually(t, func() error {
		var report v1alpha1.NodeDevices
		err := c.Client.Get(t.Context(), client.ObjectKey{Name: cluster.NodeName}, &report)
		if err == nil && !ok(report.Status) {
			return fmt.Errorf("want %s, and the report is %+v", what, report.Status)
		}
		return err
	})
}

// anyDevice returns a condition that some device of a report must meet.
func anyDevice(ok func(v1alpha1.Device) bool) func(v1alpha1.NodeDevicesStatus) bool {
	return func(status v1alpha1.NodeDevicesStatus) bool {
		return slices.ContainsFunc(status.Resources, func(r v1alpha1.Resource) bool { return slices.ContainsFunc(r.Devices, ok) })
	}
}

func testInitContainersAndSidecarsAreHolders(t *testing.T, c *cluster.Cluster) {
	ctx := t.Context()
	resource := offerFuse(t, c, "early", 2)
	var pods []*corev1.Pod
	for name, restart := range map[string]*corev1.ContainerRestartPolicy{"init": nil, "sidecar": new(corev1.ContainerRestartPolicyAlways)} {
		pod := cluster.NewPod(name)
		pod.Spec.InitContainers = cluster.NewPod(name, resource).Spec.Containers
		pod.Spec.InitContainers[0].Name, pod.Spec.InitContainers[0].RestartPolicy = "first", restart
		pods = append(pods, create(t, c, pod))
	}
	testenv.Require(t, c.WaitForHolders(ctx, resource, "default/init/first", "default/sidecar/first"))
	for _, pod := range pods {
		testenv.Require(t, c.Client.Delete(ctx, pod))
	}
	testenv.Require(t, c.WaitForHolders(ctx, resource))
}

func TestAHolderIsFollowedThroughARestartAndALostCheckpoint(t *testing.T) {
	t.Parallel()
	m, ctx := withZigbee(t), t.Context()
	pull := m.PlugStick("1-1", "MINE", 0)
	testenv.Require(t, m.WaitForAllocatable(ctx, zigbee, 1))
	pod := run(t, m.Cluster, cluster.NewPod("hub", zigbee))
	testenv.Require(t, m.WaitForHolders(ctx, zigbee, "default/hub/main"))

	// Another stick takes the holder's number, and is kept from other pods until the container has been started again.
	pull()
	m.PlugStick("1-2", "OTHER", 0)
	m.PlugStick("1-1", "MINE", 1)
	eventually(t, func() error {
		events, err := m.Kubectl(ctx, "get", "events", "--field-selector=reason=DeviceReassigned")
		if err == nil && !strings.Contains(events, "pod/hub") {
			return fmt.Errorf("the Events are:\n%s", events)
		}
		return err
	})
	awaitDevices(t, m.Cluster, "the other stick to name the pod", anyDevice(func(d v1alpha1.Device) bool { return strings.Contains(d.Reason, "default/hub") }))
	kill(t, m.Cluster, containerID(t, pod, "main"))
	awaitDevices(t, m.Cluster, "both sticks healthy", func(s v1alpha1.NodeDevicesStatus) bool { return s.Healthy == 2 })
	eventually(t, func() error { return hasStick(m, pod, 1) })

	// A kubelet that starts may take a container that has restarted for its dead predecessor, and allocate again.
	testenv.Require(t, m.Client.Delete(ctx, pod))
	testenv.Require(t, m.WaitForHolders(ctx, zigbee))
	pod = run(t, m.Cluster, cluster.NewPod("second-hub", zigbee))
	testenv.Require(t, m.WaitForHolders(ctx, zigbee, "default/second-hub/main"))
	testenv.Require(t, m.Stop(ctx, cluster.Kubelet))
	_, err := m.Exec(ctx, "busybox", "rm", "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint")
	testenv.Require(t, err)
	testenv.Require(t, m.Start(ctx, cluster.Kubelet))
	awaitDevices(t, m.Cluster, "a forgotten holder of an unhealthy device", func(s v1alpha1.NodeDevicesStatus) bool {
		return !s.HoldersKnown && anyDevice(func(d v1alpha1.Device) bool { return !d.Healthy && len(d.Holders) == 1 && d.Holders[0].Forgotten })(s)
	})
	testenv.Require(t, m.Client.Delete(ctx, pod))
	awaitDevices(t, m.Cluster, "both sticks free", func(s v1alpha1.NodeDevicesStatus) bool { return s.HoldersKnown && s.Healthy == 2 })
}
