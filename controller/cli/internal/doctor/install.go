package doctor

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/internal/text"
)

// These checks cover what the chart installs: the CRDs, the controller's Deployment, and the DaemonSet of node pods. Each check
// reports a problem with c.add, whose second argument names the node or pod that has it, or is "" for the installation as a whole.

const (
	// maxQuote bounds how much of a container's termination message is quoted.
	maxQuote = 200

	upgradeFix = "Run helm upgrade, which recreates it."
)

func checkCRDs(f *facts, c *Check) {
	// The chart has a value for each API group that turns on the group's CRDs.
	chartValueOf := map[string]string{"nodefit.io": "crds.nodefit", "nfd.k8s-sigs.io": "crds.nfd", "topology.node.k8s.io": "crds.topology"}
	// Every user may use the API server's discovery, so a missing CRD is detected even without permission to read its objects.
	for _, resource := range f.withoutCRD {
		_, group, _ := strings.Cut(resource, ".") // devicepolicies.nodefit.io gives nodefit.io.
		c.add(Error, "", "the CRD %s is missing", resource).
			withFix(fmt.Sprintf("Install or upgrade the chart with %s=true.", chartValueOf[group]))
	}
}

func checkController(f *facts, c *Check) {
	deployment := f.target.Controller
	if deployment == nil {
		c.add(Error, "", "no controller was found").
			withFix("Install the chart, or pick the installation with --nodefit-namespace or --instance.")
		return
	}
	describe := fmt.Sprintf("Run kubectl describe deployment --namespace %s %s", deployment.Namespace, deployment.Name)
	switch wanted := *deployment.Spec.Replicas; {
	case wanted == 0:
		c.add(Error, "", "the controller is scaled to zero").withFix("Set controller.replicas to 1 or more.")
	case deployment.Status.ReadyReplicas == 0:
		c.add(Error, "", "no replica is ready, so Nodes are not updated and pods are not steered").
			withFix(describe)
	case deployment.Status.ReadyReplicas < wanted:
		c.add(Warning, "", "%d of %d replicas are ready", deployment.Status.ReadyReplicas, wanted).withFix(describe)
	}
	for _, pod := range f.controllerPods {
		if !isReady(pod) && pod.DeletionTimestamp == nil {
			why, fix := diagnose(pod)
			c.add(Warning, nameOf(pod), "a replica is not ready: %s", why).withFix(fix)
		}
	}
	if f.target.BadConfig != nil {
		c.add(Error, "", "the config file is bad, so the controller keeps its last good one and cannot restart: %v", f.target.BadConfig).
			withFix("Fix controller.config.")
	}
	if f.target.Config.NoPublish {
		c.add(Warning, "", "noPublish is on, so the controller writes nothing").
			withFix("Remove noPublish from controller.config when the dry run is over.")
	}
}

// checkNodePods checks that each node that the DaemonSet selects has a ready pod.
func checkNodePods(f *facts, c *Check) {
	daemonSet := f.daemonSet
	if daemonSet == nil {
		c.add(Error, "", "there is no DaemonSet of nodefit in the namespace %s", f.target.Namespace).
			withFix("Install or upgrade the chart.")
		return
	}
	selectsAnyNode := false
	for _, n := range f.nodes {
		eligibility := agent.EligibilityOf(n.Node, &daemonSet.Spec.Template.Spec)
		if !eligibility.WantToRun { // The DaemonSet's node selector or affinity leaves the node out.
			continue
		}
		selectsAnyNode = true
		switch {
		case n.offline:
			c.add(Warning, n.Name, "the kubelet is silent, so the reports are the last that were known").
				withFix("Bring the node back, or delete it.")
		case n.nodePod == nil && len(eligibility.Reasons) > 0: // The DaemonSet selects the node, so the reason is a taint.
			c.add(Error, n.Name, "the node has no pod: %s", eligibility.Reasons[0]).
				withFix("Add the taint to node.tolerations.")
		case n.nodePod == nil:
			fix := fmt.Sprintf("Run kubectl describe daemonset --namespace %s %s. The namespace needs the privileged Pod Security level.",
				daemonSet.Namespace, daemonSet.Name)
			c.add(Error, n.Name, "the node has no pod").withFix(fix)
		case !isReady(n.nodePod):
			why, fix := diagnose(n.nodePod)
			c.add(Error, n.Name, "the pod is not ready: %s", why).withFix(fix)
		}
	}
	if !selectsAnyNode {
		c.add(Warning, "", "the DaemonSet selects no node").withFix("Check node.nodeSelector and node.affinity.")
	}
}

func isReady(pod *corev1.Pod) bool {
	if pod == nil {
		return false
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue
		}
	}
	return false
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }

// diagnose says why a pod is not ready, and what to do about it. why does not name the pod, so that pods with the same
// fault share a finding.
func diagnose(pod *corev1.Pod) (why, fix string) {
	describe := fmt.Sprintf("Run kubectl describe pod --namespace %s %s", pod.Namespace, pod.Name)
	// A container that is not running explains the most, so look for one first.
	for _, container := range pod.Status.ContainerStatuses {
		if container.Ready || container.State.Running != nil {
			continue
		}
		waiting, ended := container.State.Waiting, container.State.Terminated
		if ended == nil {
			ended = container.LastTerminationState.Terminated
		}
		switch {
		case waiting != nil && strings.Contains(waiting.Reason, "Image"): // such as ErrImagePull or ImagePullBackOff
			return "cannot pull " + container.Image, "Check image.repository, image.tag and imagePullSecrets."
		case ended != nil && ended.Reason == "OOMKilled":
			return container.Name + " ran out of memory", fmt.Sprintf("Raise %s.resources.limits.memory.", container.Name)
		case ended != nil:
			logs := fmt.Sprintf("Run kubectl logs --namespace %s %s --container %s --previous", pod.Namespace, pod.Name, container.Name)
			return describeExit(container.Name, ended), logs
		case waiting != nil:
			return container.Name + " is in " + waiting.Reason, describe + ". If a host directory is missing, set distribution or kubelet.rootDir."
		}
	}
	for _, container := range pod.Status.ContainerStatuses {
		if !container.Ready {
			logs := fmt.Sprintf("Run kubectl logs --namespace %s %s --container %s", pod.Namespace, pod.Name, container.Name)
			return container.Name + " fails its probe", logs
		}
	}
	return "it is " + string(pod.Status.Phase), describe
}

// describeExit gives a container's exit code, and the last line of its termination message.
func describeExit(container string, ended *corev1.ContainerStateTerminated) string {
	exit := fmt.Sprintf("%s exited with %d", container, ended.ExitCode)
	message := strings.TrimSpace(ended.Message)
	if message == "" {
		return exit
	}
	lastLine := message[strings.LastIndexByte(message, '\n')+1:]
	return exit + ": " + text.Shorten(lastLine, maxQuote)
}
