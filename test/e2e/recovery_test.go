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
func awaitHub(t *testing.T, m *cluster.Machine, tty uint32) {
	t.Helper()
	eventually(t, func() error {
		pods := podsOf(t, m.Cluster, "hub")
		if len(pods) != 1 || len(pods[corev1.PodRunning]) != 1 {
			return fmt.Errorf("%d pods are running and %d have failed", len(pods[corev1.PodRunning]), len(pods[corev1.PodFailed]))
		}
		return hasStick(m, &pods[corev1.PodRunning][0], tty)
	})
}

func TestPodsRecoverFromAReplugAndARebootWithNoHelp(t *testing.T) {
	t.Parallel()
	m, ctx := withZigbee(t), t.Context()
	pull := m.PlugStick("1-1", "MINE", 0)
	deploy(t, m.Cluster, "hub", zigbee)
	awaitHub(t, m, 0)
	pull()
	pull = m.PlugStick("1-1", "MINE", 1)
	awaitHub(t, m, 1)

	apply(t, m.Cluster, policy("bare", "/dev/other", 1)+"\n  recovery: ReplacePods")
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
		m.PlugStick("1-1", "MINE", 2)
	}))
	awaitHub(t, m, 2)

	testenv.Require(t, m.WaitForPhase(ctx, bare, corev1.PodFailed))
	if failed := podsOf(t, m.Cluster, "vendor")[corev1.PodFailed]; len(failed) == 0 {
		t.Error("another plugin's failed pod was deleted")
	}
	eventually(t, func() error {
		told, err := m.Kubectl(ctx, "get", "events", "--field-selector=reason=Replaced")
		if err == nil && (!strings.Contains(told, "under another number") || !strings.Contains(told, "the kubelet refused it")) {
			return fmt.Errorf("the Events are:\n%s", told)
		}
		return err
	})
}
