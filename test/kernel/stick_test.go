package kernel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/test/internal/guest"
)

const (
	tty0 = "/dev/ttyUSB0"
	tty1 = "/dev/ttyUSB1"
	tty2 = "/dev/ttyUSB2"
)

// bySerial returns the spec of a policy that puts one stick at /dev/stick.
func bySerial(stick guest.Stick) string {
	return fmt.Sprintf("devices: [{usb: {serials: [%s]}, expose: [tty], containerPath: /dev/stick}]", stick)
}

func (m *machine) waitForFile(policy, hostPath string) {
	m.t.Helper()
	m.waitForResource(policy, func(r v1alpha1.Resource) bool {
		return slices.ContainsFunc(r.Devices, func(d v1alpha1.Device) bool {
			return len(d.Holders) > 0 && len(d.Nodes) == 1 && d.Nodes[0].HostPath == hostPath
		})
	})
}

func testHoldersRestartWithTheirOwnSticks(t *testing.T) {
	m := newMachine(t)
	const selected, globbed guest.Stick = "SELECTED", "GLOBBED"
	swap := func(first, second guest.Stick) {
		m.unplug(first, second)
		m.plugAs(first, 1, tty0)
		m.plugAs(second, 2, tty1)
	}
	m.plugAs(selected, 1, tty0)
	m.plugAs(globbed, 2, tty1)
	m.policy("selected", bySerial(selected)+", priority: 1") // The glob matches this stick too.
	m.policy("globbed", "devices: [{paths: [{path: '/dev/ttyUSB*', containerPath: /dev/stick}]}]")
	m.waitForHealthy("selected", "usb:SELECTED")
	m.waitForHealthy("globbed", "usb:GLOBBED/1.0-ttyUSB0")
	m.create(newPod("selected", writeOnce))
	m.create(newPod("globbed", writeOnce))
	waitForStarts := func(n int) {
		t.Helper()
		m.waitForWrites(selected, "selected", n)
		m.waitForWrites(globbed, "globbed", n)
	}
	waitForStarts(1)

	t.Log("The sticks swap ports and names.")
	swap(globbed, selected)
	m.waitForFile("selected", tty1)
	m.waitForFile("globbed", tty0)
	m.crash("selected")
	m.crash("globbed")
	waitForStarts(2)

	t.Log("They swap back while no plugin runs.")
	m.withoutPlugin(func() {
		swap(selected, globbed)
		for _, app := range []string{"selected", "globbed"} {
			m.waitForPod(app, func(s corev1.ContainerStatus) bool { return isRunning(s) && s.RestartCount == 1 })
			m.crash(app)
		}
		for _, app := range []string{"selected", "globbed"} {
			m.waitForPod(app, func(s corev1.ContainerStatus) bool { return s.RestartCount > 1 || failedToStart(s) })
		}
	})
	waitForStarts(3)
}

func failedToStart(status corev1.ContainerStatus) bool {
	return status.State.Waiting != nil && strings.HasSuffix(status.State.Waiting.Reason, "Error")
}

func testAContainerThatCannotBeChangedIsReplaced(t *testing.T) {
	m := newMachine(t)
	const own, other guest.Stick = "OWN", "OTHER"
	m.plugAs(own, 1, tty0)
	m.policy("writer", bySerial(own)+", recovery: None")
	m.policy("other", bySerial(other))
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: "keep-writer"},
		Spec: policyv1.PodDisruptionBudgetSpec{
			Selector:     &metav1.LabelSelector{MatchLabels: map[string]string{"app": "writer"}},
			MinAvailable: new(intstr.FromInt32(1)),
		},
	}
	m.create(budget)
	pod := newPod("writer", writeForever)
	pod.Spec.RuntimeClassName = new(guest.Isolated)
	m.deploy(pod)
	m.waitForWrites(own, "writer", 1)
	first := m.waitForPod("writer", isRunning).Name

	t.Log("While a budget keeps the pod, the stick that takes its number is kept from other pods.")
	m.unplug(own)
	m.plugAs(other, 2, tty0)
	m.waitForWrites(other, first, 1)
	m.waitForResource("other", func(r v1alpha1.Resource) bool { return len(healthyIDs(r)) == 0 && explains(r, first) })
	m.waitForReadyReason("writer", "WrongHardware")

	t.Log("The pod is evicted, though its own stick is still gone and its policy has no recovery.")
	m.must(m.cluster.Client.Delete(m.ctx, budget))
	m.eventually(func() error {
		if slices.ContainsFunc(m.pods("writer"), func(pod corev1.Pod) bool { return pod.Name == first }) {
			return fmt.Errorf("the pod %s is still there", first)
		}
		return nil
	})
	strayWrites := len(m.received(other))
	m.waitForHealthy("other", "usb:OTHER")

	m.plugAs(own, 1, tty1)
	m.waitForMoreWrites(own, "writer")
	if later := m.received(other)[strayWrites:]; len(later) > 0 {
		t.Errorf("after the eviction, the other stick received %q", later)
	}
}

func (m *machine) waitForReadyReason(policy, reason string) {
	m.t.Helper()
	m.eventually(func() error {
		var object v1alpha1.DevicePolicy
		m.must(m.cluster.Client.Get(m.ctx, client.ObjectKey{Name: policy}, &object))
		if ready := meta.FindStatusCondition(object.Status.Conditions, "Ready"); ready == nil || ready.Reason != reason {
			return fmt.Errorf("the policy %s has the condition %v, want the reason %s", policy, ready, reason)
		}
		return nil
	})
}
