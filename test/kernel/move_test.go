package kernel

import (
	"fmt"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/test/internal/cluster"
	"github.com/nodefit/nodefit/test/internal/guest"
)

// serveOtherNode runs nodefit's node pod on the cluster's own node too, where it sees made-up hardware.
func (m *machine) serveOtherNode() *cluster.Machine {
	m.t.Helper()
	other := m.cluster.WithHardware(m.t, fakehost.New(m.t))
	manifest, err := m.cluster.Helm(m.ctx, append([]string{
		"template", cluster.Namespace, chart, "--namespace=" + cluster.Namespace, "--show-only=templates/node.yaml",
	}, other.HelmFlags()...)...)
	m.must(err)
	var set, installed appsv1.DaemonSet
	m.must(yaml.Unmarshal([]byte(manifest), &set))
	m.must(m.cluster.Client.Get(m.ctx, client.ObjectKeyFromObject(&set), &installed))
	set.Name += "-other"
	spec := &set.Spec.Template.Spec
	spec.NodeSelector = map[string]string{corev1.LabelHostname: cluster.NodeName}
	for i := range spec.Containers {
		spec.Containers[i].Image = installed.Spec.Template.Spec.Containers[i].Image
	}
	m.must(m.cluster.Client.Create(m.ctx, &set))
	m.t.Cleanup(func() {
		m.kubectl("delete", "daemonset", set.Name, "--namespace="+set.Namespace, "--cascade=foreground")
		m.must(client.IgnoreNotFound(m.cluster.Client.Delete(m.ctx, &v1alpha1.NodeDevices{ObjectMeta: metav1.ObjectMeta{Name: cluster.NodeName}})))
	})
	return other
}

func testAPodFollowsItsStickToAnotherNode(t *testing.T) {
	m := newMachine(t)
	const stick guest.Stick = "CARRIED"
	other := m.serveOtherNode()
	m.plugAs(stick, 1, tty0)
	m.policy("carried", bySerial(stick))
	m.deploy(newPod("carried", "exec sleep 1d")) // It must not open a made-up stick, whose number may be real on this machine.
	m.requireStick(m.running("carried"), tty0)
	m.must(other.WaitForRegistrations(m.ctx, "nodefit.io/carried", 1))
	first := m.waitForPod("carried", isRunning).Name

	m.unplug(stick)
	const number = 7
	other.PlugStick("1-1", string(stick), number)
	m.waitForEvent(first, "Replaced")
	m.eventually(func() error {
		if pods := m.pods("carried"); len(pods) != 1 || pods[0].Spec.NodeName != cluster.NodeName {
			return fmt.Errorf("there are %d pods, want only one, on %s", len(pods), cluster.NodeName)
		}
		return nil
	})
	moved := m.waitForPod("carried", isRunning)
	if got, err := other.TTY(&moved, "/dev/stick"); err != nil || got != number {
		t.Errorf("the new pod has the stick %d, want %d: %v", got, number, err)
	}
}
