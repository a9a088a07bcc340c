package agent_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/rig"
)

func TestAnAgentOnMadeUpNodes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	r.Server.Controllers(t, "daemonset")
	for i := range 6 {
		r.AddNode(fmt.Sprint("n", i), map[string]string{"pool": fmt.Sprint("p", i)})
	}
	_, neighbours := situation(t, "full")
	neighbours[0].Spec.NodeName = "n4"
	r.Must(r.Create(t.Context(), &neighbours[0]))
	r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeDevices, metadata: {name: n0},
	  status: {resources: [{name: x.io/vf, policy: vfs, devices: [{id: a, healthy: false, shares: 1}]}]}}`)
	sources := []string{"{devicePolicy: vfs}", "{selector: {matchLabels: {pool: p1}}}", "{selector: {matchExpressions: [{key: pool, operator: In, values: [p2, p3, p4]}]}}"}
	apply := func() {
		r.ApplyYAML(`{apiVersion: nodefit.io/v1alpha1, kind: NodeAgent, metadata: {name: a},
		  spec: {daemonSet: {namespace: default, name: agent}, nodes: [` + strings.Join(sources, ",") + `]}}`)
	}
	var object v1alpha1.NodeAgent
	says := func(message string) {
		t.Helper()
		rig.Await(r, message, func() string {
			r.Must(r.Get(t.Context(), client.ObjectKey{Name: "a"}, &object))
			if c := meta.FindStatusCondition(object.Status.Conditions, v1alpha1.ConditionReady); c != nil && c.ObservedGeneration == object.Generation {
				return c.Message
			}
			return ""
		})
	}
	pods := func() (byNode map[string]corev1.Pod) {
		var list corev1.PodList
		r.Must(r.List(t.Context(), &list, client.MatchingLabels{"app": "agent"}))
		byNode = map[string]corev1.Pod{}
		for _, pod := range list.Items {
			byNode[pod.Spec.NodeName] = pod
		}
		return byNode
	}
	stop := r.StartController()
	apply()
	says("there is no DaemonSet default/agent")

	d := daemonSet("agent", parse[corev1.PodSpec](t, agentSpec)) // It selects no node.
	d.Spec.Template.Spec.Affinity = nil
	r.Must(r.Create(t.Context(), d))
	says(`DaemonSet default/agent does not select on the label: add run.nodefit.io/a: "true" to its nodeSelector`)
	before := d.DeepCopy()
	d.Spec.Template.Spec.NodeSelector = map[string]string{"run.nodefit.io/a": "true"}
	r.Must(r.Patch(t.Context(), d, client.MergeFrom(before)))
	rig.Await(r, []string{"", "n0", "n1", "n2", "n3"}, func() []string { return slices.Sorted(maps.Keys(pods())) })
	for node, pod := range pods() {
		if node != "" {
			pod.Status = parse[corev1.PodStatus](t, "{phase: Running, conditions: [{type: Ready, status: 'True'}]}")
			pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "c", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}}}
			r.Must(r.Status().Update(t.Context(), &pod))
			rig.Await(r, "true", func() string { return r.Node(node).Labels["ready.nodefit.io/a"] })
		}
	}
	says("5 wanted, 4 ready, 1 blocked: insufficient cpu")
	if s := object.Status; s.ShouldSchedule != 4 || s.ShouldContinueRunning != 5 || !slices.Equal(s.Blockers, []v1alpha1.Blocker{{Node: "n4", Reason: "insufficient cpu"}}) {
		t.Errorf("the status is %+v", s)
	}

	// Shuffled edits and a restart of the controller write to no Node but the one that is added.
	versions := func() (all []string) {
		for i := range 5 {
			all = append(all, r.Node(fmt.Sprint("n", i)).ResourceVersion)
		}
		return all
	}
	written, random := versions(), rand.New(rand.NewPCG(1, 2))
	for range 100 {
		random.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
		apply()
	}
	stop()
	stop = r.StartController()
	sources = append(sources, "{selector: {matchLabels: {pool: p5}}}")
	apply()
	says("6 wanted, 4 ready, 1 blocked: insufficient cpu")
	if !slices.Equal(versions(), written) {
		t.Error("other Nodes were written")
	}
	generation := d.Generation
	r.Must(r.Get(t.Context(), client.ObjectKeyFromObject(d), d))
	if d.Generation != generation {
		t.Errorf("the DaemonSet went from generation %d to %d", generation, d.Generation)
	}

	// A finalizer stands for a pod that takes its time, during which the controller dies.
	old, other := pods()["n1"], pods()["n2"]
	finalize := func(finalizers string) {
		r.Must(r.Patch(t.Context(), &old, client.RawPatch("application/merge-patch+json", []byte(`{"metadata": {"finalizers": `+finalizers+`}}`))))
	}
	finalize(`["x.io/slow"]`)
	r.PatchNode("n1", "metadata: {annotations: {restart.nodefit.io/a: now}}")
	rig.Await(r, true, func() bool { return pods()["n1"].DeletionTimestamp != nil })
	stop()
	finalize("null")
	r.StartController()
	rig.Await(r, true, func() bool { return pods()["n1"].UID != old.UID && pods()["n1"].UID != "" })
	if metav1.HasAnnotation(r.Node("n1").ObjectMeta, "restart.nodefit.io/a") || pods()["n2"].UID != other.UID {
		t.Error("the restart did not end cleanly")
	}

	r.PatchNode("n2", "status: {nodeInfo: {bootID: another}}")
	rig.Await(r, "", func() string { return r.Node("n2").Labels["ready.nodefit.io/a"] })
	r.Must(r.Delete(t.Context(), &object))
	rig.Await(r, map[string]string{"pool": "p3", "run.nodefit.io/a": "true"}, func() map[string]string { return r.Node("n3").Labels })
	r.Must(r.Delete(t.Context(), d))
	rig.Await(r, map[string]string{"pool": "p3"}, func() map[string]string { return r.Node("n3").Labels })
}
