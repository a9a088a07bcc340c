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
	t.Run("a change from DRA waits for a holder that has no claim of its own", func(t *testing.T) { testChangeUnderExtendedResource(t, m) })
	t.Run("a claim that is allocated anew gets its new device", func(t *testing.T) { testReallocatedClaim(t, m) })
	t.Run("a claim stays prepared when a pod ends that never had it", func(t *testing.T) { testEarlyUnprepare(t, m) })
	t.Run("a named claim with no device file needs the plugin too", func(t *testing.T) { testNamedClaimWithNoFile(t, m) })
	t.Run("a named claim's container restarts with no node pod", func(t *testing.T) { testRestartWithoutNodePod(t, m) })
	t.Run("a claim selects a stick, and follows it through a replug", func(t *testing.T) { testClaimBySerial(t, m) })
	t.Run("plan names a claim's pod, and no class gets round a list of namespaces", func(t *testing.T) { testNamespacesAndPlan(t, m) })
	t.Run("a pod that was pending before a list of namespaces never starts", func(t *testing.T) { testPendingBeforeRestriction(t, m) })
	t.Run("a claim that the kubelet has lost serves its old pod and a new one", func(t *testing.T) { testLostClaim(t, m) })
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
	for i, name := range []string{"plain", "links", "claim", "extended"} {
		m.PlugNumberedFile("/dev/"+name, 1, []uint32{3, 5, 8, 9}[i]) // null, zero, random and urandom
		onNode(t, c, "chmod", "600", "/run/machine/dev/"+name)
		apply(t, c, policy(name, "/dev/"+name, 1)+map[string]string{"links": "\n  cdi: false", "claim": "\n  api: DRA", "extended": "\n  api: DRA"}[name])
	}
	awaitOutput(t, c, "get devicepolicy extended --output=yaml", "reason: Served", "claim the DeviceClass extended.nodefit.io")
	pods := []*corev1.Pod{
		cluster.NewPod("plain", "nodefit.io/plain"), cluster.NewPod("links", "nodefit.io/links"),
		claimingPod(t, c, "claim", cluster.Request("claim")), cluster.NewPod("extended", "nodefit.io/extended"),
	}
	for _, pod := range pods {
		create(t, c, opensAtOnce(restricted(pod), "/dev/"+pod.Name))
	}
	for _, pod := range pods {
		awaitOpened(t, c, pod)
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

		restartsWith(t, c, holder, file)

		testenv.Require(t, c.Client.Delete(ctx, holder))
		holder = next.pod
		testenv.Require(t, c.WaitForPhase(ctx, holder, corev1.PodRunning))
		testenv.Require(t, c.Open(ctx, holder, file))
	}
}

func testChangeUnderExtendedResource(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	const resource, file = "nodefit.io/deferred", "/dev/deferred"
	m.PlugNumberedFile(file, 1, 7) // full
	byDevicePlugin := policy("deferred", file, 1)
	apply(t, c, byDevicePlugin+"\n  api: DRA")
	testenv.Require(t, c.WaitForOffered(ctx, resource, file))
	holder := run(t, c, cluster.NewPod("no-claim", resource))

	testenv.Require(t, c.Apply(ctx, byDevicePlugin))
	awaitOutput(t, c, "get nodedevices --output=jsonpath={..notes}", "is served through DRA until pod default/no-claim")
	restartsWith(t, c, holder, file)

	testenv.Require(t, c.Client.Delete(ctx, holder))
	testenv.Require(t, c.WaitForOffered(ctx, resource))
	testenv.Require(t, c.WaitForAllocatable(ctx, resource, 1))
}

func testClaimBySerial(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	defer m.PlugStick("1-1", "FIRST", 0)()
	pull := m.PlugStick("1-2", "WANTED", 1)
	apply(t, c, testenv.ReadFile(t, "deployment/examples/zigbee.yaml")+"  api: DRA")
	testenv.Require(t, c.WaitForOffered(ctx, zigbee, "usb:FIRST", "usb:WANTED"))
	createObject(t, c, cluster.NewClaimTemplate("wanted", cluster.Request("zigbee", "serial", "WANTED")))
	pod := cluster.NewPod("hub")
	cluster.UseClaimTemplate(&pod.Spec, "wanted")
	createObject(t, c, deploymentOf(pod))
	hub := awaitHub(t, m, 1)

	pull()
	testenv.Require(t, c.WaitForOffered(ctx, zigbee, "usb:FIRST"))
	defer m.PlugStick("1-2", "WANTED", 2)()
	awaitHub(t, m, 2)
	checkUndisturbed(t, c, hub)
}

func testLostClaim(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	const file = "/dev/lost"
	m.PlugNumberedFile(file, 1, 7) // full
	apply(t, c, policy("lost", file, 1)+"\n  api: DRA")
	first := run(t, c, claimingPod(t, c, "lost", cluster.Request("lost")))
	testenv.Require(t, c.Stop(ctx, cluster.Kubelet))
	onNode(t, c, "rm", "/var/lib/kubelet/dra_manager_state")
	testenv.Require(t, c.Start(ctx, cluster.Kubelet))
	awaitOutput(t, c, "get nodedevices --output=jsonpath={..notes}", "is still in use by pod default/lost")

	second := cluster.NewPod("joiner")
	cluster.UseClaim(&second.Spec, "lost")
	testenv.Require(t, c.Open(ctx, run(t, c, second), file))
	restartsWith(t, c, first, file)
	kubectl(t, c, "delete", "pods", first.Name, second.Name)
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
