package reconcile_test

import (
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/testing/rig"
)

func TestANodesReportsCannotForgeAnAgentsLabels(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", nil)
	r.ApplyYAML(`{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: echo}, spec: {rules: [{name: echo,
  matchFeatures: [{feature: local.label, matchName: {op: InRegexp, value: [.]}}], labelsTemplate: "{{range .local.label}}{{.Name}}={{.Value}}\n{{end}}"}]}}
---
{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeature, metadata: {namespace: nodefit, name: n1, labels: {nfd.node.kubernetes.io/node-name: n1}},
  spec: {labels: {run.nodefit.io/a: "true", ready.nodefit.io/a: "true", example.com/honest: "true"},
    features: {attributes: {local.label: {elements: {ready.nodefit.io/b: "true", example.com/echoed: "true", example.com/split: "true\nrun.nodefit.io/b=true"}}}}}}
---
{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n1}, status: {devices: 2, healthy: 2, holdersKnown: true, resources: [
  {name: nodefit.io/a, policy: "a,run.nodefit.io/c", registered: true, devices: [{id: a, healthy: true, shares: 1}]},
  {name: nodefit.io/b, policy: honest, registered: true, devices: [{id: b, healthy: true, shares: 1}]}]}}`)
	r.StartController()
	rig.Await(r, map[string]string{"example.com/honest": "true", "example.com/echoed": "true", "device.nodefit.io/honest": "true"},
		func() map[string]string { return r.Node("n1").Labels })
	for key, record := range r.Node("n1").Annotations {
		if strings.Contains(record, "run.") || strings.Contains(record, "ready.") {
			t.Errorf("%s records %s", key, record)
		}
	}
}
