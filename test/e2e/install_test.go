package e2e

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

const (
	archGate = "nodefit.io/architecture"

	kernelLabel = "example.com/kernel"
	kernelRule  = `
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: kernel}
spec:
  rules:
  - name: any
    matchFeatures: [{feature: kernel.version, matchExpressions: {major: {op: Exists}}}]
    labels: {example.com/kernel: "true"}
    annotations: {example.com/note: text}
    extendedResources: {example.com/seats: "3"}
    taints: [{key: example.com/busy, effect: PreferNoSchedule}]`
)

func kubectl(t *testing.T, c *cluster.Cluster, args ...string) string {
	t.Helper()
	out, err := c.Kubectl(t.Context(), args...)
	testenv.Require(t, err)
	return out
}

// nodeContents lists a Node's labels, annotations, taints and resources, but for the resources that plugins advertise.
func nodeContents(t *testing.T, c *cluster.Cluster) (all []string) {
	t.Helper()
	node, err := c.Node(t.Context())
	testenv.Require(t, err)
	for key, value := range node.Labels {
		all = append(all, "label "+key+"="+value)
	}
	for key := range node.Annotations {
		all = append(all, "annotation "+key)
	}
	for _, taint := range node.Spec.Taints {
		all = append(all, "taint "+taint.ToString())
	}
	for name := range node.Status.Capacity {
		if !strings.HasPrefix(string(name), "nodefit.io/") {
			all = append(all, "resource "+string(name))
		}
	}
	slices.Sort(all)
	return all
}

// holdFuse runs a pod that needs a device and a rule's label. It returns a function that checks that the pod still has
// its first container, and the device.
func holdFuse(t *testing.T, c *cluster.Cluster) (undisturbed func()) {
	t.Helper()
	testenv.Require(t, c.Apply(t.Context(), kernelRule+"\n---"+policy("fuse", cluster.Fuse, 2)))
	pod := cluster.NewPod("holder", "nodefit.io/fuse")
	pod.Spec.NodeSelector = map[string]string{kernelLabel: "true", "device.nodefit.io/fuse": "true"}
	testenv.Require(t, c.RunPod(t.Context(), pod))
	container := containerID(t, pod, "main")
	return func() {
		t.Helper()
		testenv.Require(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		if pod.DeletionTimestamp != nil || containerID(t, pod, "main") != container {
			t.Errorf("the running pod was disturbed: %+v", pod.Status)
		}
		openInContainer(t, c, container)
	}
}

// uninstall returns once the release's pods have gone, and fails the test if anything else of it is left.
func uninstall(t *testing.T, c *cluster.Cluster) (printed string) {
	t.Helper()
	printed, err := c.Helm(t.Context(), "uninstall", cluster.Namespace, "--namespace="+cluster.Namespace)
	testenv.Require(t, err)
	eventually(t, func() error {
		if left := kubectl(t, c, "get", "--all-namespaces", "--output=name", "--selector=app.kubernetes.io/name=nodefit",
			"all,mutatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings,"+
				"serviceaccounts,clusterroles,clusterrolebindings,roles,rolebindings,secrets,configmaps,pdb"); left != "" {
			return errors.New("the uninstall has left:\n" + left)
		}
		return nil
	})
	return printed
}

func TestUpgradeAndUninstallDisturbNothing(t *testing.T) {
	t.Parallel()
	testenv.Require(t, cluster.CheckFuse())
	c, ctx := cluster.ForTest(t, cluster.Options{}), t.Context()
	const settings = "--set=controller.config.enableTaints=true,imageArchitecture.enabled=true"
	bare := nodeContents(t, c)
	testenv.Require(t, c.Install(ctx, settings))
	undisturbed := holdFuse(t, c)
	kubectl(t, c, "label", "namespace", "default", "nodefit.io/arch=enabled")
	installed := nodeContents(t, c)
	for _, want := range []string{"annotation example.com/note", "resource example.com/seats", "taint example.com/busy:PreferNoSchedule"} {
		if !slices.Contains(installed, want) {
			t.Fatalf("%s is not in %q", want, installed)
		}
	}
	hasMarks := func(when string, want []string) {
		t.Helper()
		if diff := cmp.Diff(want, nodeContents(t, c)); diff != "" {
			t.Errorf("the Node %s (-want +got):\n%s", when, diff)
		}
	}

	t.Log("An upgrade that replaces every pod of nodefit")
	old := nodePod(t, c).UID
	reregisters(t, c, "nodefit.io/fuse", func() { testenv.Require(t, c.Install(ctx, settings, "--set=logLevel=debug")) })
	if nodePod(t, c).UID == old {
		t.Fatal("the upgrade did not replace the node pod")
	}
	second := cluster.NewPod("second", "nodefit.io/fuse")
	second.Spec.Containers[0].ImagePullPolicy = corev1.PullNever // With this, the image is not looked up.
	testenv.Require(t, c.RunPod(ctx, second))
	testenv.Require(t, c.Open(ctx, second, cluster.Fuse))
	undisturbed()
	hasMarks("after the upgrade", installed)

	t.Log("An uninstall is refused while a pod has a claim")
	testenv.Require(t, c.Apply(ctx, policy("claimed", "/dev/full", 1)+"\n  api: DRA"))
	claiming := run(t, c, claimingPod(t, c, "claiming", cluster.Request("claimed")))
	out, err := c.Helm(ctx, "uninstall", cluster.Namespace, "--namespace="+cluster.Namespace)
	if err == nil || !strings.Contains(out+err.Error(), "pods/claiming in the namespace default") {
		t.Fatalf("Helm prints %q, and returns %v", out, err)
	}
	_, err = c.Helm(ctx, "rollback", cluster.Namespace, "2", "--namespace="+cluster.Namespace)
	testenv.Require(t, err)
	kubectl(t, c, "delete", "pod", claiming.Name, "--timeout="+cluster.Timeout.String())
	installed = nodeContents(t, c)

	t.Log("An uninstall, with no controller to lift a gate")
	kubectl(t, c, "scale", "deployment", "nodefit-controller", "--namespace="+cluster.Namespace, "--replicas=0")
	kubectl(t, c, "wait", "pods", "--for=delete", "--namespace="+cluster.Namespace,
		"--selector=app.kubernetes.io/component=controller", "--timeout="+cluster.Timeout.String())
	if kubectl(t, c, "get", "mutatingwebhookconfiguration", "nodefit-webhook", "--output=jsonpath={.webhooks[*].name}") == "" {
		t.Fatal("there is no webhook to remove")
	}
	gated, theirs := cluster.NewPod("gated"), cluster.NewPod("gated-twice")
	gated.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: archGate}}
	theirs.Spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: archGate}, {Name: "example.com/quota"}}
	testenv.Require(t, errors.Join(c.Client.Create(ctx, gated), c.Client.Create(ctx, theirs)))
	if printed := uninstall(t, c); !strings.Contains(printed, "default/gated: lifted the gate") {
		t.Errorf("Helm does not show the Job's log:\n%s", printed)
	}
	if got := kubectl(t, c, "get", "pods", "--output=jsonpath={..schedulingGates[*].name}"); got != "example.com/quota" {
		t.Errorf("the gates %q are left, want only the other owner's", got)
	}
	testenv.Require(t, c.WaitForPhase(ctx, gated, corev1.PodRunning))
	undisturbed()
	hasMarks("after the uninstall", installed)
	awaitOutput(t, c, "get deviceclasses --output=jsonpath=[{.items[*].metadata.name}]", "[]")

	t.Log("A new install takes over the policy and the rule, and its uninstall prunes")
	testenv.Require(t, c.Install(ctx, settings, "--set=pruneOnUninstall=true"))
	testenv.Require(t, c.WaitForAllocatable(ctx, "nodefit.io/fuse", 2))
	uninstall(t, c)
	undisturbed()
	hasMarks("after pruning", bare)
}

// Talos has a read-only root, so a pod whose host path is missing there never starts.
func TestTheNodePodMountsOnlyWhatTalosHasOrCanMake(t *testing.T) {
	t.Parallel()
	has := []string{"/boot", "/dev", "/etc/os-release", "/lib", "/proc", "/proc/1/mountinfo", "/run", "/sys", "/usr/lib"}
	writable := regexp.MustCompile(`^/(var|run|etc/kubernetes)/`)
	for _, flags := range []string{"", "--set=distribution=talos,plugin.allowCDIKinds={nvidia.com/gpu}"} {
		volumes := podTemplates(t, render(t, "", append(strings.Fields(flags), "--set=setup.enabled=true,uninstallHooks=Always,pruneOnUninstall=true")...))["node"].Spec.Volumes
		if len(volumes) == 0 {
			t.Fatal("the node pod has no volumes")
		}
		for _, v := range volumes {
			if v.HostPath != nil && !slices.Contains(has, v.HostPath.Path) && !writable.MatchString(v.HostPath.Path) {
				t.Errorf("with %q, the node pod mounts %s", flags, v.HostPath.Path)
			}
		}
	}
}

func TestManifestInstallsTheDockerfilesImage(t *testing.T) {
	t.Parallel()
	testenv.Require(t, cluster.CheckFuse())
	c, ctx := cluster.ForTest(t, cluster.Options{}), t.Context()
	manifest := testenv.ReadFile(t, "deployment/nodefit.yaml")
	if strings.Contains(manifest, "helm.sh/hook") {
		t.Fatal("the manifest has a hook, which kubectl would run at once")
	}
	image := regexp.MustCompile(`image: "(.*)"`).FindStringSubmatch(manifest)[1]
	testenv.Require(t, c.BuildDockerfile(ctx, image, "VERSION="+releasedVersion))
	testenv.Require(t, c.Apply(ctx, manifest))
	testenv.Require(t, c.WaitForNodefit(ctx))
	checkImages(t, c, image, releasedVersion)
	undisturbed := holdFuse(t, c)

	certificate := func() string {
		return kubectl(t, c, "get", "secret", "nodefit-webhook", "--namespace="+cluster.Namespace, "--output=jsonpath={.data}")
	}
	before := certificate()
	testenv.Require(t, c.Apply(ctx, manifest))
	if before == "" || certificate() != before {
		t.Error("applying the manifest again did not keep the webhook's certificate")
	}
	undisturbed()
}

// No systemd runs on the node, so this gives the unit's command line to the harness.
func TestCompanionWorksWithThePluginOfTheSystemdUnit(t *testing.T) {
	t.Parallel()
	testenv.Require(t, cluster.CheckFuse())
	c, ctx := cluster.ForTest(t, cluster.Options{}), t.Context()
	unit := testenv.ReadFile(t, "deployment/systemd/nodefit-plugin.service")
	setting := func(key string) string {
		return regexp.MustCompile(`(?m)^` + key + `=(.*)`).FindStringSubmatch(unit)[1]
	}
	directory := "/etc/" + setting("ConfigurationDirectory")
	onNode(t, c, "sh", "-c", fmt.Sprintf("busybox mkdir -p %[1]s && echo '%[2]s' >%[1]s/local.yaml", directory, policy("local", cluster.Fuse, 2)))
	argv := strings.Fields(strings.TrimSuffix(setting("ExecStart"), "$NODEFIT_PLUGIN_ARGS"))
	argv[0] = testenv.Binary(t, "nodefit-plugin")
	testenv.Require(t, c.StartProgram(ctx, argv...))
	testenv.Require(t, c.WaitForAllocatable(ctx, "nodefit.io/local", 2))

	testenv.Require(t, c.Install(ctx, "--set=plugin.enabled=false"))
	if containers := nodePod(t, c).Spec.Containers; len(containers) != 1 {
		t.Errorf("the node pod has %d containers, want the companion alone", len(containers))
	}
	holdFuse(t, c)()
}
