package doctor

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/internal/text"
)

const (
	// maxQuote bounds how much of a container's termination message is quoted.
	maxQuote = 200

	upgradeFix = "Run helm upgrade, which recreates it."
)

func checkCRDs(f *facts, c *Check) {
	chartValueOf := map[string]string{"nodefit.io": "crds.nodefit", "nfd.k8s-sigs.io": "crds.nfd", "topology.node.k8s.io": "crds.topology"}
	// Every user may use discovery, so a missing CRD is detected even without permission to read its objects.
	for _, resource := range f.withoutCRD {
		_, group, _ := strings.Cut(resource, ".")
		c.add(Error, "", fmt.Sprintf("Install or upgrade the chart with %s=true.", chartValueOf[group]), "the CRD %s is missing", resource)
	}
}

func checkController(f *facts, c *Check) {
	d := f.Controller
	if d == nil {
		c.add(Error, "", "Install the chart, or pick the installation with --nodefit-namespace or --instance.", "no controller was found")
		return
	}
	describe := fmt.Sprintf("Run kubectl describe deployment --namespace %s %s", d.Namespace, d.Name)
	switch wanted := *d.Spec.Replicas; {
	case wanted == 0:
		c.add(Error, "", "Set controller.replicas to 1 or more.", "the controller is scaled to zero")
	case d.Status.ReadyReplicas == 0:
		c.add(Error, "", describe, "no replica is ready, so Nodes are not updated and pods are not steered")
	case d.Status.ReadyReplicas < wanted:
		c.add(Warning, "", describe, "%d of %d replicas are ready", d.Status.ReadyReplicas, wanted)
	}
	for _, pod := range f.controllerPods {
		if !isReady(pod) && pod.DeletionTimestamp == nil {
			why, fix := diagnose(pod)
			c.add(Warning, nameOf(pod), fix, "a replica is not ready: %s", why)
		}
	}
	if f.BadConfig != nil {
		c.add(Error, "", "Fix controller.config.", "the config file is bad, so the controller keeps its last good one and cannot restart: %v", f.BadConfig)
	}
	if f.Config.NoPublish {
		c.add(Warning, "", "Remove noPublish from controller.config when the dry run is over.", "noPublish is on, so the controller writes nothing")
	}
}

func checkNodePods(f *facts, c *Check) {
	d := f.daemonSet
	if d == nil {
		c.add(Error, "", "Install or upgrade the chart.", "there is no DaemonSet of nodefit in the namespace %s", f.Namespace)
		return
	}
	wanted := false
	for _, s := range f.nodes {
		eligibility := agent.EligibilityOf(s.Node, &d.Spec.Template.Spec)
		wanted = wanted || eligibility.WantToRun
		switch {
		case !eligibility.WantToRun:
		case s.offline:
			c.add(Warning, s.Name, "Bring the node back, or delete it.", "the kubelet is silent, so the reports are the last that were known")
		case s.pod == nil && len(eligibility.Reasons) > 0:
			c.add(Error, s.Name, "Add the taint to node.tolerations.", "the node has no pod: %s", eligibility.Reasons[0])
		case s.pod == nil:
			fix := fmt.Sprintf("Run kubectl describe daemonset --namespace %s %s. The namespace needs the privileged Pod Security level.", d.Namespace, d.Name)
			c.add(Error, s.Name, fix, "the node has no pod")
		case !isReady(s.pod):
			why, fix := diagnose(s.pod)
			c.add(Error, s.Name, fix, "the pod is not ready: %s", why)
		}
	}
	if !wanted {
		c.add(Warning, "", "Check node.nodeSelector and node.affinity.", "the DaemonSet selects no node")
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

// diagnose says why a pod is not ready. The reason does not name the pod, so that pods with the same
// fault share a finding.
func diagnose(pod *corev1.Pod) (why, fix string) {
	describe := fmt.Sprintf("Run kubectl describe pod --namespace %s %s", pod.Namespace, pod.Name)
	for _, s := range pod.Status.ContainerStatuses {
		if s.Ready || s.State.Running != nil {
			continue
		}
		waiting, ended := s.State.Waiting, s.State.Terminated
		if ended == nil {
			ended = s.LastTerminationState.Terminated
		}
		switch {
		case waiting != nil && strings.Contains(waiting.Reason, "Image"):
			return "cannot pull " + s.Image, "Check image.repository, image.tag and imagePullSecrets."
		case ended != nil && ended.Reason == "OOMKilled":
			return s.Name + " ran out of memory", fmt.Sprintf("Raise %s.resources.limits.memory.", s.Name)
		case ended != nil:
			return describeExit(s.Name, ended), fmt.Sprintf("Run kubectl logs --namespace %s %s --container %s --previous", pod.Namespace, pod.Name, s.Name)
		case waiting != nil:
			return s.Name + " is in " + waiting.Reason, describe + ". If a host directory is missing, set distribution or kubelet.rootDir."
		}
	}
	for _, s := range pod.Status.ContainerStatuses {
		if !s.Ready {
			return s.Name + " fails its probe", fmt.Sprintf("Run kubectl logs --namespace %s %s --container %s", pod.Namespace, pod.Name, s.Name)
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
