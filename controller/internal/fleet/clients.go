package fleet

import (
	"errors"

	registration "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// topologyVersion is the API version of NodeResourceTopology. It is spelled out here, because importing that kind's Go types would add a
// megabyte, and the controller reads only its metadata.
var topologyVersion = schema.GroupVersion{Group: "topology.node.k8s.io", Version: "v1alpha2"}

// Clients has a client for each API group. None needs discovery.
type Clients struct {
	Core, Apps, Admission, Coordination, NFD, Topology, Resource, Nodefit rest.Interface
	// Metadata reads objects of any group without their content.
	Metadata metadata.Interface
}

// NewClients returns clients with no rate limit of their own: the number of workers
// bounds the requests in flight, and the API server's flow control does the rest.
func NewClients(config *rest.Config) (Clients, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), registration.AddToScheme(scheme),
		resourcev1.AddToScheme(scheme), nfd.AddToScheme(scheme), v1alpha1.AddToScheme(scheme),
		coordinationv1.AddToScheme(scheme)); err != nil {
		return Clients{}, err
	}
	metav1.AddToGroupVersion(scheme, topologyVersion)
	config = rest.CopyConfig(config)
	config.QPS = -1 // This turns the rate limit off.
	transport, err := rest.HTTPClientFor(config)
	if err != nil {
		return Clients{}, err
	}
	client := func(path string, version schema.GroupVersion, contentType string) (rest.Interface, error) {
		c := rest.CopyConfig(config)
		c.APIPath, c.GroupVersion, c.ContentType = path, &version, contentType
		c.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
		return rest.RESTClientForConfigAndClient(c, transport)
	}

	var c Clients
	var errs [9]error
	c.Core, errs[0] = client("/api", corev1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.NFD, errs[1] = client("/apis", nfd.SchemeGroupVersion, runtime.ContentTypeJSON)
	c.Nodefit, errs[2] = client("/apis", v1alpha1.GroupVersion, runtime.ContentTypeJSON)
	c.Apps, errs[3] = client("/apis", appsv1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.Admission, errs[4] = client("/apis", registration.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.Topology, errs[5] = client("/apis", topologyVersion, runtime.ContentTypeJSON)
	c.Metadata, errs[6] = metadata.NewForConfigAndClient(config, transport)
	c.Resource, errs[7] = client("/apis", resourcev1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	c.Coordination, errs[8] = client("/apis", coordinationv1.SchemeGroupVersion, runtime.ContentTypeProtobuf)
	return c, errors.Join(errs[:]...)
}
