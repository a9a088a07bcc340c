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

// Pod is the part of an unscheduled pod that bears on which devices it can get.
type Pod struct {
	Namespace, Name string
	UID             types.UID

	// resources maps each extended resource that the pod requests, whoever serves it, to the amount.
	resources map[string]int64
	claims    []string // the names of its ResourceClaims
	placement placement
	revision  Revision
}

// placement says which nodes a pod can use.
type placement struct {
	// spec has only the node selector, the required node affinity and the tolerations.
	spec *corev1.PodSpec
	// digest is a hash of spec, so that pods with the same constraints can share one answer.
	digest [sha256.Size]byte
	// node is set for a DaemonSet's pod, which is meant for that node alone.
	node string
}

// NewPod summarizes a pod. It returns nil for a pod that has a node, is being deleted, or asks for no device.
func NewPod(pod *corev1.Pod) *Pod {
	if pod.Spec.NodeName != "" || pod.DeletionTimestamp != nil {
		return nil
	}
	p := &Pod{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, resources: map[string]int64{}, revision: RevisionOf(pod)}
	for name, amount := range resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{}) {
		if strings.Contains(string(name), "/") && !amount.IsZero() { // Only an extended resource has a domain, unlike cpu or memory.
			p.resources[string(name)] = amount.Value()
		}
	}
	for _, name := range devices.ClaimsOf(pod) {
		// Skip the claim that the scheduler makes for extended resources that DRA serves. Those are in p.resources already.
		if own := pod.Status.ExtendedResourceClaimStatus; own == nil || own.ResourceClaimName != name {
			p.claims = append(p.claims, name)
		}
	}
	if len(p.resources)+len(p.claims) == 0 {
		return nil
	}
	p.placement = placementOf(&pod.Spec)
	if p.revision.kind == daemonSet {
		// The pod has no nodeName yet. agent.NewPod finds the node in the affinity that the DaemonSet controller wrote.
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

// Revision is the version of a Deployment or DaemonSet that a pod runs. It is zero for any other pod. It is used to recognize a rolling
// update that is stuck, because the new pod waits for a device that the old pod holds.
type Revision struct {
	kind, name, hash string    // the workload's kind and name, and the hash of its pod template
	created          time.Time // when the pod was created
}

// RevisionOf returns a pod's Revision. It returns the zero Revision for a pod that is being deleted, since such a pod holds up no update.
func RevisionOf(pod *corev1.Pod) Revision {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || pod.DeletionTimestamp != nil {
		return Revision{}
	}
	if owner.Kind == daemonSet {
		return Revision{daemonSet, owner.Name, pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], pod.CreationTimestamp.Time}
	}
	// A Deployment's ReplicaSet is named <deployment>-<hash>.
	hash := pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if name, ok := strings.CutSuffix(owner.Name, "-"+hash); ok && owner.Kind == "ReplicaSet" {
		return Revision{deployment, name, hash, pod.CreationTimestamp.Time}
	}
	return Revision{}
}

// precedes reports whether r is another version of the same workload as next, in a pod that is no newer.
func (r Revision) precedes(next Revision) bool {
	return r.kind == next.kind && r.name == next.name && r.hash != next.hash && !r.created.After(next.created)
}
