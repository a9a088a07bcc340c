package cli_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/rig"
)

func TestUndecodableObjectsAreNamedAndTheRestIsShown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.AddNode("n1", nil)
	// Under the chart's schema a NodeDevices always decodes. A cluster may have another version of the CRD.
	r.Must(r.Patch(t.Context(), reference("apiextensions.k8s.io/v1 CustomResourceDefinition /nodedevices.nodefit.io"), client.RawPatch(types.JSONPatchType, []byte(`[{"op": "replace",
	  "path": "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/resources", "value": {"x-kubernetes-preserve-unknown-fields": true}}]`))))
	r.ApplyYAML(`
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: odd}
spec: {rules: [{name: a, taints: [{key: x.io/t, effect: NoSchedule, timeAdded: "2026-01-01t00:00:00z"}]}]}
---
apiVersion: nfd.k8s-sigs.io/v1alpha1
kind: NodeFeatureRule
metadata: {name: sound}
spec: {rules: [{name: b, labels: {x.io/l: v}}]}
---
apiVersion: nodefit.io/v1alpha1
kind: NodeDevices
metadata: {name: n1}
status:
  holdersKnown: true
  devices: 1
  healthy: 1
  resources:
  - {name: x.io/p, policy: p, registered: true, devices: [{id: stick, healthy: true, shares: 1}]}
`)
	odd := mergePatch(r, "status: {resources: [{name: x.io/p, policy: p, registered: true, devices: [{id: stick, healthy: true, shares: many}]}]}")
	rig.Await(r, nil, func() error { return r.Patch(t.Context(), reference("nodefit.io/v1alpha1 NodeDevices /n1"), odd) })
	const (
		oddRule   = "nodefeaturerules odd: spec.rules[0].taints[0].timeAdded: cannot be decoded"
		oddReport = "nodedevices n1: status.resources[0].devices[0].shares: cannot be decoded"
	)
	for command, wanted := range map[string][]string{
		"rules":   {oddRule, oddReport, "frozen", "sound"},
		"devices": {oddReport, "stick"},
		"doctor":  {oddRule, oddReport},
	} {
		got := on(r, command)
		for _, text := range wanted {
			if !strings.Contains(got.stdout+got.stderr, text) {
				t.Errorf("%s does not say %q: %v\n%s%s", command, text, got.err, got.stdout, got.stderr)
			}
		}
	}
}
