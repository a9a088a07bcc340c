package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// deploy makes a Deployment of one pod that asks for a resource.
func deploy(t *testing.T, c *cluster.Cluster, name string, resource corev1.ResourceName) {
	t.Helper()
	testenv.Require(t, c.Client.Create(t.Context(), deploymentOf(cluster.NewPod(name, resource))))
}

func deploymentOf(pod *corev1.Pod) *appsv1.Deployment {
	labels := map[string]string{"app": pod.Name}
	return &appsv1.Deployment{
		ObjectMeta: pod.ObjectMeta,
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: labels}, Spec: pod.Spec},
		},
	}
}

// podsOf returns a Deployment's pods, by phase.
func podsOf(t *testing.T, c *cluster.Cluster, name string) map[corev1.PodPhase][]corev1.Pod {
	t.Helper()
	var pods corev1.PodList
	testenv.Require(t, c.Client.List(t.Context(), &pods, client.MatchingLabels{"app": name}))
	byPhase := map[corev1.PodPhase][]corev1.Pod{}
	for _, pod := range pods.Items {
		byPhase[pod.Status.Phase] = append(byPhase[pod.Status.Phase], pod)
	}
	return byPhase
}

// awaitHub waits until the Deployment "hub" has just one pod, and that has the stick with this number.
func awaitHub(t *testing.T, m *cluster.Machine, tty uint32) (pod *corev1.Pod) {
	t.Helper()
	eventually(t, func() error {
		pods := podsOf(t, m.Cluster, "hub")
		if len(pods) != 1 || len(pods[corev1.PodRunning]) != 1 {
			return fmt.Errorf("%d pods are running and %d have failed", len(pods[corev1.PodRunning]), len(pods[corev1.PodFailed]))
		}
		pod = &pods[corev1.PodRunning][0]
		return hasStick(m, pod, tty)
	})
	return pod
}

func awaitEvent(t *testing.T, c *cluster.Cluster, pod *corev1.Pod, reason, text string) {
	t.Helper()
	awaitOutput(t, c, "get events --field-selector=involvedObject.name="+pod.Name+",reason="+reason, text)
}

// checkUndisturbed fails the test unless a pod still runs the container that it had when it was last read.
func checkUndisturbed(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) {
	t.Helper()
	var now corev1.Pod
	testenv.Require(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), &now))
	if now.DeletionTimestamp != nil || containerID(t, &now, "main") != containerID(t, pod, "main") {
		t.Errorf("%s was disturbed: %+v", pod.Name, now.Status)
	}
}

// plantFile gives a running container a device file that the plugin does not know of, so that only its device rules guard it.
func plantFile(t *testing.T, c *cluster.Cluster, pod *corev1.Pod, path string, minor uint32) {
	t.Helper()
	pid, err := c.Exec(t.Context(), "busybox", "cat", "/run/containerd/io.containerd.runtime.v2.task/k8s.io/"+containerID(t, pod, "main")+"/init.pid")
	testenv.Require(t, err)
	onNode(t, c, "mknod", "-m", "666", "/proc/"+pid+"/root"+path, "c", fmt.Sprint(cluster.SpareMajor), fmt.Sprint(minor))
}

func TestPodsRecoverFromAReplugAndARebootWithNoHelp(t *testing.T) {
	t.Parallel()
	m, ctx := withZigbee(t), t.Context()
	const oldNumber = "/dev/old-number"
	pull := m.PlugSpareStick("1-1", "MINE", 0)
	createObject(t, m.Cluster, deploymentOf(restricted(cluster.NewPod("hub", zigbee))))
	hub := awaitHub(t, m, 0)
	plantFile(t, m.Cluster, hub, oldNumber, 0)
	testenv.Require(t, m.WaitToReach(ctx, hub, "/dev/zigbee", 0))
	testenv.Require(t, m.WaitToReach(ctx, hub, oldNumber, 0))

	t.Log("The stick goes, and its file with it.")
	pull()
	awaitEvent(t, m.Cluster, hub, "DeviceLost", "usb:MINE")
	eventually(t, func() error {
		_, err := m.Shell(ctx, hub, "test ! -e /dev/zigbee")
		return err
	})

	t.Log("Another stick takes its number, and it comes back under a new one.")
	pullOther := m.PlugSpareStick("1-2", "OTHER", 0)
	pull = m.PlugSpareStick("1-1", "MINE", 1)
	testenv.Require(t, m.WaitToReach(ctx, hub, "/dev/zigbee", 1))
	if _, err := m.Reaches(ctx, hub, oldNumber); err == nil || !strings.Contains(err.Error(), "Operation not permitted") {
		t.Errorf("opening the other stick: got %v, want a refusal by the container's device rules", err)
	}
	awaitEvent(t, m.Cluster, hub, "DeviceReturned", "usb:MINE")
	testenv.Require(t, m.WaitForAllocatable(ctx, zigbee, 2))
	checkUndisturbed(t, m.Cluster, hub)
	pullOther()

	t.Log("The node reboots.")
	apply(t, m.Cluster, policy("bare", "/dev/other", 1))
	m.PlugFile("/dev/other")
	bare := run(t, m.Cluster, cluster.NewPod("bare", "nodefit.io/bare"))
	// A second plugin, which does not come back, stands for another vendor's.
	m.StartPlugin(policy("vendor", cluster.Fuse, 1) + "\n  resourceName: example.com/vendor")
	deploy(t, m.Cluster, "vendor", "example.com/vendor")
	eventually(t, func() error {
		if len(podsOf(t, m.Cluster, "vendor")[corev1.PodRunning]) != 1 {
			return errors.New("the vendor's pod is not running")
		}
		return nil
	})

	m.StopPlugin()
	testenv.Require(t, m.Reboot(ctx, func() {
		pull()
		m.PlugSpareStick("1-1", "MINE", 2)
	}))
	awaitHub(t, m, 2)

	testenv.Require(t, m.WaitForPhase(ctx, bare, corev1.PodFailed))
	if failed := podsOf(t, m.Cluster, "vendor")[corev1.PodFailed]; len(failed) == 0 {
		t.Error("another plugin's failed pod was deleted")
	}
	awaitEvent(t, m.Cluster, hub, "Replaced", "the kubelet refused it")
}
