package adopt

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Kinds are the kinds of workload.
var Kinds = []schema.GroupVersionKind{
	appsv1.SchemeGroupVersion.WithKind("Deployment"),
	appsv1.SchemeGroupVersion.WithKind("StatefulSet"),
	appsv1.SchemeGroupVersion.WithKind("DaemonSet"),
	appsv1.SchemeGroupVersion.WithKind("ReplicaSet"),
	batchv1.SchemeGroupVersion.WithKind("CronJob"),
	batchv1.SchemeGroupVersion.WithKind("Job"),
	corev1.SchemeGroupVersion.WithKind("ReplicationController"),
	corev1.SchemeGroupVersion.WithKind("Pod"),
}

// Workload is an object that has a pod's spec.
type Workload struct {
	// Object is the workload's manifest.
	Object *unstructured.Unstructured
	// Namespace is where the workload runs, which a manifest may leave out.
	Namespace string
	// Live is the object in the cluster, or nil.
	Live *unstructured.Unstructured

	// typed is Object in its Go type. Pod points into it.
	typed runtime.Object
	Pod   *corev1.PodSpec
}

func (w *Workload) String() string {
	return strings.ToLower(w.Object.GetKind()) + "/" + w.name()
}

func (w *Workload) name() string {
	if name := w.Object.GetName(); name != "" {
		return name
	}
	return w.Object.GetGenerateName()
}

// Read returns the workloads among some documents, and a note on each other document that seems to have a hostPath under /dev.
func Read(documents []*yamlfile.Document) (workloads []*Workload, notes []string, err error) {
	var errs []error
	for _, document := range documents {
		tree, err := document.Tree()
		if err != nil {
			errs = append(errs, err)
			continue
		}
		data, err := yaml.Marshal(inBlockStyle(tree)) // This is the document as text again, with its aliases expanded.
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", document.File(), err)
		}
		w, err := decode(document, data)
		switch {
		case err != nil:
			errs = append(errs, err)
		case w != nil:
			workloads = append(workloads, w)
		case strings.Contains(string(data), "hostPath") && strings.Contains(string(data), "/dev"):
			notes = append(notes, document.Refuse("", "is skipped, although it has a hostPath: it is not a workload of Kubernetes' own kinds").Error())
		}
	}
	return workloads, notes, errors.Join(errs...)
}

// inBlockStyle switches a tree to block style. In flow style, the YAML library would write an empty value as a string.
func inBlockStyle(node *yaml.Node) *yaml.Node {
	node.Style &^= yaml.FlowStyle
	for _, child := range node.Content {
		inBlockStyle(child)
	}
	return node
}

// decode returns the workload in a document, or nil for another kind. It decodes twice: into the kind's Go type, to check and read
// the workload, and into an untyped object, to edit and print it. data is the document's text, with its aliases expanded.
func decode(document *yamlfile.Document, data []byte) (*Workload, error) {
	given := schema.FromAPIVersionAndKind(document.Text("apiVersion"), document.Text("kind"))
	i := slices.IndexFunc(Kinds, func(kind schema.GroupVersionKind) bool { return kind.Kind == given.Kind })
	isCustomResource := strings.Contains(given.Group, ".") // A CRD's group must have a dot, and apps and batch have none.
	if i < 0 || isCustomResource {
		return nil, nil
	}
	if given != Kinds[i] {
		return nil, document.Refuse("apiVersion", "must be "+Kinds[i].GroupVersion().String())
	}
	typed, err := scheme.Scheme.New(given)
	if err != nil {
		return nil, err
	}
	if err := document.Decode(typed); err != nil {
		return nil, err
	}
	// The manifest is read as kubectl reads it, so that what is printed means the same.
	object := &unstructured.Unstructured{}
	if err := kubeyaml.Unmarshal(data, object); err != nil {
		return nil, document.Refuse("", err.Error())
	}
	w := newWorkload(object, typed)
	if len(w.Pod.Containers) == 0 {
		return nil, document.Refuse(strings.Join(w.podPath(), ".")+".containers",
			"is required: for a Kustomize patch, adopt what kubectl kustomize prints")
	}
	return w, nil
}

// FromCluster returns the workload for an object of one of [Kinds].
func FromCluster(live *unstructured.Unstructured) (*Workload, error) {
	typed, err := scheme.Scheme.New(live.GroupVersionKind())
	if err != nil {
		return nil, err
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(live.Object, typed); err != nil {
		return nil, err
	}
	w := newWorkload(live.DeepCopy(), typed)
	w.Live = live
	return w, nil
}

func newWorkload(object *unstructured.Unstructured, typed runtime.Object) *Workload {
	w := &Workload{Object: object, Namespace: object.GetNamespace(), typed: typed, Pod: &corev1.PodSpec{}}
	switch typed := typed.(type) {
	case *appsv1.Deployment:
		w.Pod = &typed.Spec.Template.Spec
	case *appsv1.StatefulSet:
		w.Pod = &typed.Spec.Template.Spec
	case *appsv1.DaemonSet:
		w.Pod = &typed.Spec.Template.Spec
	case *appsv1.ReplicaSet:
		w.Pod = &typed.Spec.Template.Spec
	case *batchv1.CronJob:
		w.Pod = &typed.Spec.JobTemplate.Spec.Template.Spec
	case *batchv1.Job:
		w.Pod = &typed.Spec.Template.Spec
	case *corev1.ReplicationController:
		if typed.Spec.Template != nil {
			w.Pod = &typed.Spec.Template.Spec
		}
	case *corev1.Pod:
		w.Pod = &typed.Spec
	}
	return w
}

// podPath returns the keys that lead to the pod's spec.
func (w *Workload) podPath() []string {
	switch w.typed.(type) {
	case *corev1.Pod:
		return []string{"spec"}
	case *batchv1.CronJob:
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	}
	return []string{"spec", "template", "spec"}
}

// IsDaemonSet reports whether the workload is a DaemonSet, and so runs on every node that it selects.
func (w *Workload) IsDaemonSet() bool { return w.Object.GetKind() == "DaemonSet" }

// Owns reports whether a pod in its namespace is the workload's.
func (w *Workload) Owns(pod *corev1.Pod) bool {
	var selector *metav1.LabelSelector
	switch typed := w.typed.(type) {
	case *appsv1.Deployment:
		selector = typed.Spec.Selector
	case *appsv1.StatefulSet:
		selector = typed.Spec.Selector
	case *appsv1.DaemonSet:
		selector = typed.Spec.Selector
	case *corev1.Pod:
		return pod.Name == typed.Name
	case *batchv1.CronJob: // A Job's name is the CronJob's name followed by the time.
		owner := metav1.GetControllerOf(pod)
		return owner != nil && owner.Kind == "Job" && strings.TrimRight(owner.Name, "0123456789") == typed.Name+"-"
	default:
		owner := metav1.GetControllerOf(pod)
		return owner != nil && owner.Kind == w.Object.GetKind() && owner.Name == w.name()
	}
	matcher, err := metav1.LabelSelectorAsSelector(selector)
	return err == nil && matcher.Matches(labels.Set(pod.Labels))
}

// replicas returns how many of the workload's pods run at once. For a DaemonSet, it returns the count on each node.
func (w *Workload) replicas() int {
	countFields := [][]string{{"spec", "replicas"}, {"spec", "parallelism"}, {"spec", "jobTemplate", "spec", "parallelism"}}
	for _, field := range countFields {
		if n, _, _ := unstructured.NestedInt64(w.Object.Object, field...); n > 1 {
			return int(n)
		}
	}
	return 1
}

// A container is one of a pod's containers, with its place in the spec.
type container struct {
	*corev1.Container
	// list is initContainers or containers.
	list  string
	index int
}

const initContainers = "initContainers"

func (w *Workload) containers() (all []container) {
	for i := range w.Pod.InitContainers {
		all = append(all, container{&w.Pod.InitContainers[i], initContainers, i})
	}
	for i := range w.Pod.Containers {
		all = append(all, container{&w.Pod.Containers[i], "containers", i})
	}
	return all
}

func (c container) isPrivileged() bool {
	return c.SecurityContext != nil && c.SecurityContext.Privileged != nil && *c.SecurityContext.Privileged
}

// endsFirst reports whether c is an init container that ends before the next container starts, and passes its devices on. An init container
// with a restartPolicy is a sidecar, which keeps running.
func (c container) endsFirst() bool { return c.list == initContainers && c.RestartPolicy == nil }

// propagatesMounts reports whether c has a mount that Kubernetes allows only to a privileged container.
func (c container) propagatesMounts() bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool {
		return m.MountPropagation != nil && *m.MountPropagation == corev1.MountPropagationBidirectional
	})
}
