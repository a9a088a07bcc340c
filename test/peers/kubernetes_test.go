package peers

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const stickRule = `
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: stick}
spec:
  rules:
  - name: stick
    matchFeatures:
    - feature: usb.device
      matchExpressions:
        vendor: {op: In, value: ["10c4"]}
    labels: {example.com/stick: "true"}`

// TestOldestKubernetes does the main job on the oldest release that the chart accepts, with the containerd of its day.
func TestOldestKubernetes(t *testing.T) {
	const release = "1.30"
	var dir string
	for _, name := range cluster.KubernetesPrograms {
		dir = filepath.Dir(peer(t, "kubernetes-"+release+"/"+name))
	}
	if !strings.Contains(testenv.ReadFile(t, "deployment/helm/nodefit/Chart.yaml"), `kubeVersion: ">=`+release+".") {
		t.Fatalf("the chart's oldest release is no longer %s", release)
	}
	m, ctx := cluster.NewMachine(t, cluster.Options{KubernetesDir: dir, OldContainerd: true}), t.Context()
	c := m.Cluster
	awaitOutput(t, c, "get nodes --output=jsonpath={..kubeletVersion}", "v"+release+".")
	awaitOutput(t, c, "get --raw=/version", `"gitVersion": "v`+release+".")

	t.Log("A pod gets a stick.")
	pull := m.PlugSpareStick("1-1", "MINE", 0)
	testenv.Require(t, c.Apply(ctx, testenv.ReadFile(t, "deployment/examples/zigbee.yaml")))
	hub := cluster.NewPod("hub", zigbee)
	testenv.Require(t, c.RunPod(ctx, hub))
	testenv.Require(t, c.WaitToReach(ctx, hub, "/dev/zigbee", 0))
	testenv.Require(t, c.WaitForHolders(ctx, zigbee, "default/hub/main"))
	awaitOutput(t, c, `get devicepolicy zigbee --output=jsonpath={.status.conditions[?(@.type=="Ready")].status}`, "True")

	t.Log("The stick comes back under another number, in the same container.")
	pull()
	awaitOutput(t, c, "get events --field-selector=involvedObject.name=hub,reason=DeviceLost", "usb:MINE")
	m.PlugSpareStick("1-2", "OTHER", 0)
	m.PlugSpareStick("1-1", "MINE", 1)
	testenv.Require(t, c.WaitToReach(ctx, hub, "/dev/zigbee", 1))
	awaitOutput(t, c, "get pod hub --output=jsonpath=[{..restartCount}]", "[0]")

	t.Log("A rule labels the node.")
	testenv.Require(t, c.Apply(ctx, stickRule))
	testenv.Require(t, c.WaitForLabel(ctx, "example.com/stick", "true"))

	t.Log("The policy is kept for one namespace.")
	early := cluster.NewPod("early", zigbee)
	early.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "example.com/wait"}}
	testenv.Require(t, c.Client.Create(ctx, early))
	kubectl(t, c, "create", "namespace", "media")
	kubectl(t, c, "patch", "devicepolicy", "zigbee", "--type=merge", `--patch={"spec": {"namespaces": ["media"]}}`)
	kubectl(t, c, "wait", "devicepolicy", "zigbee", "--for=condition=Restricted", "--timeout="+cluster.Timeout.String())
	testenv.Eventually(t, cluster.Timeout, func() error {
		err := c.Client.Create(ctx, cluster.NewPod("outsider", zigbee), client.DryRunAll)
		if err == nil || !strings.Contains(err.Error(), "does not allow the namespace default") {
			return fmt.Errorf("a pod of another namespace is not refused: %w", err)
		}
		return nil
	})

	t.Log("The node refuses a pod that was admitted before, and gives the stick to the team.")
	awaitOutput(t, c, `get nodedevices --output=jsonpath=[{..resources[?(@.policy=="zigbee")].generation}]`, "[2]")
	kubectl(t, c, "patch", "pod", early.Name, `--patch={"spec": {"schedulingGates": null}}`)
	awaitOutput(t, c, "get events --field-selector=involvedObject.name=early", "Evicted, to free device")
	member := cluster.NewPod("member", zigbee)
	member.Namespace = "media"
	testenv.Require(t, c.RunPod(ctx, member))
	testenv.Require(t, c.WaitToReach(ctx, member, "/dev/zigbee", 0))

	t.Log("A running pod keeps its stick through an uninstall.")
	_, err := c.Helm(ctx, "uninstall", "nodefit", "--namespace="+cluster.Namespace, "--wait")
	testenv.Require(t, err)
	testenv.Require(t, c.WaitToReach(ctx, hub, "/dev/zigbee", 1))
}
