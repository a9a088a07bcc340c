package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const (
	// The tags of the two versions' images.
	releaseTag, workingTag = "release", "working"
	// The chart's node pod runs while the Node has nodePodLabel with the value true.
	nodePodLabel = "node-pod"
)

// An installation is a release on a real cluster, with its workloads.
type installation struct {
	*cluster.Machine
	holders holders
	node    *nodeWatch
	// containers is what the workloads' pods must be running, by the pod's name.
	containers map[string]string
}

func TestUpgrade(t *testing.T) {
	for _, from := range []release{firstRelease, lastRelease} {
		t.Run(from.version, func(t *testing.T) {
			t.Parallel()
			testUpgrade(t, from)
		})
	}
}

func testUpgrade(t *testing.T, from release) {
	in := install(t, from)
	var metrics offer
	if from == lastRelease {
		testenv.Require(t, in.Apply(t.Context(), read(t, "testdata/idle-setup.yaml")))
		metrics = releasedMetrics(t, in.Cluster, from.tree(t))
	}

	t.Log("upgrading")
	in.stopNodePod(t)
	testenv.Require(t, in.InstallFrom(t.Context(), string(workingTree(t)), workingTag, "--reset-then-reuse-values"))

	// A companion would send the policies again, and so hide their loss. The first start reads what the release
	// stored, and the second what the first made of it.
	for _, step := range []string{"alone", "restarted"} {
		plugin := in.startPluginAlone(t)
		in.check(t, step, in.holders.withoutClaims())
		deletePods(t, in.Cluster, plugin)
	}

	in.startNodePod(t)
	in.check(t, "upgraded", in.holders)
	in.holders.areReportedUnderTheirIDs(t, in.Cluster)
	in.holders.needNoReplacing(t, in.Cluster)
	testenv.Eventually(t, cluster.Timeout, func() error { return in.node.checkNow(t.Context(), in.Cluster) })
	in.node.sync(t, in.Cluster, "upgraded")
	in.checkContainers(t)
	if from == lastRelease {
		compareMetrics(t, in.Cluster, metrics)
		in.compareCommands(t)
	}

	t.Log("replugging")
	in.holders.followTheirHardware(t, in.Machine)
	in.holders.freeTheirDevices(t, in.Cluster)
}

func install(t *testing.T, r release) *installation {
	t.Helper()
	ctx := t.Context()
	// Each holder's container is killed several times, and would otherwise wait longer each time.
	in := &installation{Machine: cluster.NewEmptyMachine(t, cluster.Options{Kubelet: map[string]any{
		"featureGates":     map[string]bool{"KubeletCrashLoopBackOffMax": true},
		"crashLoopBackOff": map[string]string{"maxContainerRestartPeriod": "1s"},
	}})}
	in.Host.NUMANodes(0)
	holdings := holdingsOf(r)
	for _, h := range holdings {
		h.hardware.plug(in.Machine)
	}
	flags := append(in.HelmFlags(),
		"--set=controller.config.enableTaints=true,topology.policy=none,topology.scope=container",
		"--set-string=node.nodeSelector."+nodePodLabel+"=true")
	if r == lastRelease {
		flags = append(flags, "--set=setup.enabled=true")
	}
	in.kubectl(t, "label", "node", cluster.NodeName, nodePodLabel+"=true")
	testenv.Require(t, in.InstallFrom(ctx, string(r.tree(t)), releaseTag, flags...))

	testenv.Require(t, in.Apply(ctx, read(t, "testdata/objects.yaml")))
	in.holders = startHolders(t, in.Cluster, holdings)
	for _, h := range holdings {
		testenv.Require(t, in.WaitForLabel(ctx, "device.nodefit.io/"+h.name, "true"))
	}
	testenv.Require(t, in.WaitForLabel(ctx, "device.nodefit.io/former", ""))
	testenv.Require(t, in.WaitForLabel(ctx, "ready.nodefit.io/tracer", "blue"))
	testenv.Require(t, in.WaitForAllocatable(ctx, "example.com/slots", 4))
	steered := cluster.NewPod("steered")
	steered.Labels = map[string]string{"traced": "true"}
	testenv.Require(t, in.RunPod(ctx, steered))
	testenv.Require(t, in.Client.Create(ctx, cluster.NewPod("pending", "nodefit.io/absent")))

	in.node, in.containers = watchNode(t, in.Cluster), containers(t, in.Cluster)
	return in
}

func (in *installation) kubectl(t *testing.T, args ...string) {
	t.Helper()
	_, err := in.Kubectl(t.Context(), args...)
	testenv.Require(t, err)
}

func (in *installation) stopNodePod(t *testing.T) {
	t.Helper()
	in.kubectl(t, "label", "node", cluster.NodeName, nodePodLabel+"-")
	testenv.Eventually(t, cluster.Timeout, func() error {
		for _, pod := range pods(t, in.Cluster, cluster.Namespace) {
			if pod.Labels["app.kubernetes.io/component"] == "node" {
				return fmt.Errorf("the pod %s is still there", pod.Name)
			}
		}
		return nil
	})
}

// waitForNoPlugin waits until the Node shows that the plugin has gone, so that what it offers later is the next one's.
func (in *installation) waitForNoPlugin(t *testing.T) {
	t.Helper()
	for _, h := range in.holders.withoutClaims() {
		h.waitForOffer(t, in.Cluster, h.offered, 0)
	}
}

// startPluginAlone runs the chart's node pod without its companion.
func (in *installation) startPluginAlone(t *testing.T) *corev1.Pod {
	t.Helper()
	in.waitForNoPlugin(t)
	var set appsv1.DaemonSet
	testenv.Require(t, in.Client.Get(t.Context(), client.ObjectKey{Namespace: cluster.Namespace, Name: "nodefit-node"}, &set))
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: cluster.Namespace, Name: "plugin"}, Spec: set.Spec.Template.Spec}
	pod.Labels = map[string]string{"app.kubernetes.io/instance": cluster.Namespace} // A failed test prints such pods' logs.
	pod.Spec.NodeSelector = nil
	pod.Spec.Containers = slices.DeleteFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.Name != "plugin" })
	testenv.Require(t, in.RunPod(t.Context(), pod))
	return pod
}

// startNodePod returns once all of nodefit's pods are those of the working tree, and are ready.
func (in *installation) startNodePod(t *testing.T) {
	t.Helper()
	in.waitForNoPlugin(t)
	// The kubelet does this too when a driver stays away. The new companion then has to name the devices itself.
	testenv.Require(t, in.Client.DeleteAllOf(t.Context(), &resourcev1.ResourceSlice{}))
	in.kubectl(t, "label", "node", cluster.NodeName, nodePodLabel+"=true")
	in.holders.waitForOffers(t, in.Cluster)
	testenv.Require(t, in.WaitForNodefit(t.Context()))
	testenv.Eventually(t, cluster.Timeout, func() error {
		for _, pod := range pods(t, in.Cluster, cluster.Namespace) {
			if image := pod.Spec.Containers[0].Image; !strings.HasSuffix(image, ":"+workingTag) {
				return fmt.Errorf("%s still has the image %s", pod.Name, image)
			}
		}
		return nil
	})
}

// check is what must be true after each step. Other pods ask for the devices of the contested holders' policies.
func (in *installation) check(t *testing.T, step string, contested holders) {
	t.Helper()
	t.Log("checking the step", step)
	contested.keepTheirDevicesToThemselves(t, in.Cluster, step)
	in.checkContainers(t)
	in.holders.restartWithTheirDevices(t, in.Cluster)
	for _, h := range in.holders {
		in.containers[h.name] = containerOf(h.pod)
	}
}

func (in *installation) checkContainers(t *testing.T) {
	t.Helper()
	running := containers(t, in.Cluster)
	for pod, container := range in.containers {
		if running[pod] != container {
			t.Fatalf("the pod %s ran the container %q, and runs %q", pod, container, running[pod])
		}
	}
}

// compareCommands tries each again until it agrees, since a status can change between the two versions' runs.
func (in *installation) compareCommands(t *testing.T) {
	t.Helper()
	flags := []string{"--kubeconfig=" + in.Kubeconfig, "--cache-dir=" + t.TempDir()}
	for _, line := range clusterCommands {
		testenv.Eventually(t, cluster.Timeout, func() error { return compareOutput(t, "kubectl-nodefit", line, flags...).err() })
	}
}
