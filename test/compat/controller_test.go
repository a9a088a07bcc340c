package compat

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-logr/logr/testr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

// fanRule gives a node that reports a fan one key of each kind, as fanKeys lists them.
const fanRule = `
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: fan}
spec:
  rules:
  - name: fan
    matchFeatures: [{feature: example.parts, matchExpressions: {fan: {op: Exists}}}]
    labels: {example.com/fan: "true"}
    annotations: {example.com/fan: "true"}
    extendedResources: {example.com/fan: "1"}
    taints: [{key: example.com/fan, effect: NoSchedule}]`

var fanKeys = []string{"annotation example.com/fan", "capacity example.com/fan", "label example.com/fan", "taint example.com/fan:NoSchedule"}

func TestUpgradedControllerKeepsTheBrakeAndKnowsItsKeys(t *testing.T) {
	release, working := trees(t)
	f := newFleet(t)
	f.apply(t, fanRule)
	stop := f.startController(t, release)
	for _, node := range []string{"first", "second"} {
		f.apply(t, `{apiVersion: v1, kind: Node, metadata: {name: `+node+`}}`)
		f.report(t, node, `{features: {flags: {example.parts: {elements: {fan: {}}}}}}`)
		f.waitForKeys(t, node, fanKeys...)
	}
	f.report(t, "first", `{features: {flags: {example.parts: {elements: {pump: {}}}}}}`)
	f.waitForKeys(t, "first")
	f.report(t, "second", `{features: {flags: {example.parts: {elements: {pump: {}}}}}}`)
	f.waitForBrake(t)
	stop()

	// The brake blocks no addition, so this label shows when the next controller has dealt with the node.
	f.report(t, "second", `{labels: {example.com/upgraded: "true"}}`)
	f.startController(t, working)
	f.waitForKeys(t, "second", append([]string{"label example.com/upgraded"}, fanKeys...)...)
	f.apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {namespace: nodefit, name: nodefit-brake, annotations: {nodefit.io/release: "true"}}}`)
	f.waitForKeys(t, "second", "label example.com/upgraded")
}

// A fleet is an API server with made-up nodes. Its brake lets one node lose keys, and stops the second.
type fleet struct {
	client             client.Client
	kubeconfig, config string
}

func newFleet(t *testing.T) *fleet {
	t.Helper()
	server := testenv.APIServer(t)
	f := &fleet{client: newClient(t, server), kubeconfig: server.Kubeconfig, config: filepath.Join(t.TempDir(), "config.yaml")}
	testenv.Require(t, os.WriteFile(f.config, []byte(`{enableTaints: true, brake: {minNodes: 1}}`), 0o600))
	f.apply(t, `{apiVersion: v1, kind: Namespace, metadata: {name: nodefit}}`)
	return f
}

func newClient(t *testing.T, server *testenv.Server) client.Client {
	t.Helper()
	// Without a logger of its own, a client that is made late in a process's life prints a stack trace.
	c, err := client.New(server.Config, client.Options{Log: testr.New(t)})
	testenv.Require(t, err)
	return c
}

func (f *fleet) startController(t *testing.T, tr tree) (stop func()) {
	t.Helper()
	cmd := tr.command(t, "nodefit-controller", "--kubeconfig="+f.kubeconfig, "--config="+f.config)
	cmd.Stderr = t.Output()
	testenv.Require(t, cmd.Start())
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // The end of the test may have killed it already.
		_ = cmd.Wait()
	})
	t.Cleanup(stop)
	return stop
}

func (f *fleet) apply(t *testing.T, manifest string) {
	t.Helper()
	object := client.ApplyConfigurationFromUnstructured(decode[*unstructured.Unstructured](t, manifest))
	testenv.Require(t, f.client.Apply(t.Context(), object, client.FieldOwner("test")))
}

func (f *fleet) report(t *testing.T, node, spec string) {
	t.Helper()
	f.apply(t, fmt.Sprintf(`
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeature
metadata: {namespace: nodefit, name: %[1]s, labels: {nfd.node.kubernetes.io/node-name: %[1]s}}
spec: %[2]s`, node, spec))
}

// waitForKeys waits until a node has just these keys under example.com.
func (f *fleet) waitForKeys(t *testing.T, name string, want ...string) {
	t.Helper()
	want = slices.Sorted(slices.Values(want))
	testenv.Eventually(t, cluster.Timeout, func() error {
		var node corev1.Node
		if err := f.client.Get(t.Context(), client.ObjectKey{Name: name}, &node); err != nil {
			return err
		}
		var got []string
		for key := range nodeKeys(&node) {
			if strings.Contains(key, " example.com/") {
				got = append(got, key)
			}
		}
		slices.Sort(got)
		if !slices.Equal(got, want) {
			return fmt.Errorf("the node %s has %q, want %q", name, got, want)
		}
		return nil
	})
}

// waitForBrake waits until the release has stored that the brake is on.
func (f *fleet) waitForBrake(t *testing.T) {
	t.Helper()
	testenv.Eventually(t, cluster.Timeout, func() error {
		var record corev1.ConfigMap
		err := f.client.Get(t.Context(), client.ObjectKey{Namespace: "nodefit", Name: "nodefit-brake"}, &record)
		if err == nil && record.Data["engaged"] != "true" {
			return fmt.Errorf("the brake's ConfigMap has %v, want it engaged", record.Data)
		}
		return err
	})
}
