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

// A large cluster has too many pods to decode in full. So each pod arrives as protobuf, and only the fields listed here are decoded.

var (
	// everyPodFields are decoded for every pod, to tell whether any check needs the pod.
	everyPodFields = encoded.Choose[corev1.Pod](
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

// readPods lists all pods, and keeps those that some check needs.
func (r *reader) readPods(ctx context.Context) {
	r.recordError(pods, fleet.EachEncoded[corev1.Pod](ctx, fleet.Source{Client: r.clients.Core, Resource: pods}, r.addPod))
	r.readPluginSettings(ctx)
}

// addPod records a pod, given in protobuf, for the checks that need it. It decodes more fields only for nodefit's own pods
// and for those of other device plugins.
func (r *reader) addPod(data []byte) error {
	pod, err := everyPodFields.Decode(data)
	if err != nil {
		return err
	}
	r.facts.nfdPods = append(r.facts.nfdPods, nfdIn(pod)...) // The pod may run programs of Node Feature Discovery (NFD).
	n := r.nodesByName[pod.Spec.NodeName]
	for _, component := range []string{"controller", "node", "setup"} {
		if r.target.isOurs(pod, component) {
			return r.addOwnPod(data, component, n)
		}
	}
	if narrow.Gated(&pod.Spec, r.target.Gate()) { // The pod waits behind this installation's scheduling gate.
		r.facts.gatedPods = append(r.facts.gatedPods, nameOf(pod))
		return nil
	}
	if n == nil { // The remaining checks need the pod's node.
		return nil
	}
	if isPlugin(pod) {
		pod, err := pluginFields.Decode(data)
		n.plugins = append(n.plugins, &plugin{Pod: pod})
		return err
	}
	if req := newRequester(pod); len(req.resources) > 0 {
		n.requesters = append(n.requesters, req)
	}
	return nil
}

// addOwnPod records one of nodefit's pods. If a node has two pods of a component, the ready pod is kept.
// n is nil if the pod has no node. isReady is false for a nil pod, so a node's first pod is always recorded.
func (r *reader) addOwnPod(data []byte, component string, n *nodeInfo) error {
	pod, err := ownPodFields.Decode(data)
	if err != nil {
		return err
	}
	switch {
	case component == "controller":
		r.facts.controllerPods = append(r.facts.controllerPods, pod)
	case component == "node" && n != nil && !isReady(n.nodePod):
		n.nodePod = pod
	case component == "setup" && n != nil && !isReady(n.setupPod):
		n.setupPod = pod
	}
	return nil
}

// readPluginSettings collects the words in the settings of other device plugins, from which a check guesses what they serve.
// A plugin has a pod on every node, so its ConfigMaps are cached and read only once.
func (r *reader) readPluginSettings(ctx context.Context) {
	settings := map[client.ObjectKey]*corev1.ConfigMap{}
	for _, n := range r.facts.nodes {
		for _, p := range n.plugins {
			p.collectWords(func(name string) *corev1.ConfigMap {
				key := client.ObjectKey{Namespace: p.Namespace, Name: name}
				if settings[key] == nil {
					settings[key] = new(corev1.ConfigMap)
					_ = r.client.Get(ctx, key, settings[key]) // A ConfigMap that cannot be read counts as empty.
				}
				return settings[key]
			})
		}
	}
}

// A requester is a pod that requests an extended resource.
type requester struct {
	// name is <namespace>/<name>.
	name      string
	resources []string
	// runningSince is zero unless the pod is running, and is not being deleted.
	runningSince time.Time
	// rejectedFor is set if the kubelet failed the pod at admission. It names the resource that was unavailable.
	rejectedFor string
}

func newRequester(pod *corev1.Pod) requester {
	req := requester{name: nameOf(pod), resources: extendedLimits(pod)}
	if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil && pod.Status.StartTime != nil {
		req.runningSince = pod.Status.StartTime.Time
	}
	if pod.Status.Phase == corev1.PodFailed {
		req.rejectedFor = string(fleet.NewRejected(pod).Resource)
	}
	return req
}

// extendedLimits returns the extended resources in a pod's limits. In a running pod, it skips the init containers that have ended.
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
