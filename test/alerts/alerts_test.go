package alerts

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/internal/testing/rig"
)

const certificateExpiry = "nodefit_admission_certificate_expiry_timestamp_seconds"

type fault struct {
	alert string
	// sign selects the series whose change shows that the programs have noticed it.
	sign  string
	cause func() (mend func())
	// provoke is called until they have, for a fault that shows only when there is work to do.
	provoke func()
	// isRetried is true if the programs go on failing by themselves, and recurs if they fail whenever they are provoked.
	isRetried, recurs bool
}

func nodeFaults(w *world) []fault {
	return []fault{
		{alert: "NodefitNodePodDown", sign: "up{ nodefit-node", cause: func() func() {
			w.stopCompanion()
			return w.startCompanion
		}},
		{alert: "NodefitPluginDown", sign: "nodefit_plugin_connected", cause: func() func() {
			w.stopPlugin()
			return w.startPlugin
		}},
		{alert: "NodefitResourceNotRegistered", sign: "nodefit_resource_registered", cause: func() func() {
			w.kubelet.Stop()
			return func() { w.Must(w.kubelet.Start()) }
		}},
		{alert: "NodefitRegistrationFlapping", sign: "nodefit_registrations_total", cause: func() func() {
			for range 6 {
				w.restartKubelet()
			}
			return func() {}
		}},
		{alert: "NodefitDeviceUnhealthy", sign: "nodefit_devices{ unhealthy", cause: w.loseSpareStick},
		{alert: "NodefitAllocationsFailing", sign: "nodefit_allocation_failures_total", cause: func() func() {
			if _, err := w.kubelet.Allocate(w.Context(), sticks, "usb:unknown"); err == nil {
				w.Error("an unknown device was allocated")
			}
			return func() {}
		}},
		{alert: "NodefitPolicyRefused", sign: "nodefit_policies_refused", cause: func() func() {
			return w.create(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: bad}, spec: {devices: [{virtual: {}}, {virtual: {}}]}}`)
		}},
		{
			alert: "NodefitReportWritesFailing", sign: "nodefit_report_writes_total error", provoke: w.changeLabel, isRetried: true,
			cause: func() func() { return w.forbidUpdates("nodefeatures") },
		},
	}
}

func controllerFaults(w *world) []fault {
	const lease = `{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {namespace: nodefit, name: nodefit-controller},
	  spec: {holderIdentity: %q, leaseDurationSeconds: 3600, renewTime: %q}}`
	giveLeaseTo := func(holder string) { w.ApplyYAML(fmt.Sprintf(lease, holder, time.Now().Format(metav1.RFC3339Micro))) }
	return []fault{
		{alert: "NodefitNoLeader", sign: "nodefit_leader", cause: func() func() {
			w.stopController()
			return func() { w.startController() }
		}},
		{alert: "NodefitNoLeader", sign: "nodefit_leader", cause: func() func() {
			w.stopController()
			giveLeaseTo("a replica that hangs")
			w.startController()
			w.await("nodefit_leader", 0)
			w.awaitCertificate()
			return func() { giveLeaseTo("") } // A deleted lease would still have to run out, since its holder may be leading.
		}},
		{alert: "NodefitConfigInvalid", sign: "nodefit_config_valid", cause: func() func() {
			w.configure("noSuchKey: true")
			return func() { w.configure("") }
		}},
		{alert: "NodefitRuleInvalid", sign: "nodefit_rules_invalid", cause: func() func() {
			return w.create(`{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: bad}, spec: {rules: [{name: r, labelsTemplate: "{{"}]}}`)
		}},
		{
			alert: "NodefitNodeWritesFailing", sign: "nodefit_node_writes_total error", provoke: w.changeLabel, isRetried: true,
			cause: func() func() { return w.forbidUpdates("nodes") },
		},
		{alert: "NodefitReportsMissing", sign: "nodefit_nodes_without_report", cause: func() func() {
			return w.create(`{apiVersion: v1, kind: Node, metadata: {name: silent}}`)
		}},
		{alert: "NodefitImageLookupsFailing", sign: "nodefit_image_lookups_total error", provoke: w.createPod, recurs: true, cause: func() func() {
			w.registry.SetDown(true)
			return func() { w.registry.SetDown(false) }
		}},
		{alert: "NodefitWebhookCertificateExpiring", sign: certificateExpiry, cause: func() func() {
			w.stopController()
			w.Must(w.Update(w.Context(), &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "nodefit", Name: "nodefit-webhook"}}))
			w.startController("--webhook-external-certificate")
			w.await("nodefit_leader", 1)
			return func() { w.restartController() }
		}},
		{alert: "NodefitBrakeOn", sign: "nodefit_nodes_braked", cause: func() func() {
			nodes := []string{"n2", "n3"}
			report := func(labels string) {
				for _, node := range nodes {
					w.report(node, "example.com/lasting: 'true', "+labels)
				}
			}
			report("example.com/fast: 'true'")
			for _, node := range nodes {
				w.AddNode(node, nil)
				rig.Await(w.Rig, "true", func() string { return w.Node(node).Labels["example.com/fast"] })
			}
			report("")
			return func() { report("example.com/fast: 'true'") }
		}},
	}
}

func (w *world) awaitCertificate() {
	rig.Await(w.Rig, true, func() bool { return w.scrape().sum(certificateExpiry) > 0 })
}

// awaitHealth returns a scrape once the programs have started, and have got over any fault.
func (w *world) awaitHealth() scrape {
	w.awaitCertificate()
	want := map[string]float64{
		"nodefit_leader": 1, "nodefit_config_valid": 1, "nodefit_resource_registered": 1, "nodefit_devices{ unhealthy": 0,
		"nodefit_policies_refused": 0, "nodefit_rules_invalid": 0, "nodefit_nodes_without_report": 0, "nodefit_nodes_braked": 0,
	}
	rig.Await(w.Rig, want, func() map[string]float64 {
		s, got := w.scrape(), map[string]float64{}
		for selector := range want {
			got[selector] = s.sum(selector)
		}
		return got
	})
	w.changeLabel()
	rig.Await(w.Rig, fmt.Sprint(w.serial), func() string { return w.Node("n1").Labels["feature.node.kubernetes.io/count"] })
	return w.scrape()
}

func TestEachAlertFiresOnWhatTheProgramsExportInItsFault(t *testing.T) {
	w := newWorld(t)
	faults := slices.Concat(nodeFaults(w), controllerFaults(w))
	rules, err := os.ReadFile(rulesFile(t))
	w.Must(err)
	for _, match := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !slices.ContainsFunc(faults, func(f fault) bool { return f.alert == match[1] }) {
			t.Errorf("%s has no fault", match[1])
		}
	}

	t.Log("None fires on a restart of the kubelet, and everyday work.")
	healthy := timeline{before: w.awaitHealth()}
	w.restartKubelet()
	healthy.during = w.scrape()
	_, err = w.kubelet.Allocate(t.Context(), sticks, "usb:A")
	w.Must(err)
	w.awaitChange("nodefit_image_lookups_total ok", healthy.during, w.createPod)
	healthy.later = w.awaitHealth()
	healthy.fires(t, "")

	t.Log("None fires on a cordon.")
	cordon := timeline{before: healthy.later}
	w.PatchNode("n1", `metadata: {annotations: {nodefit.io/cordoned: '{"usb:A": "flaky"}'}}`)
	cordon.during = w.await("nodefit_devices{ cordoned", 1)
	cordon.fires(t, "")
	w.PatchNode("n1", "metadata: {annotations: {nodefit.io/cordoned: null}}")
	w.await("nodefit_devices{ cordoned", 0)

	for _, f := range faults {
		t.Log(f.alert)
		faulty := timeline{before: w.awaitHealth()}
		mend := f.cause()
		faulty.during = w.awaitChange(f.sign, faulty.before, f.provoke)
		switch {
		case f.isRetried:
			faulty.later = w.awaitChange(f.sign, faulty.during, nil)
		case f.recurs:
			faulty.later = w.awaitChange(f.sign, faulty.during, f.provoke)
		}
		t.Run(strings.TrimPrefix(f.alert, "Nodefit"), func(t *testing.T) { faulty.fires(t, f.alert) })
		mend()
	}

	t.Log("None fires once every fault is mended.")
	mended := w.awaitHealth()
	timeline{before: mended, during: mended}.fires(t, "")
}
