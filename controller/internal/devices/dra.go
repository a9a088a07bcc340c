package devices

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// ClassState says how the controller's attempt to write a DeviceClass has turned out. Each resource that is served through DRA gets a
// class. The class names the resource as its extended resource, so that pods can request it without a ResourceClaim.
type ClassState int

// The states.
const (
	// ClassUnknown is for a class that has not been written yet.
	ClassUnknown ClassState = iota
	// ClassForeign means that somebody else's class already has the name.
	ClassForeign
	// ClassForClaimsOnly is for a class from which the API server has dropped the extended resource, because the feature gate is off.
	ClassForClaimsOnly
	// ClassWithExtendedResource is for a class that was stored as it was written.
	ClassWithExtendedResource
)

// ForeignDeviceClass is the reason in a policy's ExtendedResource condition while somebody else's DeviceClass has the name that it needs.
const ForeignDeviceClass = "ForeignDeviceClass"

// DRAResources returns the resources that the node serves through DRA.
func (r *Report) DRAResources() (names []string) {
	for _, res := range r.resources {
		if res.dra {
			names = append(names, res.name)
		}
	}
	return names
}

// SetExtendedResource sets the condition that says whether pods can request a policy's resource without a claim, or removes it if the
// policy is not served through DRA. staleCapacityOn names the nodes that serve the resource through DRA, but still list it in their
// capacity from when a device plugin served it.
func SetExtendedResource(
	status *v1alpha1.DevicePolicyStatus, p *v1alpha1.DevicePolicy, class ClassState, staleCapacityOn []string, now time.Time,
) {
	c := metav1.Condition{
		Type: v1alpha1.ConditionExtendedResource, Status: metav1.ConditionFalse,
		ObservedGeneration: p.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	className := deviceid.Class(status.ResourceName)
	switch {
	case p.Spec.API != policy.DRA:
		meta.RemoveStatusCondition(&status.Conditions, c.Type)
		return
	case class == ClassUnknown:
		c.Status, c.Reason, c.Message = metav1.ConditionUnknown, "NoDeviceClass", "the DeviceClass "+className+" has not been written"
	case class == ClassForeign:
		c.Reason, c.Message = ForeignDeviceClass, "the DeviceClass "+className+" is somebody else's, and is left as it is"
	case class == ClassForClaimsOnly:
		c.Reason = "FeatureGateOff"
		c.Message = "the cluster does not have the feature gate DRAExtendedResource, so pods need a ResourceClaim of the DeviceClass " + className
	case len(staleCapacityOn) > 0:
		c.Reason = "LeftOnNodes"
		c.Message = "the kubelet still lists the device plugin's resource, which hides DRA's in Kubernetes 1.34. It is removed some minutes after " +
			"its last holder has gone, from " + strings.Join(firstFew(slices.Sorted(slices.Values(staleCapacityOn))), ", ")
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Served", "pods can request "+status.ResourceName+", or claim the DeviceClass "+className
	}
	meta.SetStatusCondition(&status.Conditions, c)
}
