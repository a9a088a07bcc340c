package e2e

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// criticalPodsNeedQuota is how GKE configures the ResourceQuota admission plugin.
const criticalPodsNeedQuota = `
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
- name: ResourceQuota
  configuration:
    apiVersion: apiserver.config.k8s.io/v1
    kind: ResourceQuotaConfiguration
    limitedResources:
    - resource: pods
      matchScopes: [{scopeName: PriorityClass, operator: In, values: [system-node-critical, system-cluster-critical]}]`

// One API server has the admission settings of both GKE and OpenShift.
func TestChartFitsOtherPlatformsAndTools(t *testing.T) {
	t.Parallel()
	a, ctx := newAccounts(t, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
		"--admission-control-config-file="+writeYAML(t, objectOf(t, criticalPodsNeedQuota).Object)), t.Context()
	// needs checks that something is refused for a reason, and allowed once the chart is installed with a flag.
	needs := func(flag, reason string, try func() error) {
		t.Helper()
		eventually(t, func() error {
			if err := try(); err == nil || !strings.Contains(err.Error(), reason) {
				return errors.Join(fmt.Errorf("without %s, there is no refusal with %q", flag, reason), err)
			}
			return nil
		})
		a.install(flag)
		eventually(t, try)
	}
	a.install()

	t.Log("GKE")
	pods := podTemplates(t, render(t, "", everyObject))
	if class := pods["prune"].Spec.PriorityClassName; class != "" {
		t.Errorf("the prune hook, which runs when the quota has gone, has the class %s", class)
	}
	needs("--kube-version=v1.34.1-gke.100", "insufficient quota", func() (err error) {
		for _, template := range pods {
			pod := cluster.NewPod("critical")
			pod.Spec.PriorityClassName = template.Spec.PriorityClassName
			err = errors.Join(err, a.admin.Create(ctx, pod, client.DryRunAll))
		}
		return err
	})

	t.Log("OpenShift, where a Node has been made anew")
	companion := a.as("nodefit-companion", "n")
	const owned = "name: 'n', ownerReferences: [{apiVersion: v1, kind: Node, name: 'n', uid: old}]"
	var updates []func() error
	for _, manifest := range []string{
		"{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {" + owned + "}, status: {devices: 0, healthy: 0, holdersKnown: true}}",
		"{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeature, metadata: {namespace: default, " + owned + "}, spec: {}}",
		"{apiVersion: topology.node.k8s.io/v1alpha2, kind: NodeResourceTopology, metadata: {" + owned + "}, zones: []}",
	} {
		report := objectOf(t, manifest)
		testenv.Require(t, companion.Create(ctx, report))
		owners := report.GetOwnerReferences()
		owners[0].UID = "new"
		report.SetOwnerReferences(owners)
		updates = append(updates, func() error { return companion.Update(ctx, report.DeepCopy(), client.DryRunAll) })
	}
	needs("--set=distribution=openshift", "cannot set an ownerRef", func() (err error) {
		for _, update := range updates {
			err = errors.Join(err, update())
		}
		return err
	})

	t.Log("Only Helm itself gets the Jobs that uninstall")
	live := "--dry-run=server --kubeconfig=" + a.server.Kubeconfig
	for flags, want := range map[string]int{"": 0, "--set=uninstallHooks=Always": 2, live: 2, live + " --set=uninstallHooks=Never": 0} {
		if jobs := render(t, "Job", append(strings.Fields(flags), "--set=pruneOnUninstall=true,crds.nodefit=false,crds.nfd=false,crds.topology=false", "--take-ownership")...); len(jobs) != want {
			t.Errorf("with %q there are %d Jobs, want %d", flags, len(jobs), want)
		}
	}
}
