package e2e

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// render returns the chart's objects of one kind, or of all for "".
func render(t *testing.T, kind string, flags ...string) []unstructured.Unstructured {
	t.Helper()
	out, err := testenv.HelmTemplate(t, flags...)
	testenv.Require(t, err)
	var objects []unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(bytes.NewReader(out)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return objects
		}
		testenv.Require(t, err)
		if object.Object != nil && (kind == "" || object.GetKind() == kind) {
			objects = append(objects, object)
		}
	}
}

func TestChartKeepsItsCRDsAndSwitchesThemByGroup(t *testing.T) {
	for setting, want := range map[string][]string{
		"crds.nfd=true":          {"nfd.k8s-sigs.io", "nodefit.io", "topology.node.k8s.io"},
		"crds.topology=false":    {"nfd.k8s-sigs.io", "nodefit.io"},
		"topology.enabled=false": {"nfd.k8s-sigs.io", "nodefit.io"},
		"features.enabled=false": {"nodefit.io"},
		"crds.nfd=false":         {"nodefit.io", "topology.node.k8s.io"},
		"crds.nodefit=false":     {"nfd.k8s-sigs.io", "topology.node.k8s.io"},
	} {
		var groups []string
		for _, crd := range render(t, "CustomResourceDefinition", "--set="+setting) {
			_, group, _ := strings.Cut(crd.GetName(), ".")
			groups = append(groups, group)
			if a := crd.GetAnnotations(); a["helm.sh/resource-policy"] != "keep" || a["argocd.argoproj.io/sync-options"] != "Prune=false,Delete=false" {
				t.Errorf("%s could be deleted: it has the annotations %v", crd.GetName(), a)
			}
		}
		slices.Sort(groups)
		if diff := cmp.Diff(want, slices.Compact(groups)); diff != "" {
			t.Errorf("with %s (-want +got):\n%s", setting, diff)
		}
	}
}

func TestChartMountsOnlyWhatEachContainerNeeds(t *testing.T) {
	var ds appsv1.DaemonSet
	object := render(t, "DaemonSet", "--set=kubelet.watchState=false,kubelet.rootDir=/k0s,plugin.featuresDir=",
		"--set=plugin.allowPaths={/dev/dri,/opt/a/b,/opt/a/,/opt/ab}")[0]
	testenv.Require(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(object.Object, &ds, true))
	if automount := ds.Spec.Template.Spec.AutomountServiceAccountToken; automount == nil || *automount {
		t.Error("the plugin gets the API token")
	}

	got := map[string][]string{}
	for _, container := range ds.Spec.Template.Spec.Containers {
		for _, mount := range container.VolumeMounts {
			if !mount.ReadOnly {
				mount.MountPath += " (writable)"
			}
			if mount.MountPath == "/host/sys" && mount.RecursiveReadOnly == nil {
				t.Error("what is mounted below /sys stays writable")
			}
			got[container.Name] = append(got[container.Name], mount.MountPath)
		}
	}
	want := map[string][]string{
		"plugin": {
			"/var/lib/nodefit (writable)", "/var/lib/kubelet/device-plugins (writable)", "/host-proc", "/var/run/cdi (writable)", "/plugins_registry (writable)",
			"/host/etc/os-release", "/host/proc/1/mountinfo", "/etc/nodefit", "/host/var/run/k8s.cni.cncf.io/devinfo/dp (writable)",
			"/host/boot", "/host/dev", "/host/lib", "/host/opt/a", "/host/opt/ab", "/host/run", "/host/sys", "/host/usr/lib",
		},
		"companion": {"/var/lib/nodefit", "/k0s/pod-resources", "/var/run/secrets/kubernetes.io/serviceaccount"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("mounts (-want +got):\n%s", diff)
	}
}

// If the node pod were evicted, it could never report that the rule has stopped matching.
func TestChartsNodePodOutlastsAnyTaintOfARule(t *testing.T) {
	var ds appsv1.DaemonSet
	testenv.Require(t, runtime.DefaultUnstructuredConverter.FromUnstructured(render(t, "DaemonSet")[0].Object, &ds))
	for _, effect := range []corev1.TaintEffect{corev1.TaintEffectNoExecute, corev1.TaintEffectNoSchedule} {
		taint := corev1.Taint{Key: "example.com/from-a-rule", Value: "true", Effect: effect}
		if !slices.ContainsFunc(ds.Spec.Template.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.TolerationSeconds == nil && t.ToleratesTaint(logr.Discard(), &taint, false)
		}) {
			t.Errorf("%s is not tolerated for good", taint.ToString())
		}
	}
}

func TestChartRefusesBadAllowedPaths(t *testing.T) {
	for _, paths := range []string{`["/"]`, `["/dev/.."]`, `["dev"]`, `[]`} {
		if _, err := testenv.HelmTemplate(t, "--set-json=plugin.allowPaths="+paths); err == nil || !strings.Contains(err.Error(), "plugin.allowPaths") {
			t.Errorf("with %s: got %v, want a refusal that names the value", paths, err)
		}
	}
}

func TestChartLeavesTheWebhooksSecretToOneWriter(t *testing.T) {
	const certManager = "webhook.certManager.enabled=true"
	for setting, want := range map[string]string{
		"instance=a.b":          "MutatingWebhookConfiguration/nodefit-webhook-a.b Service/nodefit-webhook-a-b Secret/nodefit-webhook-a.b",
		"webhook.enabled=false": "",
		certManager + ",webhook.certManager.issuerRef.name=ca": "MutatingWebhookConfiguration/nodefit-webhook Service/nodefit-webhook Certificate/nodefit-webhook",
	} {
		var got []string
		for _, kind := range []string{"MutatingWebhookConfiguration", "Service", "Secret", "Certificate"} {
			for _, object := range render(t, kind, "--set="+setting) {
				if strings.Contains(object.GetName(), "webhook") {
					got = append(got, kind+"/"+object.GetName())
				}
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("with %s: got %q, want %q", setting, got, want)
		}
	}
	if _, err := testenv.HelmTemplate(t, "--set="+certManager); err == nil || !strings.Contains(err.Error(), "issuerRef.name") {
		t.Errorf("with no issuer: got %v, want a refusal that names the value", err)
	}
}

func TestChartHidesReportsFromNFDInADryRun(t *testing.T) {
	for setting, want := range map[string]bool{"controller.config.noPublish=true": true, "controller.config.noPublish=false": false} {
		out, err := testenv.HelmTemplate(t, "--set="+setting, "--show-only=templates/node.yaml")
		if got := bytes.Contains(out, []byte("--nfd-label=false")); got != want || err != nil {
			t.Errorf("with %s, the flag is there: %t; error: %v", setting, got, err)
		}
	}
}
