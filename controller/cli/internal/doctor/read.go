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
	target Target // the installation of nodefit that is being checked
	now    time.Time
	// unreadable maps each resource that could not be read to the reason.
	unreadable map[string]Finding
	// withoutCRD lists the resources whose CRD is missing.
	withoutCRD []string
	// decodeErrors maps a resource to its objects that could not be decoded in full.
	decodeErrors map[string][]fleet.DecodeError

	nodes    []*nodeInfo
	policies []*v1alpha1.DevicePolicy
	agents   []*v1alpha1.NodeAgent
	setups   []*devices.Setup
	rules    []*nfd.NodeFeatureRule

	daemonSet      *appsv1.DaemonSet
	controllerPods []*corev1.Pod
	// gatedPods are the pods that wait behind nodefit's scheduling gate, as <namespace>/<name>.
	gatedPods []string
	// nfdPods are the pods of Node Feature Discovery.
	nfdPods []nfdPod
	// brake is the ConfigMap in which the controller records whether its limit on mass removals from Nodes is in force.
	brake *corev1.ConfigMap

	// These three belong to the webhook. The Secret and the Service are read only if the webhook is turned on.
	webhooks *registration.MutatingWebhookConfiguration
	secret   *corev1.Secret
	service  *corev1.Service
}

// nodeInfo is one Node, with its reports and the pods on it that the checks need.
type nodeInfo struct {
	*corev1.Node
	// offline is true if the node's kubelet has stopped reporting to the API server.
	offline bool
	// nodePod runs nodefit's plugin and companion on the node, and setupPod runs nodefit-setup.
	nodePod, setupPod *corev1.Pod

	// nodeDevices and hasNodeFeature describe the node's two reports. A report that an earlier Node of the same name
	// left behind counts as missing, and sets hasLeftOverReport.
	nodeDevices       *v1alpha1.NodeDevices
	hasNodeFeature    bool
	hasLeftOverReport bool

	// requesters are the pods that request an extended resource.
	requesters []requester
	// plugins are the pods of other device plugins.
	plugins []*plugin
}

// reader gathers facts. A missing or forbidden resource is recorded as a fact; any other error ends the reading.
type reader struct {
	client  client.Reader
	clients fleet.Clients
	target  Target

	facts       *facts
	nodesByName map[string]*nodeInfo
	err         error
}

// read fetches everything that the checks need, so that the checks themselves make no requests.
func read(ctx context.Context, c client.Reader, clients fleet.Clients, target Target, now time.Time) (*facts, error) {
	f := &facts{target: target, now: now, unreadable: map[string]Finding{}, decodeErrors: map[string][]fleet.DecodeError{}}
	r := &reader{client: c, clients: clients, target: target, facts: f, nodesByName: map[string]*nodeInfo{}}
	steps := []func(context.Context){r.readNodes, r.readInstall, r.readObjects, r.readSetups, r.readPods, r.readWebhook}
	for _, step := range steps {
		step(ctx)
		if r.err != nil {
			return nil, r.err
		}
	}
	return r.facts, nil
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
		r.facts.nodes = append(r.facts.nodes, info)
	})
	r.recordError(nodes, err)
}

func (r *reader) readInstall(ctx context.Context) {
	if r.target.Controller == nil {
		// No Deployment of the controller was found. It may be hidden from a user who may not list Deployments, so try a list to find out.
		r.recordError(deployments, r.client.List(ctx, &appsv1.DeploymentList{}, client.InNamespace(r.target.Namespace), client.Limit(1)))
	}
	each(ctx, r, r.clients.Apps, daemonSets, r.target.Namespace, func(d *appsv1.DaemonSet) {
		if r.target.isOurs(d, "node") {
			r.facts.daemonSet = d
		}
	})
}

// isOurs reports whether an object is a component of this installation, rather than of another.
func (t *Target) isOurs(object metav1.Object, component string) bool {
	labels := object.GetLabels()
	isComponent := labels[nameLabel] == "nodefit" && labels[componentLabel] == component
	if !isComponent || object.GetNamespace() != t.Namespace {
		return false
	}
	return t.Controller == nil || labels[releaseLabel] == t.Controller.Labels[releaseLabel]
}

// readObjects reads nodefit's custom resources other than HostSetups, the nodes' reports among them, and the brake's ConfigMap.
func (r *reader) readObjects(ctx context.Context) {
	each(ctx, r, r.clients.Nodefit, policies, "", func(o *v1alpha1.DevicePolicy) { r.facts.policies = append(r.facts.policies, o) })
	each(ctx, r, r.clients.Nodefit, agents, "", func(o *v1alpha1.NodeAgent) { r.facts.agents = append(r.facts.agents, o) })
	each(ctx, r, r.clients.Nodefit, nodeDevices, "", func(report *v1alpha1.NodeDevices) {
		if info := r.nodeOf(report); info != nil {
			report.Status.Hardware = cordoned(report.Status.Hardware)
			info.nodeDevices = report
		}
	})
	if !r.target.WithFeatures { // The installation leaves features, rules and the topology to Node Feature Discovery.
		return
	}

	each(ctx, r, r.clients.NFD, nodeFeatures, r.target.Namespace, func(report *metav1.PartialObjectMetadata) {
		if info := r.nodeOf(report); info != nil {
			info.hasNodeFeature = true
		}
	})
	each(ctx, r, r.clients.NFD, rules, "", func(o *nfd.NodeFeatureRule) { r.facts.rules = append(r.facts.rules, o) })
	r.facts.brake = get[corev1.ConfigMap](ctx, r, configMaps, r.target.Namespace, r.target.BrakeName())
	if r.target.WithTopology {
		// Read only to find out whether the CRD is installed.
		var list metav1.PartialObjectMetadataList
		list.SetGroupVersionKind(nrt.SchemeGroupVersion.WithKind("NodeResourceTopologyList"))
		r.recordError(topologies, r.client.List(ctx, &list, client.Limit(1)))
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
// it sets the node's hasLeftOverReport and returns nil.
func (r *reader) nodeOf(report metav1.Object) *nodeInfo {
	info := r.nodesByName[report.GetName()]
	if info != nil && !fleet.Describes(report, info.Node) {
		info.hasLeftOverReport = true
		return nil
	}
	return info
}

func (r *reader) readWebhook(ctx context.Context) {
	name := r.target.WebhookName()
	r.facts.webhooks = get[registration.MutatingWebhookConfiguration](ctx, r, webhooks, "", name)
	if r.target.Webhook != nil {
		r.facts.secret = get[corev1.Secret](ctx, r, secrets, r.target.Namespace, name)
		r.facts.service = get[corev1.Service](ctx, r, services, r.target.Namespace, r.target.WebhookService())
	}
}

// recordError records the error, if any, from reading a resource. Once r.err is set, it ignores further errors.
func (r *reader) recordError(resource string, err error) {
	switch {
	case err == nil || r.err != nil:
	case meta.IsNoMatchError(err) || apierrors.IsNotFound(err):
		r.facts.withoutCRD = append(r.facts.withoutCRD, resource)
		r.facts.unreadable[resource] = Finding{Status: Unknown, Problem: "the cluster has no " + resource, Fix: "Install its CRD."}
	case apierrors.IsForbidden(err):
		r.facts.unreadable[resource] = Finding{Status: Unknown, Problem: "you may not read " + resource, Fix: "Run doctor as a user who may."}
	default:
		r.err = fmt.Errorf("read %s: %w", resource, err)
	}
}

// object is a pointer to O that is a Kubernetes object, such as *corev1.Secret.
type object[O any] interface {
	*O
	client.Object
}

// get reads one object. It returns nil if there is no such object, or it could not be read.
func get[O any, P object[O]](ctx context.Context, r *reader, resource, namespace, name string) P {
	found := P(new(O))
	if err := r.client.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, found); err != nil {
		r.recordError(resource, client.IgnoreNotFound(err))
		return nil
	}
	return found
}

// each visits the objects of a resource in a namespace, or in all namespaces if namespace is empty.
// group is the client for the resource's API group.
func each[O any, P object[O]](ctx context.Context, r *reader, group rest.Interface, resource, namespace string, visit func(P)) {
	plural, _, _ := strings.Cut(resource, ".")
	from := fleet.Source{Client: group, Resource: plural, Namespace: namespace, OnFault: func(fault fleet.DecodeError) {
		r.facts.decodeErrors[resource] = append(r.facts.decodeErrors[resource], fault)
	}}
	r.recordError(resource, fleet.Each(ctx, from, func(item *O) {
		P(item).SetManagedFields(nil)
		visit(item)
	}))
}
