package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/nodefit/nodefit/api/policy"
)

// DeviceLabelPrefix, followed by a policy's name, is the label of the nodes that
// list devices of that policy, healthy or not.
const DeviceLabelPrefix = "device.nodefit.io/"

// Condition types of a DevicePolicy and of a NodeAgent.
const (
	// ConditionAccepted is true when a policy is valid and no node has refused it, or
	// an agent is valid and its DaemonSet selects on its label.
	ConditionAccepted = "Accepted"
	// ConditionReady is true when a policy is accepted, has devices, and all are
	// healthy; or an agent is accepted, wanted somewhere, and ready wherever it is wanted.
	ConditionReady = "Ready"
	// ConditionExtendedResource is set on a policy with api: DRA. It is true when a pod
	// can request the resource by name, without a ResourceClaim.
	ConditionExtendedResource = "ExtendedResource"
	// ConditionRestricted is set on a policy whose resource is only for some namespaces. Its message lists them.
	ConditionRestricted = "Restricted"
)

// DevicePolicy advertises hardware as an extended resource.
//
// It is cluster-scoped. Nodes that list one of its devices, healthy or not, get the label `device.nodefit.io/<name>=true`.
// docs/device-policy.md has an example.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=devpol,categories=nodefit
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name becomes part of a label, so it may have at most 63 characters"
// +kubebuilder:printcolumn:name="Resource",type=string,JSONPath=`.status.resourceName`
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Devices",type=integer,JSONPath=`.status.devices`
// +kubebuilder:printcolumn:name="Healthy",type=integer,JSONPath=`.status.healthy`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type DevicePolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec policy.Spec `json:"spec"`
	// +optional
	Status DevicePolicyStatus `json:"status,omitzero"`
}

// NodeSelector returns the selector for the nodes that serve the policy.
func (p *DevicePolicy) NodeSelector() (labels.Selector, error) {
	return labelSelector(p.Spec.NodeSelector)
}

// labelSelector compiles a selector. A nil one selects every node.
func labelSelector(s *policy.Selector) (labels.Selector, error) {
	if s == nil {
		return labels.Everything(), nil
	}
	selector := metav1.LabelSelector{MatchLabels: s.MatchLabels}
	for _, r := range s.MatchExpressions {
		selector.MatchExpressions = append(selector.MatchExpressions, metav1.LabelSelectorRequirement{
			Key: r.Key, Operator: metav1.LabelSelectorOperator(r.Operator), Values: r.Values,
		})
	}
	return metav1.LabelSelectorAsSelector(&selector)
}

// DevicePolicyStatus sums up the nodes' reports. Every node watches it, so it is
// written at most every 10 seconds, or at once when the policy becomes Ready.
//
// Its conditions are:
//
//   - `Accepted`, which is false with the reason `Invalid` or `RefusedByNodes`. A node that refuses an edit goes on serving the
//     last good version.
//   - `Ready`, which is false with either of those reasons, or with one of those below.
//   - `ExtendedResource`, with `api: DRA`: see docs/reference/claims.md#pods-without-a-claim.
//   - `Restricted`, whose message lists the namespaces that may use the resource.
//
// `Ready` has these reasons of its own:
//
//   - `NoDevices`: no node has a device.
//   - `UnhealthyDevices`: a device is unhealthy.
//   - `WrongHardware`: a container can reach hardware that is not its own.
//   - `NotRegistered`: a node has devices, but the resource is not registered with its kubelet.
type DevicePolicyStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// ResourceName is what pods request.
	// +optional
	ResourceName string `json:"resourceName,omitempty"`

	// DeviceClass is what claims name. It is set with api: DRA.
	// +optional
	DeviceClass string `json:"deviceClass,omitempty"`

	// Nodes counts the nodes that list at least one device.
	// +optional
	Nodes int32 `json:"nodes"`

	// Devices counts the devices on all nodes, however many shares each has.
	// +optional
	Devices int32 `json:"devices"`

	// Healthy counts those of `devices` that can be handed out.
	// +optional
	Healthy int32 `json:"healthy"`

	// Notes are a few of the nodes' remarks, such as paths that another policy
	// serves too, or devices that another policy took.
	// +optional
	// +listType=atomic
	Notes []string `json:"notes,omitempty"`

	// Conditions are Accepted and Ready; with api: DRA, ExtendedResource; and with namespaces, Restricted.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// DevicePolicyList is a list of DevicePolicies.
//
// +kubebuilder:object:root=true
type DevicePolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []DevicePolicy `json:"items"`
}
