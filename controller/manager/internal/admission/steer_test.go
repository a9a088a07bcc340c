package admission_test

import (
	"testing"

	registration "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/rig"
)

// leftAlone are pods for which the API server must not even call.
var leftAlone = []string{
	"metadata: {labels: {traced: 'false'}}",
	"metadata: {namespace: kube-system}",
	"metadata: {namespace: nodefit}",
	"spec: {nodeName: n2}",
	"{metadata: {annotations: {kubernetes.io/config.mirror: x}}, spec: {nodeName: n2}}",
	`{metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, uid: u, controller: true}]},
	  spec: {affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
	    {matchFields: [{key: metadata.name, operator: In, values: [n2]}]}]}}}}}`,
}

func (c *cluster) awaitWebhooks(want ...string) {
	c.Helper()
	rig.Await(c.Rig, want, func() (names []string) {
		for _, w := range c.configuration().Webhooks {
			names = append(names, w.Name)
		}
		return names
	})
}

func TestOnlySelectedPodsCostACallAndNoneNeedsAnAnswer(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	stop := c.start()
	c.setAgent("workloads: {" + traced + "}")
	c.awaitAdmitted("{}", steered)
	admitTheOthers := func() {
		t.Helper()
		for _, overlay := range leftAlone {
			if got := c.admit(overlay); got != "" {
				t.Errorf("%s got %s", overlay, got)
			}
		}
	}
	before, _ := c.calls()
	admitTheOthers()
	if after, _ := c.calls(); before == 0 || after != before {
		t.Errorf("the API server's calls went from %d to %d", before, after)
	}

	t.Log("Neither a template nor a pod that exists is changed.")
	template := c.pod("{}")
	deployment := &appsv1.Deployment{ObjectMeta: template.ObjectMeta, Spec: appsv1.DeploymentSpec{
		Selector: &metav1.LabelSelector{MatchLabels: template.Labels},
		Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: template.Labels}, Spec: template.Spec},
	}}
	old := c.pod(leftAlone[0])
	c.Must(c.Create(t.Context(), deployment))
	c.Must(c.Create(t.Context(), old))
	old.Labels = template.Labels
	c.Must(c.Update(t.Context(), old))
	if old.Spec.Affinity != nil || deployment.Spec.Template.Spec.Affinity != nil {
		t.Errorf("the pod has %v, and the template %v", old.Spec.Affinity, deployment.Spec.Template.Spec.Affinity)
	}

	t.Log("With the controller down, pods are admitted; and those that it needs even under Fail.")
	stop()
	_, failedBefore := c.calls()
	got := c.admit("{}")
	if _, failed := c.calls(); got != "" || failed == failedBefore {
		t.Errorf("a pod got %q, and %d calls failed", got, failed-failedBefore)
	}
	strict := c.configuration()
	strict.Webhooks[0].FailurePolicy = new(registration.Fail)
	c.Must(c.Update(t.Context(), strict))
	rig.Await(c.Rig, true, func() bool { return apierrors.IsInternalError(c.Create(t.Context(), c.pod("{}"), client.DryRunAll)) })
	admitTheOthers()

	t.Log("That edit is undone, and nothing is written once all is well.")
	stop = c.start()
	rig.Await(c.Rig, registration.Ignore, func() registration.FailurePolicyType { return *c.configuration().Webhooks[0].FailurePolicy })
	versions := c.configuration().ResourceVersion + c.secret().ResourceVersion
	stop()
	c.start()
	c.setAgent("workloads: {variant: b, " + traced + "}")
	c.awaitAdmitted("{}", "ready.nodefit.io/tracer=b")
	if c.configuration().ResourceVersion+c.secret().ResourceVersion != versions {
		t.Error("a restart and a change of variant wrote the configuration or the Secret")
	}
}

func TestEditsOfAnAgentMoveNewPods(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.start()
	c.ApplyYAML("{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {team: shop}}}")
	const inShop = "metadata: {namespace: shop}"
	for _, step := range []struct{ spec, pod, want string }{
		{"workloads: {podSelector: {}, variant: community}", "{}", "ready.nodefit.io/tracer=community"},
		{"workloads: {namespaceSelector: {matchLabels: {team: shop}}}", "{}", ""},
		{"workloads: {namespaceSelector: {matchLabels: {team: shop}}}", inShop, steered},
		{"workloads: {podSelector: {}, steer: Resource, resourceName: example.com/slot}", "{}", "requests example.com/slot"},
		{"workloads: {podSelector: {}, steer: None}", "{}", ""},
		// A slip in nodes must not let pods loose. One in workloads leaves nothing to go by.
		{"workloads: {podSelector: {}}, nodes: [{selector: {matchLabels: {run.nodefit.io/x: a}}}]", "{}", steered},
		{"workloads: {podSelector: {matchLabels: {'no key': a}}}", "{}", ""},
		{"workloads: {podSelector: {}}", "{}", steered},
		{"nodes: []", "{}", ""},
	} {
		t.Log(step.spec)
		c.setAgent(step.spec)
		c.awaitAdmitted(step.pod, step.want)
	}
	c.awaitWebhooks()

	t.Log("A pod needs every agent that selects it.")
	c.setAgent("workloads: {" + traced + "}")
	c.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeAgent, metadata: {name: gpu.driver},
	  spec: {daemonSet: {namespace: default, name: driver}, workloads: {podSelector: {}}}}`)
	c.awaitWebhooks("gpu.driver.steer.nodefit.io", "tracer.steer.nodefit.io")
	c.awaitAdmitted("{}", "ready.nodefit.io/gpu.driver=true; "+steered)

	t.Log("noPublish changes no pod.")
	c.configure("noPublish: true")
	c.awaitAdmitted("{}", "")
}

func TestRequestsOfOurResourcesTolerateTheirTaints(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.start()
	c.ApplyYAML("{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: slot}, spec: {devices: [{virtual: {}}]}}")
	c.setAgent("workloads: {steer: Resource, resourceName: nodefit.io/slot, " + traced + "}")
	c.awaitAdmitted("{}", "requests nodefit.io/slot")

	c.configure("tolerateResourceTaints: true")
	const both = "requests nodefit.io/slot; tolerates nodefit.io/slot:NoSchedule"
	c.awaitAdmitted("{}", both)
	for spec, want := range map[string]string{
		"containers: [{name: c, image: x}, {name: d, image: x, resources: {limits: {nodefit.io/slot: 2}}}]":               both,
		"initContainers: [{name: i, image: x, resources: {limits: {nodefit.io/slot: 1}}}]":                                both,
		"containers: [{name: c, image: x, resources: {limits: {nodefit.io/slot: 1}}}], tolerations: [{operator: Exists}]": "requests nodefit.io/slot; tolerates :",
		"containers: [{name: c, image: x, resources: {limits: {nodefit.io/slot: 0}}}]":                                    "",
		"containers: [{name: c, image: x, resources: {limits: {example.com/theirs: 1}}}]":                                 "requests example.com/theirs",
		"containers: [{name: c, image: x}]": "",
	} {
		if got := c.admit("{metadata: {labels: {traced: 'false'}}, spec: {" + spec + "}}"); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
	c.configure("tolerateResourceTaints: false")
	c.awaitWebhooks("tracer.steer.nodefit.io")
}

func TestAPoolScalesFromZeroOnTheStartupTaintAlone(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.Server.Controllers(t, "daemonset")
	c.start()
	const spec = "startupTaint: example.com/starting, nodes: [{selector: {}}], "
	c.setAgent(spec + "workloads: {" + traced + "}")
	c.awaitAdmitted("{}", steered)
	c.setAgent(spec + "workloads: {steer: None, " + traced + "}")
	c.awaitAdmitted("{}", "")
	c.ApplyYAML(`{apiVersion: apps/v1, kind: DaemonSet, metadata: {namespace: default, name: tracer}, spec: {selector: {matchLabels: {app: tracer}},
	  template: {metadata: {labels: {app: tracer}}, spec: {nodeSelector: {run.nodefit.io/tracer: "true"},
	    tolerations: [{key: example.com/starting, operator: Exists}], containers: [{name: c, image: x}]}}}}`)

	pod, starting := c.pod("{}"), corev1.Taint{Key: "example.com/starting", Effect: corev1.TaintEffectNoSchedule}
	c.Must(c.Create(t.Context(), pod))
	if constraints(pod) != "" {
		t.Errorf("an autoscaler cannot foresee %s", constraints(pod))
	}
	nodeOfPod := func() string {
		c.Must(c.Get(t.Context(), client.ObjectKeyFromObject(pod), pod))
		return pod.Spec.NodeName
	}
	c.AddNode("new", nil, starting)
	var agents corev1.PodList
	rig.Await(c.Rig, 1, func() int {
		c.Must(c.List(t.Context(), &agents, client.MatchingLabels{"app": "tracer"}, client.MatchingFields{"spec.nodeName": "new"}))
		return len(agents.Items)
	})
	if node := c.Node("new"); len(node.Spec.Taints) != 1 || nodeOfPod() != "" {
		t.Fatalf("before the agent is ready, the taints are %v and the pod is on %q", node.Spec.Taints, nodeOfPod())
	}
	agents.Items[0].Status = c.pod(`status: {phase: Running, conditions: [{type: Ready, status: "True"}],
	  containerStatuses: [{name: c, state: {running: {startedAt: "2026-01-01T00:00:00Z"}}}]}`).Status
	c.Must(c.Status().Update(t.Context(), &agents.Items[0]))
	rig.Await(c.Rig, "new", nodeOfPod)

	t.Log("A taint that comes back goes again.")
	c.PatchNode("new", "spec: {taints: [{key: example.com/starting, effect: NoSchedule}, {key: theirs, effect: NoSchedule}]}")
	rig.Await(c.Rig, []corev1.Taint{{Key: "theirs", Effect: corev1.TaintEffectNoSchedule}}, func() []corev1.Taint { return c.Node("new").Spec.Taints })
}
