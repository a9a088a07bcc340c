package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// TestCDIAndDRA shares one machine among its tests. Its containerd has no setting for the owner of device files.
func TestCDIAndDRA(t *testing.T) {
	t.Parallel()
	m := cluster.NewMachine(t, cluster.Options{FeatureGates: []string{cluster.ExtendedResourceGate}})
	t.Run("a pod that is not root opens a device that is root's alone", func(t *testing.T) { testNonRoot(t, m) })
	t.Run("a change of API gives held hardware to nobody", func(t *testing.T) { testChangeOfAPI(t, m) })
	t.Run("a claim selects a stick, and its pod is replaced after a replug", func(t *testing.T) { testClaimBySerial(t, m) })
	t.Run("plan names a claim's pod, and no class gets round a list of namespaces", func(t *testing.T) { testNamespacesAndPlan(t, m) })
	t.Run("slices and holders outlast the kubelet and the node pod", func(t *testing.T) { testClaimsThroughRestarts(t, m) })
}

// claimingPod returns a pod that uses a new claim with its own name.
func claimingPod(t *testing.T, c *cluster.Cluster, name string, request resourcev1.DeviceRequest) *corev1.Pod {
	t.Helper()
	createObject(t, c, cluster.NewClaim(name, request))
	pod := cluster.NewPod(name)
	cluster.UseClaim(&pod.Spec, name)
	return pod
}

// awaitOutput waits until kubectl prints something with all of parts.
func awaitOutput(t *testing.T, c *cluster.Cluster, line string, parts ...string) {
	t.Helper()
	eventually(t, func() error {
		out, err := c.Kubectl(t.Context(), strings.Fields(line)...)
		for _, part := range parts {
			if !strings.Contains(out, part) {
				return errors.Join(err, fmt.Errorf("kubectl %s does not print %q:\n%s", line, part, out))
			}
		}
		return err
	})
}

func awaitUnschedulable(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) {
	t.Helper()
	awaitOutput(t, c, "get pod "+pod.Name+" --output=jsonpath={.status.conditions[*].reason}", corev1.PodReasonUnschedulable)
}

func testNonRoot(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	for i, name := range []string{"plain", "cdi", "claim", "extended"} {
		m.PlugNumberedFile("/dev/"+name, 1, []uint32{3, 5, 8, 9}[i]) // null, zero, random and urandom
		onNode(t, c, "chmod", "600", "/run/machine/dev/"+name)
		apply(t, c, policy(name, "/dev/"+name, 1)+map[string]string{"cdi": "\n  cdi: true", "claim": "\n  api: DRA", "extended": "\n  api: DRA"}[name])
	}
	awaitOutput(t, c, "get devicepolicy extended --output=yaml", "reason: Served", "claim the DeviceClass extended.nodefit.io")
	pods := []*corev1.Pod{
		cluster.NewPod("plain", "nodefit.io/plain"), cluster.NewPod("cdi", "nodefit.io/cdi"),
		claimingPod(t, c, "claim", cluster.Request("claim")), cluster.NewPod("extended", "nodefit.io/extended"),
	}
	for _, pod := range pods {
		pod.Spec.SecurityContext = &corev1.PodSecurityContext{RunAsNonRoot: new(true), RunAsUser: new(int64(1234))}
		create(t, c, pod)
	}
	for _, pod := range pods {
		testenv.Require(t, c.WaitForPhase(ctx, pod, corev1.PodRunning))
		if err := c.Open(ctx, pod, "/dev/"+pod.Name); pod.Name != "plain" {
			testenv.Require(t, err)
		} else if !errors.Is(err, cluster.ErrCannotOpen) {
			t.Errorf("without CDI the pod got %v, so this runtime proves nothing", err)
		}
	}
	testenv.Require(t, c.WaitForHolders(ctx, "nodefit.io/claim", "default/claim/main"))
	awaitOutput(t, c, "get nodedevices --output=jsonpath={..holders[*].pod}", "extended")
	metadata, err := c.Shell(ctx, pods[2], "cat /var/run/kubernetes.io/dra-device-attributes/resourceclaims/claim/claim/nodefit.io-metadata.json")
	if !strings.Contains(metadata, `"id":{"string":"/dev/claim"}`) {
		t.Errorf("the metadata is %s: %v", metadata, err)
	}
}

func testChangeOfAPI(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	const resource, file = "nodefit.io/moved", "/dev/moved"
	m.PlugNumberedFile(file, 1, 7) // full
	byDevicePlugin := policy("moved", file, 1)
	apply(t, c, byDevicePlugin)
	holder := run(t, c, cluster.NewPod("by-name", resource))

	for _, next := range []struct {
		policy, reported string
		pod              *corev1.Pod
	}{
		{byDevicePlugin + "\n  api: DRA", "true", claimingPod(t, c, "by-claim", cluster.Request("moved"))},
		{byDevicePlugin, "", cluster.NewPod("by-name-again", resource)},
	} {
		testenv.Require(t, c.Apply(ctx, next.policy))
		awaitOutput(t, c, "get nodedevices --output=yaml", "is still held through the other API, by pod default/"+holder.Name)
		awaitOutput(t, c, `get nodedevices --output=jsonpath=[{..resources[?(@.policy=="moved")].dra}]`, "["+next.reported+"]")
		testenv.Require(t, c.WaitForOffered(ctx, resource))
		testenv.Require(t, c.WaitForAllocatable(ctx, resource, 0))
		awaitUnschedulable(t, c, create(t, c, next.pod))

		first := containerID(t, holder, "main")
		kill(t, c, first)
		eventually(t, func() error {
			if err := c.WaitForPhase(ctx, holder, corev1.PodRunning); err != nil || holder.Status.ContainerStatuses[0].RestartCount == 0 {
				return errors.Join(err, fmt.Errorf("%s has not restarted: %v", holder.Name, holder.Status.ContainerStatuses))
			}
			return c.Open(ctx, holder, file)
		})

		testenv.Require(t, c.Client.Delete(ctx, holder))
		holder = next.pod
		testenv.Require(t, c.WaitForPhase(ctx, holder, corev1.PodRunning))
		testenv.Require(t, c.Open(ctx, holder, file))
	}
}

func testClaimBySerial(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	defer m.PlugStick("1-1", "FIRST", 0)()
	pull := m.PlugStick("1-2", "WANTED", 1)
	apply(t, c, readFile(t, "deployment/examples/zigbee.yaml")+"  api: DRA")
	testenv.Require(t, c.WaitForOffered(ctx, zigbee, "usb:FIRST", "usb:WANTED"))
	createObject(t, c, cluster.NewClaimTemplate("wanted", cluster.Request("zigbee", "serial", "WANTED")))
	pod := cluster.NewPod("hub")
	cluster.UseClaimTemplate(&pod.Spec, "wanted")
	createObject(t, c, deploymentOf(pod))
	awaitHub(t, m, 1)

	pull()
	testenv.Require(t, c.WaitForOffered(ctx, zigbee, "usb:FIRST"))
	defer m.PlugStick("1-2", "WANTED", 2)()
	awaitHub(t, m, 2)
}

func testClaimsThroughRestarts(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	const resource, file = "nodefit.io/lasting", "/dev/lasting"
	m.PlugNumberedFile(file, 10, 229) // fuse
	apply(t, c, policy("lasting", file, 2)+"\n  api: DRA")
	before := run(t, c, claimingPod(t, c, "before", cluster.Request("lasting")))

	// A kubelet that starts deletes its node's slices.
	const uids = "--output=jsonpath={.items[*].metadata.uid}"
	old, err := c.Kubectl(ctx, "get", "resourceslices", uids)
	testenv.Require(t, errors.Join(err, c.Restart(ctx, cluster.Kubelet)))
	eventually(t, func() error {
		now, err := c.Kubectl(ctx, "get", "resourceslices", uids)
		if err == nil && (now == "" || strings.Contains(old, now)) {
			return fmt.Errorf("the slices were %q, and are %q", old, now)
		}
		return err
	})
	_, err = c.Kubectl(ctx, "delete", "pods", "--namespace="+cluster.Namespace, "--selector=app.kubernetes.io/component=node")
	testenv.Require(t, errors.Join(err, c.WaitForNodefit(ctx)))
	testenv.Require(t, c.WaitForHolders(ctx, resource, "default/before/main"))

	after := run(t, c, claimingPod(t, c, "after", cluster.Request("lasting")))
	awaitUnschedulable(t, c, create(t, c, claimingPod(t, c, "too-many", cluster.Request("lasting"))))
	for _, pod := range []*corev1.Pod{before, after} {
		_, err := c.Shell(ctx, pod, "test -c "+file)
		testenv.Require(t, err)
	}
	testenv.Require(t, c.Client.Delete(ctx, before))
	testenv.Require(t, c.WaitForHolders(ctx, resource, "default/after/main", "default/too-many/main"))
}
