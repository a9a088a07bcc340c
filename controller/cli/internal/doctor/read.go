package doctor

import (
	"context"
	"fmt"
	"strings"
	"time"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	registration "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/cli/internal/encoded"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
)

// The resources that are read, as kubectl names them.
const (
	nodes        = "nodes"
	pods         = "pods"
	configMaps   = "configmaps"
	secrets      = "secrets"
	services     = "services"
	deployments  = "deployments.apps"
	daemonSets   = "daemonsets.apps"
	webhooks     = "mutatingwebhookconfigurations.admissionregistration.k8s.io"
	policies     = "devicepolicies.nodefit.io"
	agents       = "nodeagents.nodefit.io"
	nodeDevices  = "nodedevices.nodefit.io"
	nodeFeatures = "nodefeatures.nfd.k8s-sigs.io"
	rules        = "nodefeaturerules.nfd.k8s-sigs.io"
	topologies   = "noderesourcetopologies.topology.node.k8s.io"
)

// The labels that the chart sets.
const (
	nameLabel      = "app.kubernetes.io/name"
	releaseLabel   = "app.kubernetes.io/instance"
	componentLabel = "app.kubernetes.io/component"
)

// facts are the objects that were read from the cluster. A pointer is nil if there is no such object.
type facts struct {
	Target
	now time.Time
	// unreadable maps each resource that could not be read to the reason.
	unreadable map[string]Finding
	// withoutCRD lists the resources whose CRD is missing.
	withoutCRD []string
	// faults maps a resource to its objects that could not be decoded in full.
	faults map[string][]fleet.DecodeError

	nodes    []*nodeInfo
	policies []*v1alpha1.DevicePolicy
	agents   []*v1alpha1.NodeAgent
	setups   []*devices.Setup
	rules    []*nfd.NodeFeatureRule

	daemonSet      *appsv1.DaemonSet
	controllerPods []*corev1.Pod
	gatedPods      []string // as <namespace>/<name>
	nfdPods        []nfdPod
	// brake is the ConfigMap of the limit on mass removals.
	brake *corev1.ConfigMap

	webhooks *registration.MutatingWebhookConfiguration
	secret   *corev1.Secret
	service  *corev1.Service
}

// nodeInfo is one Node, with its reports and the pods on it that the checks need.
type nodeInfo struct {
	*corev1.Node
	// offline is true if the node's kubelet is silent.
	offline bool
	// pod is nodefit's own pod on the node, and setupPod is the pod of nodefit-setup.
	pod, setupPod *corev1.Pod
	// devices is nil, and hasFeatures false, if the report is missing or is left over from an earlier Node.
	// leftOver is true in the second case.
	devices               *v1alpha1.NodeDevices
	hasFeatures, leftOver bool
	// users are the pods that request an extended resource. plugins are the pods of other device plugins.
	users   []user
	plugins []*plugin
}

// reader gathers facts. A missing or forbidden resource is recorded as a fact; any other error ends the reading.
type reader struct {
	client.Reader
	clients fleet.Clients
	*facts
	nodesByName map[string]*nodeInfo
	err         error
}

func read(ctx context.Context, c client.Reader, clients fleet.Clients, target Target, now time.Time) (*facts, error) {
	f := &facts{Target: target, now: now, unreadable: map[string]Finding{}, faults: map[string][]fleet.DecodeError{}}
	r := &reader{Reader: c, clients: clients, facts: f, nodesByName: map[string]*nodeInfo{}}
	for _, step := range []func(context.Context){r.readNodes, r.readInstall, r.readObjects, r.readSetups, r.readPods, r.readWebhook} {
		step(ctx)
		if r.err != nil {
			return nil, r.err
		}
	}
	return r.facts, nil
}

// recordError records the error, if any, from reading a resource. Once r.err is set, it ignores further errors.
func (r *reader) recordError(resource string, err error) {
	switch {
	case err == nil || r.err != nil:
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		r.withoutCRD = append(r.withoutCRD, resource)
		r.unreadable[resource] = Finding{Status: Unknown, Problem: "the cluster has no " + resource, Fix: "Install its CRD."}
	case apierrors.IsForbidden(err):
		r.unreadable[resource] = Finding{Status: Unknown, Problem: "you may not read " + resource, Fix: "Run doctor as a user who may."}
	default:
		r.err = fmt.Errorf("read %s: %w", resource, err)
	}
}

type object[O any] interface {
	*O
	client.Object
}

// get returns nil if there is no such object, or it could not be read.
func get[O any, P object[O]](ctx context.Context, r *reader, resource, namespace, name string) P {
	found := P(new(O))
	if err := r.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, found); err != nil {
		r.recordError(resource, client.IgnoreNotFound(err))
		return nil
	}
	return found
}

// each visits the objects of a resource, in one namespace or in all.
func each[O any, P object[O]](ctx context.Context, r *reader, group rest.Interface, resource, namespace string, visit func(P)) {
	plural, _, _ := strings.Cut(resource, ".")
	from := fleet.Source{Client: group, Resource: plural, Namespace: namespace, OnFault: func(fault fleet.DecodeError) {
		r.faults[resource] = append(r.faults[resource], fault)
	}}
	r.recordError(resource, fleet.Each(ctx, from, func(item *O) {
		P(item).SetManagedFields(nil)
		visit(item)
	}))
}

// nodeFields are the fields that the checks look at.
var nodeFields = encoded.Choose[corev1.Node](
	"ObjectMeta.Name", "ObjectMeta.UID", "ObjectMeta.Labels", "Spec.Taints",
	"Status.Capacity", "Status.Conditions.Type", "Status.Conditions.Status", "Status.NodeInfo.KubeletVersion",
)

func (r *reader) readNodes(ctx context.Context) {
	err := nodeFields.Each(ctx, fleet.Source{Client: r.clients.Core, Resource: nodes}, func(n *corev1.Node) {
		info := &nodeInfo{Node: n, offline: node.NewState(n).Offline}
		r.nodesByName[n.Name] = info
		r.nodes = append(r.nodes, info)
	})
	r.recordError(nodes, err)
}

func (r *reader) readInstall(ctx context.Context) {
	if r.Controller == nil { // Tell a missing controller from a missing right to list Deployments.
		r.recordError(deployments, r.List(ctx, &appsv1.DeploymentList{}, client.InNamespace(r.Namespace), client.Limit(1)))
	}
	each(ctx, r, r.clients.Apps, daemonSets, r.Namespace, func(d *appsv1.DaemonSet) {
		if r.isOurs(d, "node") {
			r.daemonSet = d
		}
	})
}

// isOurs reports whether an object is a component of this installation, rather than of another.
func (f *facts) isOurs(object metav1.Object, component string) bool {
	labels := object.GetLabels()
	isComponent := labels[nameLabel] == "nodefit" && labels[componentLabel] == component
	if !isComponent || object.GetNamespace() != f.Namespace {
		return false
	}
	return f.Controller == nil || labels[releaseLabel] == f.Controller.Labels[releaseLabel]
}

func (r *reader) readObjects(ctx context.Context) {
	each(ctx, r, r.clients.Nodefit, policies, "", func(o *v1alpha1.DevicePolicy) { r.policies = append(r.policies, o) })
	each(ctx, r, r.clients.Nodefit, agents, "", func(o *v1alpha1.NodeAgent) { r.agents = append(r.agents, o) })
	each(ctx, r, r.clients.Nodefit, nodeDevices, "", func(report *v1alpha1.NodeDevices) {
		if info := r.nodeOf(report); info != nil {
			report.Status.Hardware = cordoned(report.Status.Hardware)
			info.devices = report
		}
	})
	if !r.WithFeatures {
		return
	}

	each(ctx, r, r.clients.NFD, nodeFeatures, r.Namespace, func(report *metav1.PartialObjectMetadata) {
		if info := r.nodeOf(report); info != nil {
			info.hasFeatures = true
		}
	})
	each(ctx, r, r.clients.NFD, rules, "", func(o *nfd.NodeFeatureRule) { r.rules = append(r.rules, o) })
	r.brake = get[corev1.ConfigMap](ctx, r, configMaps, r.Namespace, r.BrakeName())
	if r.WithTopology {
		// Read only to find out whether the CRD is installed.
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(nrt.SchemeGroupVersion.WithKind("NodeResourceTopologyList"))
		r.recordError(topologies, r.List(ctx, &list, client.Limit(1)))
	}
}

// cordoned returns the cordoned hardware, which is all that the checks need.
func cordoned(all []v1alpha1.Hardware) (kept []v1alpha1.Hardware) {
	for _, h := range all {
		if h.Cordon != "" {
			kept = append(kept, h)
		}
	}
	return kept
}

// nodeOf returns the node that a report describes, or nil. If the report is from an earlier Node of that name,
// it sets the node's leftOver and returns nil.
func (r *reader) nodeOf(report metav1.Object) *nodeInfo {
	info := r.nodesByName[report.GetName()]
	if info != nil && !fleet.Describes(report, info) {
		info.leftOver = true
		return nil
	}
	return info
}

func (r *reader) readWebhook(ctx context.Context) {
	name := r.WebhookName()
	r.webhooks = get[registration.MutatingWebhookConfiguration](ctx, r, webhooks, "", name)
	if r.Webhook != nil {
		r.secret = get[corev1.Secret](ctx, r, secrets, r.Namespace, name)
		r.service = get[corev1.Service](ctx, r, services, r.Namespace, r.WebhookService())
	}
}
