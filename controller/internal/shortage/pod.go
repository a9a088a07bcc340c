// Package shortage says why no node can give a pod the devices that it asks for. Anybody who can read the pod may read the
// answer, so it names no pod of another namespace.
package shortage

import (
	"crypto/sha256"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	resourcehelper "k8s.io/component-helpers/resource"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/devices"
)

// Pod is what bears on the devices that a pod can get.
type Pod struct {
	Namespace, Name string
	UID             types.UID

	// resources maps each extended resource that the pod requests, whoever serves it, to the amount.
	resources map[string]int64
	claims    []string
	placement placement
	revision  Revision
}

// placement says which nodes a pod can use.
type placement struct {
	// spec has only the node selector, the required node affinity and the tolerations.
	spec *corev1.PodSpec
	// digest is the same for equal specs.
	digest [sha256.Size]byte
	// node is set for a DaemonSet's pod, which is meant for that node alone.
	node string
}

// NewPod returns nil for a pod that has a node, is being deleted, or asks for no device.
func NewPod(pod *corev1.Pod) *Pod {
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		return nil
	}
	p := &Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, resources: map[string]int64{}, revision: RevisionOf(pod)}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if strings.Contains(string(name), "/") && !amount.IsZero() {
			p.resources[string(name)] = amount.Value()
		}
	}
	for _, name := range devices.ClaimsOf(pod) {
		// Skip the scheduler's own claim, which only repeats the extended resources.
		if own := pod.Status.ExtendedResourceClaimStatus; own == nil || own.ResourceClaimName != name {
			p.claims = append(p.claims, name)
		}
	}
	if len(p.resources)+len(p.claims) == 0 {
		return nil
	}
	p.placement = placementOf(&pod.Spec)
	if p.revision.kind == daemonSet {
		p.placement.node = agent.NewPod(pod).Node
	}
	return p
}

func placementOf(whole *corev1.PodSpec) placement {
	spec := &corev1.PodSpec{NodeSelector: whole.NodeSelector, Tolerations: whole.Tolerations}
	if terms := agent.RequiredTerms(whole); terms != nil {
		spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}
	}
	encoded, _ := spec.Marshal() // Plain data cannot fail.
	return placement{spec: spec, digest: sha256.Sum256(encoded)}
}

// The kinds whose rolling update can start a pod before it ends the old one.
const (
	deployment = "Deployment"
	daemonSet  = "DaemonSet"
)

// Revision is the version of a Deployment or DaemonSet that a pod runs. It is zero for any other pod.
type Revision struct {
	kind, name, hash string
	created          time.Time
}

// RevisionOf returns the zero Revision for a pod that is being deleted, since that holds up no update.
func RevisionOf(pod *corev1.Pod) Revision {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.DeletionTimestamp != nil {
		return Revision{}
	}
	if owner.Kind == daemonSet {
		return Revision{daemonSet, owner.Name, pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], pod.CreationTimestamp.Time}
	}
	hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if name, ok := strings.CutSuffix(owner.Name, "-"+hash); ok && owner.Kind == "ReplicaSet" {
		return Revision{deployment, name, hash, pod.CreationTimestamp.Time}
	}
	return Revision{}
}

func (r Revision) precedes(next Revision) bool {
	return r.kind == next.kind && r.name == next.name && r.hash != next.hash && !r.created.After(next.created)
}
