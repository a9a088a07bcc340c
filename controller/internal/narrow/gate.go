package narrow

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Gated reports whether a pod's spec has the named scheduling gate.
func Gated(spec *corev1.PodSpec, name string) bool {
	return slices.Contains(spec.SchedulingGates, corev1.PodSchedulingGate{Name: name})
}

// Gate adds a scheduling gate. The API server allows that only while a pod is being created.
func (e *Edit) Gate(name string) {
	if !Gated(e.spec, name) {
		push(e, "/schedulingGates", &e.spec.SchedulingGates, corev1.PodSchedulingGate{Name: name})
	}
}

// Annotate sets an annotation in meta, the metadata of the pod or template that the spec belongs to.
func (e *Edit) Annotate(meta *metav1.ObjectMeta, key, value string) {
	// An Edit's paths are relative to its root, which is the spec. So continue the patch with an Edit that is rooted at the metadata
	// beside it: /spec/template/spec becomes /spec/template/metadata.
	metadataEdit := Edit{root: strings.TrimSuffix(e.root, "spec") + "metadata", patch: e.patch}
	if len(meta.Annotations) == 0 {
		set(&metadataEdit, "/annotations", &meta.Annotations, map[string]string{key: value})
	} else if old, present := meta.Annotations[key]; !present || old != value {
		meta.Annotations[key] = value
		record(&metadataEdit, "/annotations/"+pointerEscaper.Replace(key), value)
	}
	e.patch = metadataEdit.patch
}
