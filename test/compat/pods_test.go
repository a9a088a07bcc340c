package compat

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/cluster"
)

func pods(t *testing.T, c *cluster.Cluster, namespace string) []corev1.Pod {
	t.Helper()
	var list corev1.PodList
	testenv.Require(t, c.Client.List(t.Context(), &list, client.InNamespace(namespace)))
	return list.Items
}

// containers returns the running container of each workload's pod, by the pod's name.
func containers(t *testing.T, c *cluster.Cluster) map[string]string {
	t.Helper()
	running := map[string]string{}
	for _, pod := range pods(t, c, corev1.NamespaceDefault) {
		running[pod.Name] = containerOf(&pod)
	}
	return running
}

// containerOf returns "" if the pod has no running container, or is being deleted.
func containerOf(pod *corev1.Pod) string {
	statuses := pod.Status.ContainerStatuses
	if len(statuses) == 0 || statuses[0].State.Running == nil || pod.DeletionTimestamp != nil {
		return ""
	}
	return statuses[0].ContainerID
}

// isRefused reports whether the kubelet or the scheduler has turned a pod down.
func isRefused(pod *corev1.Pod) bool {
	for _, condition := range pod.Status.Conditions {
		// A pod is also unschedulable for the moment in which its claim is yet to be made.
		if condition.Reason == corev1.PodReasonUnschedulable && strings.Contains(condition.Message, "cannot allocate all claims") {
			return true
		}
	}
	return pod.Status.Phase == corev1.PodFailed
}

func refresh(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) {
	t.Helper()
	var now corev1.Pod
	testenv.Require(t, c.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), &now))
	*pod = now
}

// waitForNextContainer waits until another container runs in a pod, and updates pod.
func waitForNextContainer(t *testing.T, c *cluster.Cluster, pod *corev1.Pod) {
	t.Helper()
	last := containerOf(pod)
	testenv.Eventually(t, cluster.Timeout, func() error {
		refresh(t, c, pod)
		if now := containerOf(pod); now == "" || now == last {
			return fmt.Errorf("the container of %s has not restarted: %+v", pod.Name, pod.Status.ContainerStatuses)
		}
		return nil
	})
}

// waitForOneToRun waits until one of the pods runs and the others have been refused, and returns that one.
func waitForOneToRun(t *testing.T, c *cluster.Cluster, rivals []*corev1.Pod) (winner *corev1.Pod) {
	t.Helper()
	testenv.Eventually(t, cluster.Timeout, func() error {
		winner = nil
		for _, pod := range rivals {
			refresh(t, c, pod)
			switch {
			case isRefused(pod):
			case containerOf(pod) == "":
				return fmt.Errorf("%s has neither started nor been refused: %+v", pod.Name, pod.Status)
			case winner != nil:
				t.Fatalf("%s and %s both run, and only one device is free", winner.Name, pod.Name)
			default:
				winner = pod
			}
		}
		if winner == nil {
			return fmt.Errorf("%s and its rivals have all been refused: %+v", rivals[0].Name, rivals[0].Status)
		}
		return nil
	})
	return winner
}

func hasEvent(t *testing.T, c *cluster.Cluster, pod *corev1.Pod, reason string) bool {
	t.Helper()
	var events corev1.EventList
	about := client.MatchingFields{"involvedObject.name": pod.Name, "reason": reason}
	testenv.Require(t, c.Client.List(t.Context(), &events, client.InNamespace(pod.Namespace), about))
	return len(events.Items) > 0
}

// deletePods returns once the pods have gone.
func deletePods(t *testing.T, c *cluster.Cluster, pods ...*corev1.Pod) {
	t.Helper()
	for _, pod := range pods {
		testenv.Require(t, c.Client.Delete(t.Context(), pod))
	}
	for _, pod := range pods {
		testenv.Eventually(t, cluster.Timeout, func() error {
			err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(pod), &corev1.Pod{})
			if err == nil {
				return fmt.Errorf("the pod %s is still there", pod.Name)
			}
			return client.IgnoreNotFound(err)
		})
	}
}
