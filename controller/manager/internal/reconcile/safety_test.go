package reconcile_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/prune"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestSettingsAndSafeguards(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]func(*cluster){
		"config is reloaded, and a bad file changes nothing": testReload,
		"noPublish shows changes and writes nothing":         testNoPublish,
		"the brake holds what reports remove":                testBrake,
		"the brake lets edited rules through":                testBrakeAndRules,
		"noPublish shows what the brake would hold":          testBrakeUnpublished,
		"a missing report has not recovered":                 testBrakeWithoutReports,
		"the count outlives the leader":                      testCountAndRestart,
		"a release outlives the leader":                      testReleaseAndRestart,
		"a refusal that all reports meet is one Event":       testRefusalsOfReports,
		"each refusal is one Event":                          testRefusals,
		"Events are aggregated by rule and cause":            testEventsByCause,
		"third parties are trusted by namespace":             testThirdParties,
		"another installation's report is ignored":           testReportOfAnotherInstallation,
		"third parties' reports are limited":                 testTooManyThirdParties,
		"features can be left to NFD":                        testFeaturesOff,
		"instances keep apart, and prune spares the other":   testInstancesAndPrune,
		"reports go with their Node":                         testCollection,
	} {
		runInParallel(t, name, test)
	}
}

func (c *cluster) exists(path string) bool {
	return c.admin.Get().AbsPath(path).Do(c.Context()).Error() == nil
}

func (c *cluster) metricIs(ctl *controller, name string, want float64) {
	c.Helper()
	testenv.Eventually(c, patience, func() error {
		if got := ctl.metric(name); got != want {
			return fmt.Errorf("%s is %v, want %v", name, got, want)
		}
		return nil
	})
}

// events returns "<reason>: <message>" for each Event of the objects with a name.
func (c *cluster) events(name string) (all []string) {
	c.Helper()
	var list corev1.EventList
	data, err := c.admin.Get().AbsPath("/api/v1/events").Param("fieldSelector", "involvedObject.name="+name).DoRaw(c.Context())
	testenv.Require(c, err)
	testenv.Require(c, json.Unmarshal(data, &list))
	for _, e := range list.Items {
		all = append(all, e.Reason+": "+e.Message)
	}
	slices.Sort(all)
	return all
}

func (c *controller) writes() []string {
	return slices.DeleteFunc(c.sent(""), func(line string) bool { return strings.HasPrefix(line, http.MethodGet) })
}

func testReload(c *cluster) {
	c.addNode("n1", "")
	c.create(rules, "r", "", fullRule)
	ctl := c.start(nil)
	c.await("n1", inStatus, inMetadata)

	c.configure("enableTaints: maybe")
	c.eventually("the file is refused", func() bool { return ctl.said("config.yaml:1: enableTaints: must be true or false") == 1 })
	c.settle("marker")
	c.await("n1", inStatus, inMetadata)

	c.configure(`{"denyLabelNs": ["*.io"], "restrictions": {"disableAnnotations": true}}`)
	c.await("n1", inStatus)
}

func testNoPublish(c *cluster) {
	c.configure("{noPublish: true, enableTaints: true}")
	c.addNode("n1", "")
	c.create(rules, "r", "", fullRule)
	c.create(rules, "unpublished", "", `spec: {rules: [{name: r, labels: {nodefit.io/x: v}}]}`)
	c.create(policies, "fuse", "", "spec: {devices: [{virtual: {}}]}")
	c.create(reports, "gone", "ownerReferences: [{apiVersion: v1, kind: Node, name: gone, uid: x}]", fuse)
	ctl := c.start(nil)
	c.metricIs(ctl, "nodefit_nodes_unpublished", 1)
	c.eventually("the change is shown", func() bool {
		return ctl.said("+annotation x.io/note=v, +label x.io/l=v, +resource x.io/r=2, +taint x.io/t:NoExecute=") == 1
	})
	if writes := ctl.writes(); len(writes) > 0 {
		c.Errorf("it sent %q", writes)
	}

	c.configure("enableTaints: true")
	c.await("n1", inStatus, inMetadata)
	c.metricIs(ctl, "nodefit_nodes_unpublished", 0)
	c.eventually("all that was withheld is written", func() bool {
		return !c.exists(reports+"gone") && len(c.events("unpublished")) == 1 && len(ctl.sent("/devicepolicies/fuse/status")) == 1
	})
}

// smallFleet makes six nodes that have fullRule's output, of which two may lose it at once.
func (c *cluster) smallFleet() (ctl *controller, names []string) {
	c.configure("{enableTaints: true, brake: {percent: 34, minNodes: 1}}")
	c.create(rules, "r", "", fullRule)
	for i := range 6 {
		names = append(names, fmt.Sprint("n", i))
		c.addNode(names[i], "")
	}
	ctl = c.start(nil)
	for _, name := range names {
		c.await(name, inStatus, inMetadata)
	}
	c.eventually("the pass is recorded", func() bool { return c.brakeSays(`"engaged":"false"`) })
	return ctl, names
}

func (c *cluster) brakeSays(text string) bool {
	data, _ := c.admin.Get().AbsPath(brakeRecord).DoRaw(c.Context())
	return strings.Contains(string(data), text)
}

func (c *cluster) stripped(names []string) (count int) {
	for _, name := range names {
		if !strings.Contains(c.describe(name), "x.io/l=") {
			count++
		}
	}
	return count
}

func testBrake(c *cluster) {
	ctl, names := c.smallFleet()
	engage := func() {
		c.reportNUMA(names, "null")
		c.metricIs(ctl, "nodefit_nodes_braked", 4)
		c.eventually("the brake is on", func() bool { return c.brakeSays(`"engaged":"true"`) && c.stripped(names) == 2 })
	}
	engage()
	counted := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return c.stripped([]string{name}) == 0 })
	const release = "kubectl annotate --namespace default configmap nodefit-brake nodefit.io/release=true"
	c.eventually("it says how to release it", func() bool { return strings.Contains(strings.Join(c.events("nodefit-brake"), ""), release) })

	c.reportNUMA(names, "{elements: {node_count: '2'}}")
	c.eventually("recovery lifts it", func() bool { return c.brakeSays(`"engaged":"false"`) && c.stripped(names) == 0 })
	ctl.kill()
	ctl = c.start(nil)
	// The same two nodes still count. They go first, because any other node would engage the brake, which then blocks them too.
	c.reportNUMA(counted, "null")
	c.eventually("the counted nodes lose their labels again", func() bool { return c.stripped(counted) == 2 })
	engage()

	// Neither a restart nor an unrelated edit lets more through, and additions go on.
	ctl.kill()
	c.create(rules, "more", "", `spec: {rules: [{name: r, labels: {x.io/more: v}}]}`)
	ctl = c.start(nil)
	c.metricIs(ctl, "nodefit_nodes_braked", 4)
	c.eventually("every node has the new label", func() bool {
		return !slices.ContainsFunc(names, func(name string) bool { return !strings.Contains(c.describe(name), "x.io/more") })
	})
	if got := c.stripped(names); got != 2 {
		c.Errorf("%d nodes were stripped", got)
	}

	c.patch(brakeRecord, "metadata: {annotations: {nodefit.io/release: 'true'}}")
	for _, name := range names {
		c.await(name, "x.io/more=v @feature-labels")
	}
	c.eventually("the release is used up", func() bool { return c.brakeSays(`"engaged":"false"`) && !c.brakeSays(`"nodefit.io/release"`) })
}

func testBrakeAndRules(c *cluster) {
	ctl, names := c.smallFleet()
	c.patch(rules+"r", `spec: {rules: [{name: r, labels: {x.io/other: v}}]}`)
	for _, name := range names {
		c.await(name, "x.io/other=v @feature-labels")
	}
	ctl.kill()
	c.delete(rules + "r")
	c.start(nil)
	for _, name := range names {
		c.await(name)
	}
}

// reportNUMA sets, on each node, the feature that fullRule needs.
func (c *cluster) reportNUMA(names []string, numa string) {
	for _, name := range names {
		c.patch(features+name, "spec: {features: {attributes: {memory.numa: "+numa+"}}}")
	}
}

func testBrakeUnpublished(c *cluster) {
	ctl, names := c.smallFleet()
	ctl.kill()
	c.configure("{noPublish: true, enableTaints: true, brake: {percent: 34, minNodes: 1}}")
	ctl = c.start(nil)
	c.reportNUMA(names, "null")
	c.metricIs(ctl, "nodefit_nodes_unpublished", 6)
	c.reportNUMA(names, "{elements: {node_count: '2'}}")
	c.metricIs(ctl, "nodefit_nodes_unpublished", 0)

	// An edit that was only shown is still an edit when it is carried out.
	c.delete(rules + "r")
	c.metricIs(ctl, "nodefit_nodes_unpublished", 6)
	c.configure("{enableTaints: true, brake: {percent: 34, minNodes: 1}}")
	for _, name := range names {
		c.await(name)
	}
}

func testBrakeWithoutReports(c *cluster) {
	ctl, names := c.smallFleet()
	c.reportNUMA(names, "null")
	c.metricIs(ctl, "nodefit_nodes_braked", 4)
	c.eventually("the brake is on", func() bool { return c.brakeSays(`"engaged":"true"`) })
	for _, name := range names {
		c.delete(features + name)
	}
	c.metricIs(ctl, "nodefit_nodes_without_report", 6)
	c.metricIs(ctl, "nodefit_nodes_braked", 4)

	c.patch(brakeRecord, "metadata: {annotations: {nodefit.io/release: 'true'}}")
	c.metricIs(ctl, "nodefit_nodes_braked", 0)
}

func testReleaseAndRestart(c *cluster) {
	ctl, names := c.smallFleet()
	c.reportNUMA(names[:3], "null")
	c.eventually("the brake is on", func() bool { return c.brakeSays(`"engaged":"true"`) })
	c.patch(brakeRecord, "metadata: {annotations: {nodefit.io/release: 'true'}}")
	c.eventually("it is released", func() bool { return c.brakeSays(`"engaged":"false"`) })
	ctl.kill()
	c.reportNUMA(names[3:], "null")
	c.start(nil)
	for _, name := range names {
		c.await(name)
	}
}

func testCountAndRestart(c *cluster) {
	ctl, names := c.smallFleet()
	c.reportNUMA(names[:2], "null")
	c.eventually("both are counted", func() bool { return c.brakeSays("Z n0") && c.brakeSays("Z n1") })
	ctl.kill()
	ctl = c.start(nil)
	c.reportNUMA(names[2:4], "null")
	c.metricIs(ctl, "nodefit_nodes_braked", 2)
	if got := c.stripped(names); got != 2 {
		c.Errorf("%d nodes were stripped", got)
	}
}

func testRefusalsOfReports(c *cluster) {
	c.configure("labelWhiteList: ^good$")
	names := []string{"n1", "n2", "n3"}
	for _, name := range names {
		c.create(nodes, name, "", "")
		c.addFeatures(name, "", "labels: {x.io/good: v, x.io/bad: v}")
	}
	ctl := c.start(nil)
	for _, name := range names {
		c.await(name, "x.io/good=v @feature-labels")
	}
	c.metricIs(ctl, "nodefit_rule_refusals_total", 1)
}

func testRefusals(c *cluster) {
	for _, name := range []string{"n1", "n2"} {
		c.addNode(name, "")
	}
	c.create(nodes, "unreported", "", "")
	c.create(rules, "faulty", "", `spec: {rules: [
	  {name: a, labels: {x.io/good: v, kubernetes.io/bad: v}},
	  {name: b, matchFeatures: [{feature: memory.numa, matchExpressions: {node_count: {op: InRegexp, value: ["("]}}}]}]}`)
	for range 2 {
		ctl := c.start(nil)
		c.await("n1", "x.io/good=v @feature-labels")
		c.await("n2", "x.io/good=v @feature-labels")
		c.metricIs(ctl, "nodefit_nodes_without_report", 1)
		c.metricIs(ctl, "nodefit_rule_refusals_total", 2)
		c.metricIs(ctl, "nodefit_rules_invalid", 1)
		c.eventually("both are sent", func() bool { return len(ctl.sent("/events")) == 2 && len(c.events("faulty")) >= 2 })
		ctl.kill()
	}
	if got := c.events("faulty"); len(got) != 2 || !strings.HasPrefix(got[0], `OutputRefused: rule "a" of faulty: label "kubernetes.io/bad"`) ||
		!strings.HasPrefix(got[1], `RuleInvalid: rule "b" of faulty: matchFeatures[0]`) {
		c.Errorf("the Events are %q", got)
	}
}

func testEventsByCause(c *cluster) {
	const template = `{name: r, matchFeatures: [{feature: usb.device, matchExpressions: {serial: {op: Exists}}}],
	  labelsTemplate: "{{ range .usb.device }}%s{{ end }}"}`
	c.configure("denyLabelNs: ['*.denied.io']")
	c.create(rules, "alike", "", "spec: {rules: ["+fmt.Sprintf(template, `kubernetes.io/{{ .serial }}=v\nx.io/{{ .serial }}=-{{ .serial }}\n`)+"]}")
	c.create(rules, "varied", "", "spec: {rules: ["+fmt.Sprintf(template, `{{ .serial }}.denied.io/l=v\n`)+"]}")
	for _, name := range []string{"a", "b", "c"} {
		var devices []string
		for letter := 'a'; letter <= 'z'; letter++ {
			devices = append(devices, fmt.Sprintf("{attributes: {serial: %s-%c}}", name, letter))
		}
		c.create(nodes, name, "", "")
		c.addFeatures(name, "", "labels: {x.io/seen: v}, features: {instances: {usb.device: {elements: ["+strings.Join(devices, ", ")+"]}}}")
	}
	ctl := c.start(nil)
	for _, name := range []string{"a", "b", "c"} {
		c.await(name, "x.io/seen=v @feature-labels")
	}
	c.metricIs(ctl, "nodefit_rule_refusals_total", 2+20)
	c.eventually("all are sent", func() bool { return len(c.events("alike")) == 2 && len(c.events("varied")) == 20 })
	c.awaitEvent("alike", "OutputRefused", "are allowed, and so for 25 more")
}

// addThirdParty makes a NodeFeature about n1 in kube-public.
func (c *cluster) addThirdParty(name string) (path string) {
	const collection = "/apis/nfd.k8s-sigs.io/v1alpha1/namespaces/kube-public/nodefeatures"
	c.send(c.admin.Post().AbsPath(collection), `{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeature,
	  metadata: {name: `+name+`, labels: {nfd.node.kubernetes.io/node-name: n1}}, spec: {labels: {x.io/vendor: v}}}`)
	c.Cleanup(func() { c.admin.Delete().AbsPath(collection, name).Do(context.Background()) })
	return collection + "/" + name
}

func testThirdParties(c *cluster) {
	c.configure("restrictions: {nodeFeatureNamespaceSelector: {matchLabels: {trusted: 'yes'}}}")
	c.create(nodes, "n1", "", "")
	c.addFeatures("n1", "", "labels: {x.io/own: v}")
	c.addThirdParty("vendor")
	c.start(nil)
	c.await("n1", "x.io/own=v @feature-labels")
	c.patch("/api/v1/namespaces/kube-public", "metadata: {labels: {trusted: 'yes'}}")
	c.await("n1", "x.io/own=v x.io/vendor=v @feature-labels")
	c.patch("/api/v1/namespaces/kube-public", "metadata: {labels: {trusted: null}}")
	c.await("n1", "x.io/own=v @feature-labels")
}

func testReportOfAnotherInstallation(c *cluster) {
	c.create(nodes, "n1", "", "")
	c.addFeatures("n1", "", "labels: {x.io/vendor: own}")
	other := c.addThirdParty("n1")
	c.start(nil)
	c.await("n1", "x.io/vendor=v @feature-labels") // A third party may name its report after the node too.
	c.patch(other, "metadata: {labels: {app.kubernetes.io/managed-by: nodefit}}")
	c.await("n1", "x.io/vendor=own @feature-labels")
}

func testTooManyThirdParties(c *cluster) {
	c.addNode("n1", "")
	for i := range 100 {
		c.addThirdParty(fmt.Sprint("early", i))
	}
	c.patch(c.addThirdParty("late"), "spec: {labels: {x.io/late: v}}")
	c.start(nil)
	c.awaitEvent("late", "ReportIgnored", "the 100 oldest")
	c.await("n1", "x.io/vendor=v @feature-labels")
	c.delete("/apis/nfd.k8s-sigs.io/v1alpha1/namespaces/kube-public/nodefeatures/early0")
	c.await("n1", "x.io/vendor=v x.io/late=v @feature-labels")
}

func (c *cluster) prune(refuse func(*http.Request) bool, dryRun bool) (pruned []string, err error) {
	ctl := &controller{refuse: refuse}
	err = prune.Run(c.Context(), c.clientsOf(ctl).Core, prune.Options{Install: c.install, DryRun: dryRun, Done: func(name string, _ node.Changes) {
		pruned = append(pruned, name)
	}})
	slices.Sort(pruned)
	return pruned, err
}

func testFeaturesOff(c *cluster) {
	const nfds = "x.io/nfd=v @feature-labels"
	c.install.WithFeatures = false
	c.create(nodes, "n1", "labels: {x.io/nfd: v}, annotations: {nfd.node.kubernetes.io/feature-labels: x.io/nfd}", "")
	c.addFeatures("n1", "", "labels: {x.io/other: v}")
	c.create(reports, "n1", "", fuse)
	ctl := c.start(nil)
	c.await("n1", nfds, "device.nodefit.io/fuse=true @device-labels @device-advertised")
	ctl.kill()
	if sent := ctl.sent("nfd.k8s-sigs.io"); len(sent) > 0 {
		c.Errorf("it sent %q", sent)
	}
	_, err := c.prune(nil, false)
	testenv.Require(c, err)
	c.await("n1", nfds)
}

func testInstancesAndPrune(c *cluster) {
	const theirs = "theirs=x x.io/theirs:NoSchedule"
	for _, name := range []string{"n1", "n2"} {
		c.create(nodes, name, "labels: {theirs: x}", `spec: {taints: [{key: x.io/theirs, effect: NoSchedule}]}`)
		c.addFeatures(name, "", "features: {attributes: {memory.numa: {elements: {node_count: '2'}}}}")
	}
	c.create(rules, "r", "", fullRule)
	first := c.start(nil)
	c.await("n1", theirs, inStatus, inMetadata)
	c.await("n2", theirs, inStatus, inMetadata)
	first.kill()

	c.install = fleet.Install{Namespace: "default", Instance: "b", WithFeatures: true}
	c.patch(rules+"r", `spec: {rules: [{name: r, labels: {x.io/b: v}, taints: [{key: x.io/b, effect: NoSchedule}]}]}`)
	c.create(reports, "n1", "", fuse)
	c.patch(nodes+"n1/status", `status: {capacity: {x.io/fuse: "0"}}`)
	second := c.start(nil)
	const ofB = "x.io/b=v x.io/b:NoSchedule @feature-labels @taints"
	const devicesOfB = "device.nodefit.io/fuse=true @device-labels @device-advertised capacity:x.io/fuse=0"
	c.await("n1", theirs, inStatus, inMetadata, ofB, devicesOfB)
	c.await("n2", theirs, inStatus, inMetadata, ofB)
	second.kill()

	c.install.Instance = ""
	if pruned, err := c.prune(nil, true); err != nil || len(pruned) != 2 {
		c.Errorf("a dry run gives %v, %v", pruned, err)
	}
	pruned, err := c.prune(patchesOf(nodes+"n1/status"), false)
	if err == nil || !strings.Contains(err.Error(), "node n1") || !slices.Equal(pruned, []string{"n2"}) {
		c.Errorf("with n1 failing: %v, %v", pruned, err)
	}
	c.await("n1", theirs, inStatus, inMetadata, ofB, devicesOfB)
	c.await("n2", theirs, ofB)

	c.install.Instance = "b"
	_, err = c.prune(nil, false)
	testenv.Require(c, err)
	c.await("n1", theirs, inStatus, inMetadata)
	c.await("n2", theirs)
}

func testCollection(c *cluster) {
	owner := func(name string) string {
		var n corev1.Node
		testenv.Require(c, c.admin.Get().AbsPath(nodes+name).Do(c.Context()).Into(&n))
		return fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: Node, name: %s, uid: %s}]", name, n.UID)
	}
	for _, name := range []string{"n1", "reborn"} {
		c.create(nodes, name, "", "")
		c.addFeatures(name, owner(name), "")
		c.create(reports, name, owner(name), fuse)
	}
	vendor := c.addThirdParty("vendor")
	c.create(features, "nameless", "", "spec: {}")

	// Just as the old Node's report is to be deleted, a new Node's companion takes it over.
	takenOver := make(chan struct{})
	ctl := c.start(func(r *http.Request) bool {
		if r.Method == http.MethodDelete && r.URL.Path == features+"reborn" {
			select {
			case <-takenOver:
			default:
				c.create(nodes, "reborn", "", "")
				c.patch(features+"reborn", "metadata: {"+owner("reborn")+"}")
				close(takenOver)
			}
		}
		return false
	})
	c.settle("marker")
	c.delete(nodes + "n1")
	c.delete(nodes + "reborn")
	c.eventually("the reports are gone", func() bool {
		return !slices.ContainsFunc([]string{features + "n1", reports + "n1", reports + "reborn", vendor}, c.exists)
	})
	<-takenOver
	if !c.exists(features+"reborn") || !c.exists(features+"nameless") {
		c.Error("a report was deleted wrongly")
	}
	c.metricIs(ctl, "nodefit_queue_depth", 0)
}
