package fleet

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/internal/kubename"
)

// newDaemonSet returns a copy of a DaemonSet with little more than the fields that say where its pods may run. That saves memory, since
// every DaemonSet in the cluster is cached, and few have to do with nodefit.
func newDaemonSet(d *appsv1.DaemonSet) *appsv1.DaemonSet {
	return &appsv1.DaemonSet{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: d.Namespace, Name: d.Name, UID: d.UID, ResourceVersion: d.ResourceVersion, Generation: d.Generation,
			DeletionTimestamp: d.DeletionTimestamp, Labels: ownKeys(d.Labels), Annotations: ownKeys(d.Annotations),
		},
		Spec: appsv1.DaemonSetSpec{Selector: d.Spec.Selector, Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: ownKeys(d.Spec.Template.Labels)},
			Spec:       placement(&d.Spec.Template.Spec),
		}},
	}
}

// placement returns a spec's scheduling constraints, and what is needed to look up its images. The constraints are kept whole,
// because patches are computed from them.
func placement(spec *corev1.PodSpec) corev1.PodSpec {
	return corev1.PodSpec{
		NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		SchedulingGates: spec.SchedulingGates, HostNetwork: spec.HostNetwork, OS: spec.OS,
		InitContainers: images(spec.InitContainers), Containers: images(spec.Containers),
		ServiceAccountName: spec.ServiceAccountName, ImagePullSecrets: spec.ImagePullSecrets,
	}
}

func images(containers []corev1.Container) (reduced []corev1.Container) {
	for _, c := range containers {
		reduced = append(reduced, corev1.Container{Image: c.Image, ImagePullPolicy: c.ImagePullPolicy})
	}
	return reduced
}

// ownKeys returns the labels or annotations under nodefit's domain. It makes a new map, since deleting from a map does not shrink it.
func ownKeys(all map[string]string) map[string]string {
	own := map[string]string{}
	for key, value := range all {
		if kubename.IsOwnKey(key) {
			own[key] = value
		}
	}
	return own
}
