package encoded

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// To save memory, a pod is stored in two parts. The fields that the pods of a workload have in common are decoded once, and shared.
// The pod's own fields stay in protobuf until a caller asks for the pod.

var (
	// podIdentity is what pods are looked up by.
	podIdentity = Choose[corev1.Pod]("ObjectMeta.Namespace", "ObjectMeta.Name", "ObjectMeta.OwnerReferences", "Spec.NodeName")

	// sharedFields are the fields that the pods of one workload have in common.
	sharedFields = Choose[corev1.Pod](
		"Spec.NodeSelector", "Spec.Tolerations", "Spec.HostNetwork", "Spec.Overhead", "Spec.Resources",
		"Spec.Containers.Name", "Spec.Containers.Resources", "Spec.Containers.Ports",
		"Spec.InitContainers.Name", "Spec.InitContainers.Resources", "Spec.InitContainers.Ports", "Spec.InitContainers.RestartPolicy",
	)

	// ownPaths are the fields that may differ within a workload. A DaemonSet gives each pod its own affinity.
	ownPaths = []string{
		"ObjectMeta.UID", "ObjectMeta.Labels", "ObjectMeta.OwnerReferences", "ObjectMeta.CreationTimestamp", "ObjectMeta.DeletionTimestamp",
		"Spec.Affinity.NodeAffinity", "Status.Phase",
	}
	ownFields = Choose[corev1.Pod](ownPaths...)

	// daemonPodFields replace ownFields for a DaemonSet's pod. They also say whether the pod is ready, which matters
	// if a NodeAgent names the DaemonSet.
	daemonPodFields = Choose[corev1.Pod](slices.Concat(ownPaths, []string{"Status.Conditions", "Status.ContainerStatuses.State"})...)
)

// Pods maps a node's name to its pods, with only the fields that bear on where pods fit. The pods that its methods return share
// parts of their specs, and must not be changed.
type Pods map[string][]storedPod

type storedPod struct {
	namespace, name string
	// daemonSet is the UID of the DaemonSet that controls the pod, if any.
	daemonSet types.UID
	// shared has the sharedFields. Other pods point to the same value.
	shared *corev1.PodSpec
	// own has the ownFields or the daemonPodFields, in protobuf.
	own []byte
}

// decode joins the pod's two parts.
func (p *storedPod) decode(node string) *corev1.Pod {
	whole := &corev1.Pod{Spec: *p.shared}
	whole.Namespace, whole.Name = p.namespace, p.name
	whole.Spec.NodeName = node
	decodeKept(whole, p.own) // Decoding adds to the fields that are set already.
	return whole
}

// ListPods reads the pods that have not ended, with a client of the core API group.
// If node is not empty, it reads only that node's pods.
func ListPods(ctx context.Context, core rest.Interface, node string) (Pods, error) {
	from := fleet.Source{Client: core, Resource: "pods", FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	if node != "" {
		from.FieldSelector += ",spec.nodeName=" + node
	}
	l := podLister{pods: Pods{}, specs: map[string]*corev1.PodSpec{}}
	if err := fleet.EachEncoded[corev1.Pod](ctx, from, l.add); err != nil {
		return nil, err
	}
	return l.pods, nil
}

// podLister collects the pods of one list. It has only maps, so its methods can change it through a copy.
type podLister struct {
	pods Pods
	// specs maps the encoded shared fields of each workload to their decoded form.
	specs map[string]*corev1.PodSpec
}

func (l podLister) add(data []byte) error {
	identity, err := podIdentity.Decode(data)
	if err != nil {
		return err
	}
	added := storedPod{namespace: identity.Namespace, name: identity.Name}
	fields := ownFields
	if owner := metav1.GetControllerOfNoCopy(identity); owner != nil && owner.Kind == "DaemonSet" {
		added.daemonSet = owner.UID
		fields = daemonPodFields
	}
	added.own, err = fields.keep(data)
	if err != nil {
		return err
	}
	added.shared, err = l.sharedSpec(data)
	if err != nil {
		return err
	}
	node := identity.Spec.NodeName
	l.pods[node] = append(l.pods[node], added)
	return nil
}

// sharedSpec returns a pod's shared fields. If an earlier pod had the same, it returns that pod's copy.
func (l podLister) sharedSpec(data []byte) (*corev1.PodSpec, error) {
	shared, err := sharedFields.keep(data)
	if err != nil {
		return nil, err
	}
	if spec := l.specs[string(shared)]; spec != nil {
		return spec, nil
	}
	var first corev1.Pod
	if err := first.Unmarshal(shared); err != nil {
		return nil, err
	}
	spec := first.Spec
	l.specs[string(shared)] = &spec
	return &spec, nil
}

// On returns the pods on a node.
func (p Pods) On(node string) (all []*corev1.Pod) {
	for _, stored := range p[node] {
		all = append(all, stored.decode(node))
	}
	return all
}

// OfDaemonSet returns the pods on a node that a DaemonSet controls.
func (p Pods) OfDaemonSet(node string, daemonSet types.UID) (all []*corev1.Pod) {
	for _, stored := range p[node] {
		if stored.daemonSet != "" && stored.daemonSet == daemonSet {
			all = append(all, stored.decode(node))
		}
	}
	return all
}

// Get returns a pod, or nil if there is none.
func (p Pods) Get(namespace, name string) *corev1.Pod {
	for node, onNode := range p {
		for _, stored := range onNode {
			if stored.name == name && stored.namespace == namespace {
				return stored.decode(node)
			}
		}
	}
	return nil
}
