package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nodefit/nodefit/api/policy"
)

// DeviceAccessName is the name of the only DeviceAccess.
const DeviceAccessName = "cluster"

// DeviceAccess gathers the namespaces of all DevicePolicies in one object, so that admission costs the same however many policies there
// are. The controller writes it, and only the chart's ValidatingAdmissionPolicy reads it.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=deviceaccesses
type DeviceAccess struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec DeviceAccessSpec `json:"spec"`
}

// DeviceAccessSpec covers only the resources that are restricted.
//
// +structType=atomic
type DeviceAccessSpec struct {
	// Resources maps each resource to its lists of namespaces.
	// +optional
	Resources map[string]policy.Restrictions `json:"resources,omitempty"`
	// DeviceClasses maps a DeviceClass to its resource, for the restricted resources that are served through DRA.
	// +optional
	DeviceClasses map[string]string `json:"deviceClasses,omitempty"`
}

// DeviceAccessList is a list of DeviceAccesses.
//
// +kubebuilder:object:root=true
type DeviceAccessList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []DeviceAccess `json:"items"`
}
