package e2e

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// testReallocatedClaim has the scheduler give a claim another device while the kubelet still has it prepared.
func testReallocatedClaim(t *testing.T, m *cluster.Machine) {
	c := m.Cluster
	t.Run("with all running", func(t *testing.T) {
		r := newReallocation(t, m)
		r.happen(func() {})
		r.checkDevices()
	})
	t.Run("while the companion hangs", func(t *testing.T) {
		r := newReallocation(t, m)
		testenv.Require(t, c.Pause(t.Context(), "nodefit-companion", func() {
			r.happen(func() {})
			r.awaitRefusal("unresolvable CDI devices")
		}))
		r.checkDevices()
	})
	t.Run("while the plugin is dead", func(t *testing.T) {
		r := newReallocation(t, m)
		first := containerID(t, nodePod(t, c), "plugin")
		kill(t, c, first) // The kubelet waits ten seconds before a second restart.
		awaitOutput(t, c, "get pods --namespace="+cluster.Namespace+` --output=jsonpath={..containerStatuses[?(@.name=="plugin")].restartCount}`, "1")
		testenv.Require(t, c.WaitForNodefit(t.Context()))
		testenv.Require(t, c.WaitForOffered(t.Context(), zigbee, "usb:A", "usb:B"))
		plugin := containerID(t, nodePod(t, c), "plugin")
		r.happen(func() { kill(t, c, plugin) })
		r.awaitRefusal(`failed to stat CDI host device "/proc/`)
		r.checkDevices()
	})
}

// A reallocation has a claim pass from its first pod to a second, while a rival claim takes the first pod's stick.
type reallocation struct {
	*cluster.Cluster
	t                    *testing.T
	first, second, rival *corev1.Pod
}

// newReallocation runs the first pod on stick A, and plugs in stick B.
func newReallocation(t *testing.T, m *cluster.Machine) reallocation {
	c := m.Cluster
	t.Cleanup(m.PlugSpareStick("1-1", "A", 0))
	apply(t, c, testenv.ReadFile(t, "deployment/examples/zigbee.yaml")+"  api: DRA")
	r := reallocation{Cluster: c, t: t, first: run(t, c, claimingPod(t, c, "reused", cluster.Request("zigbee")))}
	t.Cleanup(m.PlugSpareStick("1-2", "B", 1))
	testenv.Require(t, c.WaitForOffered(t.Context(), zigbee, "usb:A", "usb:B"))
	r.rival, r.second = claimingPod(t, c, "rival", cluster.Request("zigbee", "serial", "A")), cluster.NewPod("second")
	cluster.UseClaim(&r.second.Spec, "reused")
	return r
}

// happen replaces the first pod behind the kubelet's back. It calls last just before the kubelet learns of that.
func (r reallocation) happen(last func()) {
	t, c := r.t, r.Cluster
	testenv.Require(t, c.Pause(t.Context(), cluster.Kubelet, func() {
		testenv.Require(t, c.Client.Delete(t.Context(), r.first, client.GracePeriodSeconds(0)))
		awaitOutput(t, c, "get resourceclaim reused --output=jsonpath=[{.status.allocation}]", "[]")
		for _, pod := range []*corev1.Pod{r.rival, r.second} {
			awaitOutput(t, c, "get pod "+create(t, c, pod).Name+" --output=jsonpath={.spec.nodeName}", cluster.NodeName)
		}
		last()
	}))
}

// awaitRefusal waits until the runtime has refused to make the second pod's container.
func (r reallocation) awaitRefusal(cause string) {
	awaitOutput(r.t, r.Cluster, "get events --field-selector=involvedObject.uid="+string(r.second.UID)+" --output=jsonpath={..message}", cause)
}

func (r reallocation) checkDevices() {
	t, c, ctx := r.t, r.Cluster, r.t.Context()
	testenv.Require(t, c.WaitForPhase(ctx, r.second, corev1.PodRunning))
	testenv.Require(t, c.WaitToReach(ctx, r.second, "/dev/zigbee", 1))
	testenv.Require(t, c.WaitForPhase(ctx, r.rival, corev1.PodRunning))
	testenv.Require(t, c.WaitToReach(ctx, r.rival, "/dev/zigbee", 0))
	testenv.Require(t, c.WaitForHolders(ctx, zigbee, "default/rival/main", "default/second/main"))
	kubectl(t, c, "delete", "pods", r.rival.Name, r.second.Name)
}

// testEarlyUnprepare has the kubelet unprepare a claim under a running pod. It does so for a pod that names the claim, if it has failed to
// prepare that pod's claims.
func testEarlyUnprepare(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	const file = "/dev/kept"
	m.PlugNumberedFile(file, 1, 7) // full
	apply(t, c, policy("kept", file, 1)+"\n  api: DRA")
	holder := run(t, c, claimingPod(t, c, "kept", cluster.Request("kept")))

	// The scheduler never sees this pod, so its own claim is never allocated.
	failing := claimingPod(t, c, "unallocated", cluster.Request("kept"))
	failing.Spec.NodeName = cluster.NodeName
	failing.Spec.ResourceClaims = append(failing.Spec.ResourceClaims, corev1.PodResourceClaim{Name: "shared", ResourceClaimName: new("kept")})
	awaitOutput(t, c, "get events --field-selector=involvedObject.uid="+string(create(t, c, failing).UID), "FailedPrepareDynamicResources")
	testenv.Require(t, c.Client.Delete(ctx, failing))
	awaitOutput(t, c, "logs --namespace="+cluster.Namespace+" "+nodePod(t, c).Name+" --container=plugin", "pod default/kept still has it")

	restartsWith(t, c, holder, file)
	kubectl(t, c, "delete", "pods", holder.Name, failing.Name, "--ignore-not-found")
	testenv.Require(t, c.WaitForHolders(ctx, "nodefit.io/kept"))
}

func testNamedClaimWithNoFile(t *testing.T, m *cluster.Machine) {
	c := m.Cluster
	apply(t, c, `
apiVersion: nodefit.io/v1alpha1
kind: DevicePolicy
metadata: {name: seat}
spec: {api: DRA, devices: [{virtual: {}}]}`)
	pod := run(t, c, restricted(claimingPod(t, c, "seat", cluster.Request("seat"))))
	testenv.Require(t, c.Open(t.Context(), pod, "/dev/null"))
	onNode(t, c, "busybox", "grep", "-rqE", `"/proc/[0-9]+/../../dev/null"`, "/var/run/cdi/")
}

func testRestartWithoutNodePod(t *testing.T, m *cluster.Machine) {
	c, ctx := m.Cluster, t.Context()
	const file = "/dev/alone"
	m.PlugNumberedFile(file, 1, 7) // full
	apply(t, c, policy("alone", file, 1)+"\n  api: DRA")
	holder := run(t, c, claimingPod(t, c, "alone", cluster.Request("alone")))

	selectNodes := func(selector string) {
		kubectl(t, c, "patch", "daemonset", "nodefit-node", "--namespace="+cluster.Namespace, `--patch={"spec":{"template":{"spec":{"nodeSelector":`+selector+`}}}}`)
	}
	pod := nodePod(t, c)
	selectNodes(`{"absent":"true"}`)
	kubectl(t, c, "wait", "--for=delete", "--timeout=2m", "--namespace="+cluster.Namespace, "pod/"+pod.Name)
	restartsWith(t, c, holder, file)
	selectNodes(`{"absent":null}`)
	testenv.Require(t, c.WaitForNodefit(ctx))
}
