package kernel

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/test/internal/guest"
)

const (
	tty0        = "/dev/ttyUSB0"
	tty1        = "/dev/ttyUSB1"
	replacePods = ", recovery: ReplacePods"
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

func testANumberPassesToAnotherStick(t *testing.T) {
	m := newMachine(t)
	const own, other guest.Stick = "OWN", "OTHER"
	m.plugAs(own, 1, tty0)
	m.policy("writer", bySerial(own))
	m.policy("other", bySerial(other))
	m.deploy(newPod("writer", writeForever))
	m.waitForWrites(own, "writer", 1)
	first := m.waitForPod("writer", isRunning).Name

	t.Log("Nothing can take a number from a running container, so the other stick is kept from other pods.")
	m.unplug(own)
	m.plugAs(other, 2, tty0)
	m.waitForWrites(other, first, 1)
	m.waitForResource("other", func(r v1alpha1.Resource) bool { return len(healthyIDs(r)) == 0 && explains(r, first) })

	t.Log("ReplacePods evicts the writer, though its own stick is still gone.")
	m.policy("writer", bySerial(own)+replacePods)
	m.eventually(func() error {
		if slices.ContainsFunc(m.pods("writer"), func(pod corev1.Pod) bool { return pod.Name == first }) {
			return fmt.Errorf("the pod %s is still there", first)
		}
		return nil
	})
	strayWrites := len(m.received(other))
	m.waitForHealthy("other", "usb:OTHER")

	ownWrites := len(m.received(own))
	m.plugAs(own, 1, tty1)
	m.waitForWrites(own, "writer", ownWrites+3)
	if later := m.received(other)[strayWrites:]; len(later) > 0 {
		t.Errorf("after the eviction, the other stick received %q", later)
	}
}
