package peers

import (
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// These versions are in no file of the checkout.
const firstVersion, secondVersion = "9.8.6", "9.8.7"

// devicesStatus prints how Flux judges the example's Kustomization.
const devicesStatus = `get kustomization devices --namespace=flux-system --output=jsonpath={.status.conditions[?(@.type=="Ready")]}`

// TestFlux does everything by commits, with deployment/gitops/flux.yaml as the manual says to copy it.
func TestFlux(t *testing.T) {
	programs := findFlux(t)
	m, ctx := cluster.NewEmptyMachine(t, cluster.Options{}), t.Context()
	c := m.Cluster
	registry := c.StartRegistry(t)
	makeRelease(t, registry, firstVersion)
	makeRelease(t, registry, secondVersion)
	repo := startFlux(t, c, programs)

	example := testenv.ReadFile(t, "deployment/gitops/flux.yaml")
	example = replace(t, example, "url: oci://registry.example.com/charts", "insecure: true\n  url: oci://"+registry+"/charts")
	example = replace(t, example, "retryInterval: 1m", "retryInterval: 5s")
	example = replace(t, example, "  chart:\n", "  values: "+m.HelmValues()+"\n  driftDetection: {mode: enabled}\n  chart:\n")
	example = replace(t, example, "version: "+chartVersion(t), "version: "+firstVersion)

	t.Log("Flux installs nodefit, and waits for a policy that has no device yet.")
	repo.commit(map[string]string{
		"cluster/nodefit.yaml": example,
		"devices/zigbee.yaml":  testenv.ReadFile(t, "deployment/examples/zigbee.yaml"),
	})
	awaitRelease(t, c, firstVersion)
	awaitOutput(t, c, `get devicepolicy zigbee --output=jsonpath={.status.conditions[?(@.type=="Ready")].status}`, "False")
	awaitOutput(t, c, `get kustomization devices --namespace=flux-system --output=jsonpath={.status.conditions[?(@.type=="Healthy")].status}`, "Unknown")
	m.PlugSpareStick("1-1", "MINE", 0)
	awaitOutput(t, c, devicesStatus, "Applied revision: "+repo.revision())
	hub := cluster.NewPod("hub", zigbee)
	testenv.Require(t, c.RunPod(ctx, hub))
	testenv.Require(t, c.WaitToReach(ctx, hub, "/dev/zigbee", 0))

	t.Log("A policy that the node refuses fails the check, and its mended version passes.")
	const policy = "{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: seats}, spec: {devices: [%s]}}"
	repo.commit(map[string]string{"devices/seats.yaml": fmt.Sprintf(policy, "{virtual: {}}, {virtual: {}}")})
	awaitOutput(t, c, "get events --namespace=flux-system --field-selector=reason=HealthCheckFailed", "DevicePolicy/seats status: 'Failed'")
	repo.commit(map[string]string{"devices/seats.yaml": fmt.Sprintf(policy, "{virtual: {}}")})
	awaitOutput(t, c, devicesStatus, "Applied revision: "+repo.revision())

	t.Log("An upgrade turns host setup on, and leaves the pod alone. Objects that select no node are healthy.")
	example = replace(t, example, "version: "+firstVersion, "version: "+secondVersion)
	repo.commit(map[string]string{"cluster/nodefit.yaml": replace(t, example, "values: {", "values: {setup: {enabled: true}, ")})
	awaitRelease(t, c, secondVersion)
	repo.commit(map[string]string{"devices/idle.yaml": idleObjects})
	awaitOutput(t, c, devicesStatus, "Applied revision: "+repo.revision())
	testenv.Require(t, c.WaitToReach(ctx, hub, "/dev/zigbee", 0))
	awaitOutput(t, c, "get pod hub --output=jsonpath=[{..restartCount}]", "[0]")

	t.Log("What the controller writes into the chart's objects is no drift.")
	kubectl(t, c, "annotate", "helmrelease", "nodefit", "--namespace=nodefit", "reconcile.fluxcd.io/requestedAt=now")
	awaitOutput(t, c, "get helmrelease nodefit --namespace=nodefit --output=jsonpath={.status.lastHandledReconcileAt}", "now")
	if events := kubectl(t, c, "get", "events", "--namespace=nodefit"); strings.Contains(events, "Drift") {
		t.Errorf("Flux has found drift:\n%s", events)
	}

	t.Log("The example is taken out of Git.")
	repo.git("rm", "cluster/nodefit.yaml")
	repo.commit(nil)
	testenv.Eventually(t, cluster.Timeout, func() error {
		const kinds = "daemonsets,deployments,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingadmissionpolicies"
		left := kubectl(t, c, "get", kinds, "--all-namespaces", "--output=name", "--selector=app.kubernetes.io/name=nodefit") +
			kubectl(t, c, "get", "helmreleases,devicepolicies", "--all-namespaces", "--output=name")
		if left != "" {
			return fmt.Errorf("these are left:\n%s", left)
		}
		return nil
	})
	testenv.Require(t, c.WaitToReach(ctx, hub, "/dev/zigbee", 0))
}

// idleObjects are a HostSetup and a NodeAgent for a pool that has no nodes.
const idleObjects = `
apiVersion: nodefit.io/v1alpha1
kind: HostSetup
metadata: {name: idle}
spec:
  nodeSelector: {matchLabels: {pool: b}}
  modules: [vfio-pci]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {namespace: default, name: tracer}
spec:
  selector: {matchLabels: {app: tracer}}
  template:
    metadata: {labels: {app: tracer}}
    spec:
      nodeSelector: {run.nodefit.io/tracer: "true"}
      containers: [{name: main, image: "` + cluster.Busybox + `"}]
---` + steeringAgent

func chartVersion(t *testing.T) string {
	t.Helper()
	_, rest, _ := strings.Cut(testenv.ReadFile(t, "deployment/helm/nodefit/Chart.yaml"), "\nversion: ")
	version, _, _ := strings.Cut(rest, "\n")
	return version
}

// makeRelease pushes the checkout's image and chart as a version.
func makeRelease(t *testing.T, registry, version string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "make", "--directory=../..", "release", "REGISTRY="+registry, "VERSION="+version,
		"PLATFORMS=linux/"+runtime.GOARCH, "TRIMPATH=", "HELM="+testenv.Program(t, "helm"))
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("make release: %v\n%s", err, out)
	}
}

// awaitRelease waits until Flux calls a version ready, and the node runs it.
func awaitRelease(t *testing.T, c *cluster.Cluster, version string) {
	t.Helper()
	awaitOutput(t, c, `get helmrelease nodefit --namespace=nodefit --output=jsonpath={.status.conditions[?(@.status=="True")].message}`,
		"with chart nodefit@"+version)
	testenv.Require(t, c.WaitForNodefit(t.Context()))
	awaitOutput(t, c, "exec --namespace=nodefit daemonset/nodefit-node --container=companion -- /nodefit-plugin --version", version)
}
