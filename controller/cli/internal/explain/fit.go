package explain

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/cli/internal/forecast"
	"github.com/nodefit/nodefit/controller/cli/internal/parallel"
	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/internal/kubename"
)

// This file checks a pod, or a DaemonSet's pod template, against each node, and groups the nodes that have the same result.
// For a pod, each obstacle ("untolerated taint ...") is traced to its cause, such as the rule that set the taint.

// Group is a set of nodes with the same result.
type Group[R any] struct {
	Result R        `json:"answer"`
	Nodes  []string `json:"nodes"`
}

// Fit says whether a pod fits on a node.
type Fit struct {
	// Obstacles is empty if the pod passes every check that is made.
	Obstacles []string `json:"obstacles"`
	// Causes explain the obstacles, as far as nodefit knows about them.
	Causes []string `json:"causes"`
}

// Placement explains why a pod is on its node, or why it has none.
type Placement struct {
	Summary string `json:"summary"`
	// Devices is set if the pod waits for nodefit's devices. It is what the pod's Event says.
	Devices string `json:"devices,omitempty"`
	// Groups covers every node, or just the pod's own node.
	Groups []Group[Fit] `json:"groups"`
}

// Pod checks a pod's node selector, required node affinity, tolerations, resources, claims and host ports against nodes. For a
// pod that has a node, pass only that node. cs.Pods must have been read. dra has the pod's ResourceClaims, and what each node offers them.
func Pod(cs *forecast.ClusterState, nodes []encoded.Node, pod *corev1.Pod, dra DRA) Placement {
	cluster := cs.Cluster()
	return Placement{
		Summary: summary(pod, cs.Fleet.Gate()),
		Devices: whyNoDevices(cs, pod, dra.Claims),
		Groups: group(nodes, func(n *corev1.Node) Fit {
			state := cs.Fleet.Nodes.Get(n.Name)
			if state == nil { // The node has joined since the Fleet was loaded.
				state = node.NewState(n)
			}
			return newExplainer(cs, cluster, state).fit(n, pod, dra)
		}),
	}
}

// summary says in one line where a pod stands. ourGate is the name of nodefit's scheduling gate, which holds a pod back
// while the controller looks up its images' architectures.
func summary(pod *corev1.Pod, ourGate string) string {
	switch {
	case pod.Spec.NodeName != "" && pod.Status.Message != "":
		return fmt.Sprintf("It is %s on %s: %s", pod.Status.Phase, pod.Spec.NodeName, pod.Status.Message)
	case pod.Spec.NodeName != "":
		return fmt.Sprintf("It is %s on %s.", pod.Status.Phase, pod.Spec.NodeName)
	case narrow.Gated(&pod.Spec, ourGate):
		return "It waits for nodefit to look its images up. If that outlasts the deadline, the controller is down."
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Sprintf("It waits at the scheduling gate %s, which is not nodefit's.", pod.Spec.SchedulingGates[0].Name)
	}
	if message := agent.NewPod(pod).Unschedulable; message != "" {
		return "It has no node. The scheduler says: " + message
	}
	return "It has no node. The scheduler says: nothing yet"
}

// fit lists what keeps a pod off n, and the causes that nodefit knows of. e must be the explainer for that node.
func (e *explainer) fit(n *corev1.Node, pod *corev1.Pod, dra DRA) Fit {
	fit := Fit{Obstacles: []string{}, Causes: []string{}}
	if mismatch := agent.Mismatch(n, &pod.Spec); mismatch != "" {
		fit.Obstacles = append(fit.Obstacles, mismatch)
	}
	for _, taint := range agent.Untolerated(n, pod.Spec.Tolerations) {
		// Once a pod has a node, only NoExecute matters: the scheduler alone heeds the other effects.
		if pod.Spec.NodeName == "" || taint.Effect == corev1.TaintEffectNoExecute {
			fit.Obstacles = append(fit.Obstacles, "untolerated taint "+taint.ToString())
		}
	}
	// A Node's capacity never lists a resource that is served through DRA, so such resources are checked apart from the others.
	draFit, specWithoutDRA := e.explainDRA(dra, pod)
	neighbours := e.state.Pods.On(n.Name)
	isItself := func(other *corev1.Pod) bool { return other.UID == pod.UID }
	fit.Obstacles = append(fit.Obstacles, agent.Shortages(n, specWithoutDRA, neighbours, isItself)...)

	for _, key := range mentionedKeys(n, pod, fit.Obstacles) {
		fit.Causes = append(fit.Causes, e.reasons(key)...)
		if key.Kind == node.Resource && kubename.IsResourceName(key.Name) {
			fit.Causes = append(fit.Causes, holders(neighbours, pod, corev1.ResourceName(key.Name))...)
		}
	}
	fit.Obstacles = append(fit.Obstacles, draFit.Obstacles...)
	fit.Causes = append(fit.Causes, draFit.Causes...)
	return fit
}

// mentionedKeys returns the labels, taints and resources that the obstacles are about. Obstacles are plain text, so it lists
// every key that could matter to the pod, and keeps those that appear as a word in that text.
func mentionedKeys(n *corev1.Node, pod *corev1.Pod, obstacles []string) []node.Key {
	var keys []node.Key
	for _, name := range sets.List(sets.New(agent.SelectorKeys(&pod.Spec)...)) {
		keys = append(keys, node.Key{Kind: node.Label, Name: name})
	}
	for _, taint := range n.Spec.Taints {
		keys = append(keys, node.TaintKey(taint))
	}
	for _, name := range narrow.LimitedResources(&pod.Spec) {
		keys = append(keys, node.Key{Kind: node.Resource, Name: string(name)})
	}

	words := strings.Fields(separators.Replace(strings.Join(obstacles, " ")))
	var mentioned []node.Key
	for _, key := range keys {
		withoutEffect, _, _ := strings.Cut(key.Name, ":") // A taint's name is <key>:<effect>.
		if slices.Contains(words, withoutEffect) {
			mentioned = append(mentioned, key)
		}
	}
	return mentioned
}

// separators splits a key from its value and from a taint's effect.
var separators = strings.NewReplacer("=", " ", ":", " ")

// holders names the other pods that have a resource, if there are any.
func holders(pods []*corev1.Pod, except *corev1.Pod, resource corev1.ResourceName) []string {
	var names []string
	for _, pod := range pods {
		if pod.UID != except.UID && slices.Contains(narrow.LimitedResources(&pod.Spec), resource) {
			names = append(names, pod.Namespace+"/"+pod.Name)
		}
	}
	if len(names) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("%s is held by %s", resource, strings.Join(names, ", "))}
}

// DaemonSet groups nodes by whether a DaemonSet can run on them. What its own pods use does not count towards a shortage.
func DaemonSet(nodes []encoded.Node, pods encoded.Pods, d *appsv1.DaemonSet) []Group[agent.Eligibility] {
	spec := &d.Spec.Template.Spec
	isOwn := func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, d) }
	return group(nodes, func(n *corev1.Node) agent.Eligibility {
		eligibility := agent.EligibilityOf(n, spec)
		eligibility.Block(agent.Shortages(n, spec, pods.On(n.Name), isOwn)...)
		return eligibility
	})
}

// group groups nodes by their result, with the largest group first. It calls resultOf concurrently.
func group[R any](nodes []encoded.Node, resultOf func(*corev1.Node) R) []Group[R] {
	results := parallel.Map(nodes, func(n encoded.Node) R { return resultOf(n.Decode()) })
	groups := []Group[R]{}
	index := map[string]int{} // from a result, as text, to its place in groups
	for n, result := range results {
		key := fmt.Sprint(result)
		i, seen := index[key]
		if !seen {
			i = len(groups)
			index[key] = i
			groups = append(groups, Group[R]{Result: result})
		}
		groups[i].Nodes = append(groups[i].Nodes, nodes[n].Name)
	}
	slices.SortStableFunc(groups, func(a, b Group[R]) int { return len(b.Nodes) - len(a.Nodes) })
	return groups
}
