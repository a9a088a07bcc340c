package cluster

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// ExtendedResourceGate is the feature gate that lets a pod ask for a DRA device in its resources.limits, with no claim of its own.
const ExtendedResourceGate = "DRAExtendedResource"

// Request returns a request for one device of nodefit.io/<name>, with the given pairs of attribute and value.
func Request(name string, attributes ...string) resourcev1.DeviceRequest {
	exactly := &resourcev1.ExactDeviceRequest{DeviceClassName: name + ".nodefit.io"}
	for pair := range slices.Chunk(attributes, 2) {
		exactly.Selectors = append(exactly.Selectors, resourcev1.DeviceSelector{
			CEL: &resourcev1.CELDeviceSelector{Expression: fmt.Sprintf(`device.attributes["nodefit.io"].%s == %q`, pair[0], pair[1])},
		})
	}
	return resourcev1.DeviceRequest{Name: name, Exactly: exactly}
}

// NewClaim returns a claim in the namespace default.
func NewClaim(name string, requests ...resourcev1.DeviceRequest) *resourcev1.ResourceClaim {
	return &resourcev1.ResourceClaim{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: name},
		Spec:       resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: requests}},
	}
}

// NewClaimTemplate is [NewClaim] for a template.
func NewClaimTemplate(name string, requests ...resourcev1.DeviceRequest) *resourcev1.ResourceClaimTemplate {
	claim := NewClaim(name, requests...)
	return &resourcev1.ResourceClaimTemplate{ObjectMeta: claim.ObjectMeta, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: claim.Spec}}
}

// UseClaim makes a pod's first container use a claim in place of its resources.
func UseClaim(pod *corev1.PodSpec, name string) {
	use(pod, corev1.PodResourceClaim{ResourceClaimName: &name})
}

// UseClaimTemplate is [UseClaim] for a claim of the pod's own, made from a template.
func UseClaimTemplate(pod *corev1.PodSpec, name string) {
	use(pod, corev1.PodResourceClaim{ResourceClaimTemplateName: &name})
}

// use makes claim the pod's only claim, and the only resource of its first container.
func use(pod *corev1.PodSpec, claim corev1.PodResourceClaim) {
	claim.Name = "devices"
	pod.ResourceClaims = []corev1.PodResourceClaim{claim}
	pod.Containers[0].Resources = corev1.ResourceRequirements{Claims: []corev1.ResourceClaim{{Name: claim.Name}}}
}

// Offered maps each resource to the IDs of its devices in the cluster's ResourceSlices. A device that n containers may hold at once is
// listed n times.
func (c *Cluster) Offered(ctx context.Context) (map[string][]string, error) {
	var list resourcev1.ResourceSliceList
	err := c.Client.List(ctx, &list)
	ids := map[string][]string{}
	for _, slice := range list.Items {
		for _, d := range slice.Spec.Devices {
			resource := *d.Attributes["resource"].StringValue
			ids[resource] = append(ids[resource], *d.Attributes["id"].StringValue)
		}
	}
	return ids, err
}

// WaitForOffered waits until the ResourceSlices have just these devices of a resource.
func (c *Cluster) WaitForOffered(ctx context.Context, name corev1.ResourceName, want ...string) error {
	return testenv.Poll(ctx, Timeout, func() error {
		offered, err := c.Offered(ctx)
		if got := offered[string(name)]; err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the ResourceSlices have %q of %s, want %q", got, name, want)
		}
		return err
	})
}
