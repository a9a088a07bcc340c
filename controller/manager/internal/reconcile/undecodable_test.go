package reconcile_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// oddTime is a date-time to the API server, but not to Go.
const oddTime = `"2026-01-01t00:00:00z"`

func TestAnUndecodableObjectHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	server := testenv.APIServer(t)
	// Under the chart's schemas, these fields always decode. A cluster may have other versions of the CRDs.
	c := newCluster(t, server)
	c.loosen("nodefeatures.nfd.k8s-sigs.io", "spec/properties/labels")
	c.loosen("devicepolicies.nodefit.io", "spec/properties/shares")
	c.loosen("nodedevices.nodefit.io", "status/properties/resources")
	c.loosen("nodeagents.nodefit.io", "spec/properties/gracePeriod")
	c.loosen("hostsetups.nodefit.io", "spec/properties/modules")
	for name, test := range map[string]func(*cluster){
		"a rule is frozen":                        testUndecodableRule,
		"reports keep their last good result":     testUndecodableReports,
		"a policy and an agent say so":            testUndecodableSpecs,
		"a HostSetup says so":                     testUndecodableSetup,
		"a time that no Node can take is refused": testTimeOutOfRange,
	} {
		t.Run(name, func(t *testing.T) { test(newCluster(t, server)) })
	}
}

// loosen lets a field of a CRD's spec take any value.
func (c *cluster) loosen(crd, field string) {
	c.Helper()
	c.send(c.admin.Patch(types.JSONPatchType).AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", crd),
		`[{op: replace, path: /spec/versions/0/schema/openAPIV3Schema/properties/`+field+`, value: {x-kubernetes-preserve-unknown-fields: true}}]`)
}

func (c *cluster) awaitEvent(object, prefix, text string) {
	c.Helper()
	testenv.Eventually(c, patience, func() error {
		all := c.events(object)
		if !slices.ContainsFunc(all, func(e string) bool { return strings.HasPrefix(e, prefix) && strings.Contains(e, text) }) {
			return fmt.Errorf("%s has no %s Event with %q: %q", object, prefix, text, all)
		}
		return nil
	})
}

func (c *cluster) awaitText(path, text string) {
	c.Helper()
	testenv.Eventually(c, patience, func() error {
		if data, _ := c.admin.Get().AbsPath(path).DoRaw(c.Context()); !strings.Contains(string(data), text) {
			return fmt.Errorf("%q is not in %s", text, data)
		}
		return nil
	})
}

func labelRule(labels string) string { return "spec: {rules: [{name: r, labels: {" + labels + "}}]}" }

func testUndecodableRule(c *cluster) {
	const oddTaint = "taints: [{key: x.io/t, effect: NoSchedule, timeAdded: " + oddTime + "}]"
	c.addNode("n1", "")
	c.create(rules, "odd", "", labelRule("x.io/odd: old"))
	c.create(rules, "other", "", labelRule("x.io/other: a"))
	ctl := c.start(nil)
	c.await("n1", "x.io/odd=old x.io/other=a @feature-labels")

	c.patch(rules+"odd", "spec: {rules: [{name: r, "+oddTaint+"}]}")
	c.awaitEvent("odd", "RuleInvalid", "spec.rules[0].taints[0].timeAdded: cannot be decoded")
	c.patch(rules+"other", labelRule("x.io/other: b"))
	c.await("n1", "x.io/odd=old x.io/other=b @feature-labels")

	ctl.kill()
	c.patch(rules+"odd", "spec: {rules: [{name: r, labels: {x.io/odd: new}, "+oddTaint+"}]}")
	c.patch(rules+"other", labelRule("x.io/other: c"))
	c.start(nil)
	c.await("n1", "x.io/odd=old x.io/other=c @feature-labels")

	c.delete(rules + "odd")
	c.await("n1", "x.io/other=c @feature-labels")
}

func testUndecodableReports(c *cluster) {
	const resource = "status: {holdersKnown: true, devices: 1, healthy: 1, resources: [{name: x.io/p, policy: p, registered: true, devices: [%s]}]}"
	c.create(nodes, "odd", "", "")
	c.addFeatures("odd", "", "labels: {x.io/own: v}")
	c.create(reports, "odd", "", fmt.Sprintf(resource, "{id: a, healthy: true, shares: 1}"))
	ctl := c.start(nil)
	c.eventually("both reports are used", func() bool { return strings.Count(c.describe("odd"), "=") == 2 })
	before := c.describe("odd")

	c.patch(features+"odd", "spec: {labels: {x.io/own: 7}}")
	c.patch(reports+"odd", strings.Replace(fmt.Sprintf(resource, "{id: a, healthy: true, shares: many}"), "policy: p", "policy: q", 1))
	c.awaitEvent("odd", "ReportInvalid", "spec.labels.x.io/own: cannot be decoded")
	c.awaitEvent("odd", "ReportInvalid", "status.resources[0].devices[0].shares: cannot be decoded")
	c.create(rules, "r", "", labelRule("x.io/new: v"))
	c.await("odd", before, "x.io/new=v")

	ctl.kill()
	ctl = c.start(nil)
	c.metricIs(ctl, "nodefit_nodes_without_report", 1)
	c.settle("sound")
	c.await("odd", before, "x.io/new=v")
}

func testUndecodableSpecs(c *cluster) {
	c.create(policies, "odd", "", "spec: {shares: many, devices: [{virtual: {}}]}")
	c.create(agents, "odd", "", "spec: {gracePeriod: soon, daemonSet: {namespace: default, name: d}}")
	c.create(policies, "dated", "", "spec: {devices: [{virtual: {}}]}")
	c.patch(policies+"dated/status", "status: {conditions: [{type: Accepted, status: 'True', reason: Old, message: old, lastTransitionTime: "+oddTime+"}]}")
	c.start(nil)
	c.awaitText(policies+"odd", "spec.shares: cannot be decoded")
	c.awaitText(agents+"odd", "spec.gracePeriod: cannot be decoded")
	c.awaitText(policies+"dated", "no node has refused it")
}

func testUndecodableSetup(c *cluster) {
	c.install.WithSetup = true
	c.create(nodes, "n1", "", "")
	c.create(setups, "odd", "", "spec: {modules: 7}")
	c.create(setups, "dated", "", "spec: {modules: [tun]}")
	c.patch(setups+"dated/status", "status: {conditions: [{type: Accepted, status: 'True', reason: Old, message: old, lastTransitionTime: "+oddTime+"}]}")
	c.start(nil)
	c.awaitText(setups+"odd", "spec.modules: cannot be decoded")
	c.awaitText(setups+"dated", "applied on 0 of 1 node")
}

// These times decode, but in UTC their years do not have four digits, so the API server would refuse the Node's whole patch.
func testTimeOutOfRange(c *cluster) {
	c.addNode("n1", "")
	c.create(rules, "late", "", `spec: {rules: [{name: r, taints: [{key: x.io/late, effect: NoSchedule, timeAdded: "9999-12-31T23:59:59-01:00"}]}]}`)
	c.create(rules, "early", "", `spec: {rules: [{name: r, taints: [{key: x.io/early, effect: NoSchedule, timeAdded: "0000-01-01T00:00:00+01:00"}]}]}`)
	c.create(rules, "other", "", labelRule("x.io/other: a"))
	c.start(nil)
	c.await("n1", "x.io/other=a @feature-labels")
	c.awaitEvent("late", "OutputRefused", "timeAdded")
	c.awaitEvent("early", "OutputRefused", "timeAdded")
}
