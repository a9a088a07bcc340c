package doctor

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/narrow"
)

var (
	// outlineFields are read from every pod, to tell whether any check needs the pod.
	outlineFields = encoded.Choose[corev1.Pod](
		"ObjectMeta.Namespace", "ObjectMeta.Name", "ObjectMeta.Labels", "ObjectMeta.DeletionTimestamp",
		"Spec.NodeName", "Spec.SchedulingGates", "Spec.Volumes.VolumeSource.HostPath",
		"Spec.Containers.Command", "Spec.Containers.Args", "Spec.Containers.Resources",
		"Spec.InitContainers.Resources", "Spec.InitContainers.RestartPolicy",
		"Status.Phase", "Status.StartTime", "Status.Reason", "Status.Message",
	)

	// ownPodFields say which version one of nodefit's pods runs, and why it is not ready.
	ownPodFields = encoded.Choose[corev1.Pod](
		"ObjectMeta.Namespace", "ObjectMeta.Name", "ObjectMeta.DeletionTimestamp", "Spec.Containers.Image",
		"Status.Phase", "Status.Conditions.Type", "Status.Conditions.Status",
		"Status.ContainerStatuses.Name", "Status.ContainerStatuses.Image", "Status.ContainerStatuses.Ready",
		"Status.ContainerStatuses.State", "Status.ContainerStatuses.LastTerminationState",
	)

	// pluginFields say what owns a device plugin's pod, and where the plugin's settings are.
	pluginFields = encoded.Choose[corev1.Pod](
		"ObjectMeta.Namespace", "ObjectMeta.Name", "ObjectMeta.OwnerReferences",
		"Spec.Containers.Command", "Spec.Containers.Args", "Spec.Containers.Env.Value", "Spec.Volumes.VolumeSource.ConfigMap",
	)
)

// user is a pod that requests an extended resource.
type user struct {
	// name is <namespace>/<name>.
	name      string
	resources []string
	// runningSince is zero unless the pod is running, and is not being deleted.
	runningSince time.Time
	// rejectedFor is the resource for lack of which the kubelet has failed the pod, if any.
	rejectedFor string
}

func newUser(pod *corev1.Pod) user {
	u := user{name: nameOf(pod), resources: extendedLimits(pod)}
	if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && pod.Status.StartTime != nil {
		u.runningSince = pod.Status.StartTime.Time
	}
	if pod.Status.Phase == corev1.PodFailed {
		u.rejectedFor = string(fleet.NewRejected(pod).Resource)
	}
	return u
}

// extendedLimits returns the resources that a pod holds for as long as it runs.
func extendedLimits(pod *corev1.Pod) (names []string) {
	containers := slices.Clip(pod.Spec.Containers)
	for _, c := range pod.Spec.InitContainers {
		// In a running pod, only the init containers with a restartPolicy, the sidecars, still run.
		hasEnded := pod.Status.Phase == corev1.PodRunning && c.RestartPolicy == nil
		if !hasEnded {
			containers = append(containers, c)
		}
	}
	for _, c := range containers {
		for name, amount := range c.Resources.Limits {
			if strings.Contains(string(name), "/") && !amount.IsZero() {
				names = append(names, string(name))
			}
		}
	}
	return names
}

// readPods keeps only the pods that some check needs.
func (r *reader) readPods(ctx context.Context) {
	r.recordError(pods, fleet.EachEncoded[corev1.Pod](ctx, fleet.Source{Client: r.clients.Core, Resource: pods}, r.addPod))
	r.readPluginSettings(ctx)
}

// readPluginSettings collects the words in the settings of other device plugins. It reads each ConfigMap only once.
func (r *reader) readPluginSettings(ctx context.Context) {
	settings := map[client.ObjectKey]*corev1.ConfigMap{}
	for _, n := range r.nodes {
		for _, p := range n.plugins {
			p.collectWords(func(name string) *corev1.ConfigMap {
				key := client.ObjectKey{Namespace: p.Namespace, Name: name}
				if settings[key] == nil {
					settings[key] = new(corev1.ConfigMap)
					_ = r.Get(ctx, key, settings[key]) // A ConfigMap that cannot be read counts as empty.
				}
				return settings[key]
			})
		}
	}
}

// addPod records a pod, given in protobuf, for the checks that need it. It decodes more fields only for nodefit's pods and other plugins.
func (r *reader) addPod(data []byte) error {
	pod, err := outlineFields.Decode(data)
	if err != nil {
		return err
	}
	r.nfdPods = append(r.nfdPods, nfdIn(pod)...)
	n := r.nodesByName[pod.Spec.NodeName]
	for _, component := range []string{"controller", "node", "setup"} {
		if r.isOurs(pod, component) {
			return r.addOwnPod(data, component, n)
		}
	}
	if narrow.Gated(&pod.Spec, r.Gate()) {
		r.gatedPods = append(r.gatedPods, nameOf(pod))
		return nil
	}
	if n == nil {
		return nil
	}
	if isPlugin(pod) {
		pod, err := pluginFields.Decode(data)
		n.plugins = append(n.plugins, &plugin{Pod: pod})
		return err
	}
	if u := newUser(pod); len(u.resources) > 0 {
		n.users = append(n.users, u)
	}
	return nil
}

// addOwnPod records one of nodefit's pods. Where a node has two, it prefers the ready pod. n is nil if the pod has no node.
func (r *reader) addOwnPod(data []byte, component string, n *nodeInfo) error {
	pod, err := ownPodFields.Decode(data)
	if err != nil {
		return err
	}
	switch {
	case component == "controller":
		r.controllerPods = append(r.controllerPods, pod)
	case component == "node" && n != nil && !isReady(n.pod):
		n.pod = pod
	case component == "setup" && n != nil && !isReady(n.setupPod):
		n.setupPod = pod
	}
	return nil
}
