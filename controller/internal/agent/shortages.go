package agent

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
)

// Shortages returns the resources and host ports that a node lacks for one more pod. It ignores pods that
// have ended, and those for which exempt returns true, such as a DaemonSet's own pod.
func Shortages(node *corev1.Node, spec *corev1.PodSpec, pods []*corev1.Pod, exempt func(*corev1.Pod) bool) (reasons []string) {
	wanted, free := requests(spec), node.Status.Allocatable.DeepCopy()
	var taken []corev1.ContainerPort
	for _, pod := range pods {
		ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if pod.Spec.NodeName != node.Name || ended || exempt(pod) {
			continue
		}
		taken = append(taken, hostPorts(&pod.Spec)...)
		for name, amount := range requests(&pod.Spec) {
			if left, has := free[name]; has {
				left.Sub(amount)
				free[name] = left
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if amount := wanted[name]; !amount.IsZero() && amount.Cmp(free[name]) > 0 {
			reasons = append(reasons, insufficient(string(name)))
		}
	}
	for _, port := range hostPorts(spec) {
		if slices.ContainsFunc(taken, func(other corev1.ContainerPort) bool { return portsConflict(port, other) }) {
			reasons = append(reasons, fmt.Sprintf("host port %d/%s is taken", port.HostPort, port.Protocol))
		}
	}
	return reasons
}

func insufficient(resource string) string { return "insufficient " + resource }

// requests returns a pod's total requests. The spec may be a template, where the API server has not
// yet defaulted missing requests to the limits.
func requests(spec *corev1.PodSpec) corev1.ResourceList {
	pod := &corev1.Pod{Spec: *spec}
	pod.Spec.InitContainers, pod.Spec.Containers = withDefaultRequests(spec.InitContainers), withDefaultRequests(spec.Containers)
	all := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	all[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI) // A node also limits the number of its pods.
	return all
}

// withDefaultRequests returns copies of containers, in which each missing request equals its limit.
func withDefaultRequests(containers []corev1.Container) []corev1.Container {
	containers = slices.Clone(containers)
	for i := range containers {
		r, filled := &containers[i].Resources, corev1.ResourceList{}
		maps.Copy(filled, r.Limits)
		maps.Copy(filled, r.Requests)
		r.Requests = filled
	}
	return containers
}

// hostPorts returns the ports that a pod takes on its node. It applies the API server's defaults, which a template may lack.
func hostPorts(spec *corev1.PodSpec) (ports []corev1.ContainerPort) {
	// Of the init containers, only sidecars keep their ports. They are the ones with a restart policy.
	sidecars := slices.DeleteFunc(slices.Clone(spec.InitContainers), func(c corev1.Container) bool { return c.RestartPolicy == nil })
	for _, container := range slices.Concat(sidecars, spec.Containers) {
		for _, port := range container.Ports {
			if spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.Protocol == "" {
				port.Protocol = corev1.ProtocolTCP
			}
			if port.HostPort != 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

func portsConflict(a, b corev1.ContainerPort) bool {
	everywhere := func(ip string) bool { return ip == "" || ip == "0.0.0.0" }
	return a.HostPort == b.HostPort && a.Protocol == b.Protocol && (a.HostIP == b.HostIP || everywhere(a.HostIP) || everywhere(b.HostIP))
}
