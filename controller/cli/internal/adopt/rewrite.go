package adopt

import (
	"encoding/json"
	"path"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// This file writes the workload's new manifest: without the hostPath devices and privileged, and with resource limits instead.
//
// kubectl apply removes a field only if an earlier kubectl apply has set it. In a workload from kubectl create, privileged would stay.
// So each removal is checked against the object in the cluster, and against what kubectl last applied. If a field would stay, the
// output has the unchanged manifest first. Applying that makes the field kubectl's own, and the new manifest then removes it.

// versions are three forms of one part of a workload, such as its pod's spec. Each is a decoded JSON object. A part that is missing is
// nil, and anything that is looked up in it is missing too.
type versions struct {
	// printed is the part in the new manifest.
	printed fields
	// live is the part in the cluster, and applied is the part as kubectl last applied it. They are only read.
	live, applied fields
}

func (v versions) at(key string) versions {
	return versions{v.printed.at(key), v.live.at(key), v.applied.at(key)}
}

// container steps from a pod's spec down to one of its containers. In the cluster, the container may be at another index.
func (v versions) container(c container) versions {
	return versions{
		printed: v.printed.items(c.list)[c.index],
		live:    v.live.find(c.list, "name", c.Name),
		applied: v.applied.find(c.list, "name", c.Name),
	}
}

// rewrite builds the new manifest in a.result.Object, from what earlier steps have found. a.replaced are the host paths that policies now
// serve, and a.limits are the resources that each container is to request instead.
func (a *adoptionBuilder) rewrite() {
	w := a.workload
	a.result.Object = w.manifest()
	pod := versions{printed: fields(a.result.Object.Object).at(w.podPath()...)}
	if w.Live != nil && !w.isImmutable() { // w.Live is the object in the cluster. An immutable one is made anew, so no field stays.
		var applied fields
		lastApplied := w.Live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
		_ = json.Unmarshal([]byte(lastApplied), &applied) // No annotation means that kubectl has applied nothing.
		pod.live = fields(w.Live.Object).at(w.podPath()...)
		pod.applied = applied.at(w.podPath()...)
	}
	for _, c := range containersOf(a.replaced) {
		a.rewriteContainer(c, pod.container(c))
	}
	for _, volume := range w.Pod.Volumes {
		if a.isObsolete(volume) {
			a.dropItem(pod, "volumes", "name", volume.Name)
		}
	}
	if w.Pod.NodeName != "" {
		a.useScheduler(pod)
	}
	if a.secondPodWouldWait { // A second pod could not get one of the devices while the first holds it.
		a.stopOldPodFirst()
	}
	if a.dropsUnapplied { // One of the removals above would not reach the cluster: see the top of this file.
		a.result.Unchanged = w.manifest()
		a.note("it is printed twice, first as it is, because kubectl apply removes only what it has applied itself: apply the output once, and keep only the second")
	}
	a.noteHowToApply()
}

func (a *adoptionBuilder) rewriteContainer(c container, v versions) {
	for _, u := range a.replaced {
		if u.container == c && u.mount != nil {
			a.dropItem(v, "volumeMounts", "mountPath", u.mount.MountPath)
		}
	}
	for _, resource := range a.limits[c] {
		if !c.hasLimit(resource) {
			v.printed.ensure("resources").ensure("limits")[resource] = int64(1)
		}
	}
	if !c.isPrivileged() {
		return
	}
	security := v.at("securityContext")
	a.dropField(security, "privileged")
	if len(security.printed) == 0 {
		delete(v.printed, "securityContext")
	}
}

func (c container) hasLimit(resource string) bool {
	limit := c.Resources.Limits[corev1.ResourceName(resource)]
	return !limit.IsZero()
}

// dropItem removes the list's item with item[key] == value, and records whether kubectl apply would leave that item in the cluster.
func (a *adoptionBuilder) dropItem(v versions, list, key, value string) {
	v.printed.remove(list, key, value)
	if v.live.find(list, key, value) != nil && v.applied.find(list, key, value) == nil {
		a.dropsUnapplied = true
	}
}

// dropField is dropItem for a plain field.
func (a *adoptionBuilder) dropField(v versions, key string) {
	delete(v.printed, key)
	if v.live[key] != nil && v.applied[key] == nil {
		a.dropsUnapplied = true
	}
}

// isObsolete reports whether the new manifest can drop a volume: either policies replace all of its mounts, or it is a hostPath
// device that no container mounted in the first place.
func (a *adoptionBuilder) isObsolete(volume corev1.Volume) bool {
	wasMounted := false
	for _, c := range a.workload.containers() {
		for i := range c.VolumeMounts {
			mount := &c.VolumeMounts[i]
			if mount.Name != volume.Name {
				continue
			}
			if !a.isReplaced(mount) {
				return false
			}
			wasMounted = true
		}
	}
	if wasMounted {
		return true
	}
	source := a.workload.hostPathOf(volume.Name)
	return source != nil && looksLikeDevice(path.Clean(source.Path))
}

func (a *adoptionBuilder) isReplaced(mount *corev1.VolumeMount) bool {
	return slices.ContainsFunc(a.replaced, func(u pathUse) bool { return u.mount == mount })
}

// useScheduler replaces nodeName with an affinity for that node. Only the scheduler makes a pod wait for a device: a kubelet
// ignores a resource that it does not know yet, and fails the pod if a resource is used up.
func (a *adoptionBuilder) useScheduler(pod versions) {
	a.dropField(pod, "nodeName")

	required := pod.printed.ensure("affinity").ensure("nodeAffinity").ensure("requiredDuringSchedulingIgnoredDuringExecution")
	if len(required.items("nodeSelectorTerms")) == 0 {
		required.add("nodeSelectorTerms", fields{})
	}
	for _, term := range required.items("nodeSelectorTerms") {
		if term != nil { // A manifest may have null in a list.
			term.add("matchFields", fields{"key": "metadata.name", "operator": "In", "values": []any{a.workload.Pod.NodeName}})
		}
	}
	// With nodeName, the pod was not subject to NoSchedule taints. Keep it so.
	pod.printed.add("tolerations", fields{"operator": "Exists", "effect": "NoSchedule"})
	a.note("its nodeName becomes an affinity and a toleration: a pod that skips the scheduler could start without its device")
}

// stopOldPodFirst changes an update strategy under which a new pod would wait for ever for the old one's device.
func (a *adoptionBuilder) stopOldPodFirst() {
	spec := fields(a.result.Object.Object).at("spec")
	switch typed := a.workload.typed.(type) {
	case *appsv1.Deployment:
		if keepsAllOldPods(typed.Spec.Strategy, a.workload.replicas()) {
			spec["strategy"] = map[string]any{"type": "Recreate", "rollingUpdate": nil} // The null makes kubectl apply remove that field.
			a.note("its strategy becomes Recreate: in a rolling update, the new pod would wait for the old one's device")
		}
	case *appsv1.DaemonSet:
		if surges(typed.Spec.UpdateStrategy.RollingUpdate) {
			rolling := spec.at("updateStrategy", "rollingUpdate")
			rolling["maxUnavailable"] = rolling["maxSurge"]
			rolling["maxSurge"] = int64(0)
			a.note("its maxSurge becomes maxUnavailable: a new pod would wait for the old one's device")
		}
	}
}

// keepsAllOldPods reports whether a Deployment stops no old pod until a new one is ready.
func keepsAllOldPods(strategy appsv1.DeploymentStrategy, replicas int) bool {
	if strategy.Type == appsv1.RecreateDeploymentStrategyType {
		return false
	}
	unavailable := intstr.FromString("25%") // Kubernetes' default
	if rolling := strategy.RollingUpdate; rolling != nil && rolling.MaxUnavailable != nil {
		unavailable = *rolling.MaxUnavailable
	}
	// The Deployment controller rounds maxUnavailable down.
	const roundUp = false
	pods, _ := intstr.GetScaledValueFromIntOrPercent(&unavailable, replicas, roundUp) // The API server refuses a bad value.
	return pods == 0
}

// surges reports whether a DaemonSet starts a node's new pod before it stops the old one.
func surges(rolling *appsv1.RollingUpdateDaemonSet) bool {
	if rolling == nil || rolling.MaxSurge == nil {
		return false
	}
	isZero := strings.Trim(rolling.MaxSurge.String(), "0%") == "" // 0 or "0%"
	return !isZero
}

// manifest returns a copy of the object without the fields that the cluster has added, and would not accept in a new manifest.
func (w *Workload) manifest() *unstructured.Unstructured {
	object := w.Object.DeepCopy()
	top := fields(object.Object)
	metadata := top.at("metadata")
	wasStored := metadata["uid"] != nil
	delete(top, "status")
	for _, key := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(metadata, key)
	}
	annotations := metadata.at("annotations")
	for _, key := range []string{corev1.LastAppliedConfigAnnotation, "deployment.kubernetes.io/revision", appsv1.DeprecatedTemplateGeneration} {
		delete(annotations, key)
	}
	if len(annotations) == 0 {
		delete(metadata, "annotations")
	}
	if !wasStored { // The object is not from a cluster, so its author has written the fields below.
		return object
	}
	delete(top.at(w.podPath()...), "ephemeralContainers")
	if spec := top.at("spec"); object.GetKind() == "Job" && spec["manualSelector"] != true {
		// The API server made the Job's selector and these labels from the Job's UID, which a new Job will not have.
		delete(spec, "selector")
		for _, labels := range []fields{metadata.at("labels"), spec.at("template", "metadata", "labels")} {
			delete(labels, "controller-uid")
			delete(labels, batchv1.ControllerUidLabel)
		}
	}
	return object
}

func (w *Workload) isImmutable() bool {
	return w.Object.GetKind() == "Pod" || w.Object.GetKind() == "Job"
}

func (a *adoptionBuilder) noteHowToApply() {
	live := a.workload.Live
	if live == nil {
		return
	}
	updates, _, _ := unstructured.NestedString(live.Object, "spec", "updateStrategy", "type")
	kind := live.GetKind()
	switch {
	case a.workload.isImmutable():
		a.note("a %s cannot be changed: delete it before you apply this", kind)
	case kind == "ReplicaSet" || kind == "ReplicationController" || updates == "OnDelete":
		a.note("its pods change only when you delete them")
	}
	if manager := managerOf(live); manager != "" {
		a.note("%s manages it, and will undo this: make the same change in its source", manager)
	}
}

// managerOf names the controller or the tool that keeps an object as it is, or returns "".
func managerOf(live *unstructured.Unstructured) string {
	for _, owner := range live.GetOwnerReferences() {
		if owner.Controller != nil && *owner.Controller {
			return owner.Kind + " " + owner.Name
		}
	}
	labels, annotations := live.GetLabels(), live.GetAnnotations()
	switch {
	case annotations["meta.helm.sh/release-name"] != "":
		return "Helm"
	case labels["kustomize.toolkit.fluxcd.io/name"] != "":
		return "Flux"
	case labels["argocd.argoproj.io/instance"] != "" || annotations["argocd.argoproj.io/tracking-id"] != "":
		return "Argo CD"
	}
	return ""
}
