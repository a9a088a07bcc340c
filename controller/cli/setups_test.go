package cli_test

import (
	"fmt"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

func TestDoctorAndExplainOnHostSetups(t *testing.T) {
	t.Parallel()
	w := newWard(t)
	w.stopController()
	w.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: HostSetup, metadata: {name: dpdk}, spec: {nodeSelector: {matchLabels: {kubernetes.io/os: linux}}}}`)
	w.finds("setups error: HostSetup dpdk has no effect, since host setup is off", "setups")
	on(w.Rig, "explain node n1 nodefit.io/setup").prints(`n1 lacks the label nodefit.io/setup
  host setup is off; the chart's setup.enabled turns it on`)

	w.install("setup.enabled=true")
	w.StartController("--setup")
	w.finds(`
setups error: the node has no pod of nodefit-setup [n1]
setups warning: the report lacks the last edit of HostSetup dpdk [n1]`, "setups")

	addPodWithStatus(w.Rig, "nodefit", "setup", "app.kubernetes.io/name: nodefit, app.kubernetes.io/instance: nodefit, app.kubernetes.io/component: setup",
		"nodeName: n1, containers: [{name: setup, image: 'nodefit:1.2.0'}]", readyStatus)
	var object v1alpha1.HostSetup
	w.Must(w.Get(t.Context(), client.ObjectKey{Name: "dpdk"}, &object))
	for _, c := range []struct{ state, want string }{
		{"Failed", "setups error: HostSetup dpdk is Failed there: why [n1]"},
		{"Applied", ""},
		{"Refused", "setups warning: HostSetup dpdk is Refused there: why [n1]"},
		{"Waiting", "setups warning: HostSetup dpdk is Waiting there: why [n1]"},
	} {
		w.report("n1", fmt.Sprintf("setups: [{name: dpdk, uid: '%s', generation: 1, state: %s, messages: [why]}]", object.UID, c.state), "", "")
		w.finds(c.want, "setups")
	}
	on(w.Rig, "explain node n1 nodefit.io/setup").prints(`n1 has the label nodefit.io/setup=true
  HostSetup dpdk is Waiting there: why`)
	on(w.Rig, "explain node windows nodefit.io/setup").prints(`windows lacks the label nodefit.io/setup
  no HostSetup selects the node, or has yet to leave it`)

	t.Log("A HostSetup may be why a policy lacks its PCI functions.")
	w.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: vf}, spec: {devices: [{pci: {drivers: [vfio-pci]}}]}}`)
	on(w.Rig, "explain node n1 nodefit.io/vf").prints(`n1 lacks the resource nodefit.io/vf
  DevicePolicy vf does not select the node
  HostSetup dpdk is Waiting there: why`)
}
