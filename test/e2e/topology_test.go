package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/k8stopologyawareschedwg/podfingerprint"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

func TestGuaranteedPodLowersAvailableAndItsEndRestoresIt(t *testing.T) {
	t.Parallel()
	m, ctx := cluster.NewNUMAMachine(t), t.Context()
	pod := run(t, m.Cluster, cluster.GuaranteedPod("pinned"))
	m.WaitForHeld(1)

	// The scheduler works out the fingerprint from the pods in the API.
	eventually(t, func() error {
		var pods corev1.PodList
		testenv.Require(t, m.Client.List(ctx, &pods))
		sum := podfingerprint.NewFingerprint(len(pods.Items))
		for _, p := range pods.Items {
			testenv.Require(t, sum.Add(p.Namespace, p.Name))
		}
		topology, err := m.Topology()
		testenv.Require(t, err)
		got := map[string]string{}
		for _, attribute := range topology.Attributes {
			got[attribute.Name] = attribute.Value
		}
		if diff := cmp.Diff(map[string]string{
			"nodeTopologyPodsFingerprint": sum.Sign(), "nodeTopologyPodsFingerprintMethod": "all",
			"topologyManagerPolicy": "best-effort", "topologyManagerScope": "container",
		}, got); diff != "" {
			return fmt.Errorf("attributes (-want +got):\n%s", diff)
		}
		return nil
	})

	testenv.Require(t, m.Client.Delete(ctx, pod))
	m.WaitForHeld(0)
}

func TestChartGivesTheCompanionTheKubeletsSettings(t *testing.T) {
	for setting, want := range map[string][]string{
		"distribution=":          {"--topology=true", "--kubelet-root-dir=/var/lib/kubelet", "mount /var/lib/kubelet/pod-resources"},
		"features.enabled=false": {"--topology=false"},
		"distribution=k0s":       {"--kubelet-root-dir=/var/lib/k0s/kubelet", "mount /run/k0s/kubelet"},
		"distribution=k3s":       {"mount /var/lib/rancher/k3s/agent/etc/kubelet.conf.d"},
		"distribution=microk8s":  {"mount /var/snap/microk8s/common/var/lib/kubelet/pod-resources"},
		"distribution=openshift": {"--kubelet-config-dir=/etc/openshift/kubelet.conf.d", "mount /etc/kubernetes/kubelet.conf"},
		"distribution=talos":     {"--kubelet-config=/etc/kubernetes/kubelet.yaml", "mount /etc/kubernetes/kubelet.yaml"},
		"kubelet.configz=true":   {"--kubelet-configz=[$(HOST_IP)]:10250"},

		"distribution=k0s,kubelet.rootDir=/mine":                    {"--kubelet-root-dir=/mine"},
		"topology.excludeList.n1={cpu},topology.policy=best-effort": {"--topology-exclude=n1=cpu", "--topology-manager-policy=best-effort"},
	} {
		var ds appsv1.DaemonSet
		testenv.Require(t, runtime.DefaultUnstructuredConverter.FromUnstructuredWithValidation(render(t, "DaemonSet", "--set="+setting)[0].Object, &ds, true))
		companion := ds.Spec.Template.Spec.Containers[1]
		got := companion.Args
		for _, mount := range companion.VolumeMounts {
			got = append(got, "mount "+mount.MountPath)
		}
		for _, item := range want {
			if !slices.Contains(got, item) {
				t.Errorf("with %s: %q is not in %q", setting, item, got)
			}
		}
	}
	if _, err := testenv.HelmTemplate(t, "--set=distribution=k9s"); err == nil || !strings.Contains(err.Error(), "k0s, k3s") {
		t.Errorf("an unknown distribution: got %v, want a refusal that lists the known ones", err)
	}
}
