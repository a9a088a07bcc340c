package cli_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/rig"
)

func reportOf(node, family string) string {
	return fmt.Sprintf(`{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeature,
  metadata: {namespace: nodefit, name: %s, labels: {nfd.node.kubernetes.io/node-name: %[1]s}},
  spec: {features: {attributes: {cpu.model: {elements: {family: %q}}}, instances: {pci.device: {elements: [{attributes: {vendor: "8086"}}]}}}}}`, node, family)
}

func rulesOf(name, rules string) string {
	return "{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, metadata: {name: " + name + "}, spec: {rules: [" + rules + "]}}"
}

const (
	ifNew = "matchFeatures: [{feature: cpu.model, matchExpressions: {family: {op: Gt, value: ['6']}}}]"
	// The second rule reads the first.
	chained = "{name: new, labels: {example.com/new: 'true'}, extendedResources: {example.com/slots: '4'}, " + ifNew + "}, " +
		"{name: then, labels: {then: 'yes'}, matchFeatures: [{feature: rule.matched, matchExpressions: {example.com/new: {op: IsTrue}}}]}"
	tracer = `{apiVersion: nodefit.io/v1alpha1, kind: NodeAgent, metadata: {name: tracer},
  spec: {daemonSet: {namespace: default, name: tracer}, nodes: [{selector: {matchLabels: {example.com/new: "true"}}}]}}`
)

// threeNodes has old and new with those CPUs, and silent with no report.
func threeNodes(t *testing.T) *rig.Rig {
	t.Helper()
	r := rig.New(t)
	for _, name := range []string{"old", "new", "silent"} {
		r.AddNode(name, nil)
	}
	r.ApplyYAML(reportOf("old", "6") + "\n---\n" + reportOf("new", "25") + "\n---\n{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default}}")
	return r
}

func addPod(r *rig.Rig, name, meta, spec, resources string) {
	r.ApplyYAML(fmt.Sprintf("{apiVersion: v1, kind: Pod, metadata: {namespace: default, name: %s, %s}, spec: {containers: [{name: c, image: i, resources: {%s}}], %s}}",
		name, meta, resources, spec))
}

// addTracer applies the chained rules, and an agent whose pod is on the node new.
func addTracer(r *rig.Rig) {
	const selector = `nodeSelector: {run.nodefit.io/tracer: "true"}`
	r.ApplyYAML(rulesOf("cpu", chained) + "\n---\n" + tracer + `
---
{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: default, name: tracer}, spec: {selector: {matchLabels: {app: tracer}},
  template: {metadata: {labels: {app: tracer}}, spec: {` + selector + `, containers: [{name: c, image: i, resources: {requests: {cpu: 600m}}}]}}}}`)
	var d appsv1.DaemonSet
	r.Must(r.Get(r.Context(), client.ObjectKey{Namespace: "default", Name: "tracer"}, &d))
	addPod(r, "agent", fmt.Sprintf("labels: {app: tracer}, ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: tracer, uid: %s, controller: true}]", d.UID),
		"nodeName: new, "+selector, "requests: {cpu: 600m}")
	stop := r.StartController()
	rig.Await(r, "true", func() string { return r.Node("new").Labels["run.nodefit.io/tracer"] })
	stop()
}

const silent = "Note: rules leave nodes with no NodeFeature as they are: silent"

func TestPlanForetellsWhatTheControllerDoes(t *testing.T) {
	t.Parallel()
	r := threeNodes(t)
	both := file(t, rulesOf("cpu", chained)+"\n---\n"+tracer)
	on(r, "plan -f "+both).prints(`
CHANGE | COUNT | NODES
+label example.com/new=true | 1 | new
+label feature.node.kubernetes.io/then=yes | 1 | new
+label run.nodefit.io/tracer=true | 1 | new
+resource example.com/slots=4 | 1 | new
` + silent)
	on(r, "plan --delete -f "+both).fails("NodeAgent tracer does not exist")

	addTracer(r)
	if n := r.Node("new"); n.Labels["feature.node.kubernetes.io/then"] != "yes" || n.Status.Capacity.Name("example.com/slots", "").Value() != 4 {
		t.Errorf("the controller left %v and %v", n.Labels, n.Status.Capacity)
	}
	on(r, "plan -f "+both).prints("No node would change.\n" + silent)

	addPod(r, "picky", "", `nodeName: new, nodeSelector: {example.com/new: "true"}`, "")
	addPod(r, "slotted", "", "nodeName: new, tolerations: [{operator: Exists}]", "limits: {example.com/slots: 1}")
	addPod(r, "plain", "", "nodeName: old", "")
	addPod(r, "patient", "", "nodeName: old, tolerations: [{key: example.com/bad, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]", "")
	on(r, "plan --delete -f "+file(t, rulesOf("cpu", ""))).prints(`
CHANGE | COUNT | NODES
-label example.com/new | 1 | new
-label feature.node.kubernetes.io/then | 1 | new
-label run.nodefit.io/tracer | 1 | new
-resource example.com/slots | 1 | new

POD | NODE | FATE | REASON
default/agent | new | Deleted | the node lacks the label run.nodefit.io/tracer=true
default/picky | new | AtRisk | the node lacks the label example.com/new=true
default/slotted | new | AtRisk | it holds example.com/slots, which goes from 4 to 0
` + silent)
	on(r, "plan --delete -f "+file(t, tracer)).prints("No node would change.\n" + silent) // Its DaemonSet still selects on the label.

	taint := file(t, rulesOf("taint", "{name: all, taints: [{key: example.com/bad, effect: NoExecute}]}"))
	refused := on(r, "plan -f "+taint)
	refused.fails("would be refused")
	if !strings.Contains(refused.stdout, "enableTaints") || !strings.Contains(refused.stdout, "(on new, old)") {
		t.Errorf("it printed\n%s", refused.stdout)
	}
	on(r, "plan -f "+taint+" --config "+file(t, "enableTaints: true")).prints(`
CHANGE | COUNT | NODES
+taint example.com/bad:NoExecute= | 2 | new, old

POD | NODE | FATE | REASON
default/agent | new | Evicted | untolerated taint example.com/bad:NoExecute
default/picky | new | Evicted | untolerated taint example.com/bad:NoExecute
default/patient | old | Evicted | once its tolerationSeconds for example.com/bad:NoExecute are up
default/plain | old | Evicted | untolerated taint example.com/bad:NoExecute
` + silent)
}

func TestPlanNeedsNoClusterWithSavedReports(t *testing.T) {
	saved := "apiVersion: v1\nkind: List\nitems: [" + reportOf("old", "6") + ", " + reportOf("new", "25") + ", " + rulesOf("cpu", "{name: all, labels: {a: '1'}}") + "]"
	reports := file(t, strings.ReplaceAll(saved, "namespace: nodefit", "namespace: nfd"))
	edited := rulesOf("cpu", "{name: new, labels: {a: '2'}, "+ifNew+"}")
	run(t, edited, "plan", "-f", "-", "--reports", reports, "-o", "yaml").prints(`
nodes:
- changes:
  - kind: label
 | name: feature.node.kubernetes.io/a
 | new: "2"
 | old: "1"
  name: new
- changes:
  - kind: label
 | name: feature.node.kubernetes.io/a
 | old: "1"
  name: old
pods: []
refusals: []
unreported: []
unsettled:
- new
- old`)
	run(t, edited, "plan", "-f", "-", "--reports", file(t, tracer)).fails("no node's own NodeFeature")
	run(t, strings.Replace(edited, "labels", "lables", 1), "plan", "-f", "-", "--reports", reports).fails("<stdin>:1")
	run(t, strings.Replace(tracer, "example.com", "run.nodefit.io", 1), "plan", "-f", "-", "--reports", reports).fails("NodeAgent tracer: spec.nodes[0].selector")
	run(t, "{apiVersion: v1, kind: Pod}", "plan", "-f", "-", "--reports", reports).fails("no NodeFeatureRule or NodeAgent")
}

func TestPlanPassesOverAnotherToolsSavedReports(t *testing.T) {
	ours := strings.Replace(reportOf("n1", "25"), "metadata: {", "metadata: {ownerReferences: [{apiVersion: v1, kind: Node, name: n1, uid: u}], ", 1)
	theirs := strings.Replace(reportOf("n1", "6"), "namespace: nodefit", "namespace: nfd, annotations: {nfd.node.kubernetes.io/worker.version: v0.19.0}", 1)
	for _, saved := range []string{theirs + "\n---\n" + ours, ours + "\n---\n" + theirs} {
		run(t, rulesOf("cpu", "{name: new, labels: {example.com/a: b}, "+ifNew+"}"), "plan", "-f", "-", "--reports", file(t, saved)).
			prints("CHANGE | COUNT | NODES\n+label example.com/a=b | 1 | n1")
	}
}

func TestPlanIgnoresTheNamespaceOfARule(t *testing.T) {
	saved := file(t, reportOf("n1", "6")+"\n---\n"+rulesOf("cpu", "{name: all, labels: {example.com/a: b}}"))
	run(t, rulesOf("cpu, namespace: kustomized", "{name: all}"), "plan", "-f", "-", "--reports", saved).
		prints("CHANGE | COUNT | NODES\n-label example.com/a | 1 | n1")
}

func TestRules(t *testing.T) {
	t.Parallel()
	r := threeNodes(t)
	on(r, "rules").prints("There are no rules.\n" + silent)
	r.ApplyYAML(rulesOf("cpu", chained) + "\n---\n" + rulesOf("faulty", `
  {name: typo, labels: {a: b}, matchFeatures: [{feature: cpu.modle, matchExpressions: {family: {op: Exists}}}]},
  {name: pattern, labels: {c: d}, matchFeatures: [{feature: cpu.model, matchExpressions: {family: {op: InRegexp, value: ["("]}}}]},
  {name: reserved, labels: {kubernetes.io/e: f}}`))
	on(r, "rules").prints(`
OBJECT | RULE | MATCHED | FAILED | NODES
cpu | new | 1 | 0 | new
cpu | then | 1 | 0 | new
faulty | typo | 0 | 0 | -
faulty | pattern | frozen | 0 | -
faulty | reserved | 2 | 0 | new, old
Refused: rule "pattern" of faulty: matchFeatures[0].matchExpressions.family: error parsing regexp: missing closing ): ` + "`(`" + `
Refused: rule "reserved" of faulty: label "kubernetes.io/e": under kubernetes.io, only feature.node.kubernetes.io, profile.node.kubernetes.io and subdomains are allowed (on new, old)
` + silent + `
Note: rule "typo" of faulty: matchFeatures[0]: no node has the feature cpu.modle; did you mean "cpu.model"?`)
}

func TestPlanWarnsWhereApplyingWouldDiffer(t *testing.T) {
	rules := rulesOf("cpu", "{name: all, labels: {example.com/a: true}}")
	openShift := strings.Replace(rulesOf("theirs", ""), "nfd.k8s-sigs.io", "nfd.openshift.io", 1)
	got := run(t, strings.Join([]string{rules, openShift, reportOf("b", "6")}, "\n---\n"), "plan", "-f-", "--reports", file(t, reportOf("a", "6")))
	got.says("<stdin>:1: spec.rules[0].labels.example.com/a: needs quotes", "NodeFeatureRule theirs, NodeFeature b\n")
}
