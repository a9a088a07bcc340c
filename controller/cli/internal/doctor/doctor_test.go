package doctor

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/literal"
)

// serving returns a node with one device of two shares. It takes more fields for the report, and for the device.
func serving(t *testing.T, name, whole, device string) *nodeInfo {
	t.Helper()
	return &nodeInfo{
		Node: literal.Parse[corev1.Node](t, "metadata: {name: "+name+"}"),
		nodeDevices: literal.Parse[v1alpha1.NodeDevices](t, fmt.Sprintf(
			"status: {resources: [{name: squat.ai/fuse, policy: fuse, registered: true, devices: [{id: f, healthy: true, shares: 2, %s}]}], %s}", device, whole)),
	}
}

// expect runs a check on some nodes, and compares all its findings.
func expect(t *testing.T, check func(*facts, *Check), want string, nodes ...*nodeInfo) {
	t.Helper()
	var c Check
	check(&facts{nodes: nodes}, &c)
	var lines []string
	for _, f := range c.Findings {
		if f.Fix == "" {
			t.Errorf("no fix for %v", f)
		}
		lines = append(lines, fmt.Sprintf("%s: %s %v", f.Status, f.Problem, f.Where))
	}
	if got := strings.Join(lines, "\n"); got != strings.TrimSpace(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func TestHolders(t *testing.T) {
	expect(t, checkReports, `
error: pod default/a can reach hardware that is not its own: it has another stick [n1]
warning: pod default/b cannot use device f of squat.ai/fuse: it lacks a file [n1]
warning: it is not known who holds devices, and running containers do not follow their hardware: container runtime: no socket [n2]
warning: upgrade the plugin [n3]`,
		serving(t, "n1", "holdersKnown: true", `holders: [
  {namespace: default, pod: a, container: c, shares: 1, broken: {reason: WrongHardware, message: it has another stick}},
  {namespace: default, pod: b, container: c, shares: 1, broken: {reason: Stale, message: it lacks a file}}]`),
		serving(t, "n2", "problems: [{source: container runtime, reason: no socket}]", ""),
		serving(t, "n3", "problems: [{source: release, reason: upgrade the plugin}]", ""))
}

// The runtime's version does not tell: containerd 1.7 may have CDI on.
func TestCDIIsWarnedOfOnlyWhereANodeFindsItOff(t *testing.T) {
	refusing := func(name, reason string) *nodeInfo {
		return serving(t, name, fmt.Sprintf("refusals: [{policy: fuse, reason: %q}]", reason), "")
	}
	works := serving(t, "works", "", "")
	works.Status.NodeInfo.ContainerRuntimeVersion = "containerd://1.7.20"
	works.nodeDevices.Status.Resources[0].DRA = true
	expect(t, checkCDI, "warning: DevicePolicy fuse needs CDI, which the container runtime has off [n1]",
		works, refusing("n1", "the policy "+policy.CDIIsOff), refusing("other", "another reason"))
}

func TestOtherPlugins(t *testing.T) {
	for _, c := range []struct{ settings, capacity, want string }{
		{"name: kvm", "squat.ai/fuse: 2", ""},
		{"name: kvm", "squat.ai/fuse: 10", "warning: the kubelet's count of squat.ai/fuse is not nodefit's [n1]"},
		{"name: fuse", "squat.ai/fuse: 10", "error: pod default/other serves squat.ai/fuse too: the kubelet's count is not nodefit's [n1]"},
		{"name: fuse", "squat.ai/fuse: 2", "warning: pod default/other may serve squat.ai/fuse too: it is a device plugin, and its settings have that name [n1]"},
		{"name: fuse", "squat.ai/fuse: 2, example.com/fuse: 10", ""},
	} {
		other := &plugin{Pod: literal.Parse[corev1.Pod](t, "metadata: {namespace: default, name: other}, spec: {volumes: [{name: c, configMap: {name: c}}]}")}
		other.collectWords(func(string) *corev1.ConfigMap { return &corev1.ConfigMap{Data: map[string]string{"c": c.settings}} })
		n := serving(t, "n1", "", "")
		n.Status.Capacity, n.plugins = *literal.Parse[corev1.ResourceList](t, c.capacity), []*plugin{other}
		expect(t, checkOtherPlugins, c.want, n)
	}
}
