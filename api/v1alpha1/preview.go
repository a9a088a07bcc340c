package v1alpha1

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
)

const (
	// PreviewLifetime is how long after its creation a Preview expires. Nodes then ignore it, and anybody may delete it.
	PreviewLifetime = 10 * time.Minute
	// MaxProposals is how many objects of each kind a Preview may have.
	MaxProposals = 256
)

// Preview asks nodes what a change of DevicePolicies and HostSetups would do. It
// changes nothing. Each node answers once, in its NodeDevices. kubectl nodefit plan
// creates it, and deletes it again.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster
type Preview struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec PreviewSpec `json:"spec"`
}

// Expiry returns when the Preview expires.
func (p *Preview) Expiry() time.Time { return p.CreationTimestamp.Add(PreviewLifetime) }

// PreviewSpec is the change, and the nodes to ask about it.
type PreviewSpec struct {
	// NodeSelectors are label selectors, as kubectl takes them. A node answers if any of them selects it.
	// +kubebuilder:validation:MaxItems=2048
	// +listType=atomic
	NodeSelectors []string `json:"nodeSelectors"`

	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=map
	// +listMapKey=name
	DevicePolicies []Proposal `json:"devicePolicies,omitempty"`

	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=map
	// +listMapKey=name
	HostSetups []Proposal `json:"hostSetups,omitempty"`

	// AllowModules are the modules that nodefit-setup will be allowed to load, on a node where it does not run yet.
	// +optional
	// +kubebuilder:validation:MaxItems=1024
	// +listType=atomic
	AllowModules []string `json:"allowModules,omitempty"`
}

// Asks reports whether a node with these labels is to answer. A selector that cannot be parsed selects no node.
func (s *PreviewSpec) Asks(node labels.Labels) bool {
	for _, text := range s.NodeSelectors {
		if selector, err := labels.Parse(text); err == nil && selector.Matches(node) {
			return true
		}
	}
	return false
}

// Proposal is an object as it would be.
type Proposal struct {
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Name string `json:"name"`

	// Spec is unset if the object would be deleted. The nodes validate it.
	// +optional
	// +kubebuilder:pruning:PreserveUnknownFields
	Spec *runtime.RawExtension `json:"spec,omitempty"`
}

// PreviewAnswer is what a Preview would do on one node.
type PreviewAnswer struct {
	// UID is the Preview's.
	UID types.UID `json:"uid"`

	// Problem says why the node cannot tell. The other fields are then empty.
	// +optional
	Problem string `json:"problem,omitempty"`

	// Resources are those that would be new or different, as they would be reported.
	// +optional
	// +listType=atomic
	Resources []Resource `json:"resources,omitempty"`

	// Removed names the resources that no policy would serve any more.
	// +optional
	// +listType=atomic
	Removed []string `json:"removed,omitempty"`

	// Steps are the changes to the host, in the order in which they would begin.
	// +optional
	// +listType=atomic
	Steps []SetupStep `json:"steps,omitempty"`

	// Refusals describe what the node would refuse, and does not refuse now.
	// +optional
	// +listType=atomic
	Refusals []string `json:"refusals,omitempty"`

	// Notes say why something else would have no effect.
	// +optional
	// +listType=atomic
	Notes []string `json:"notes,omitempty"`
}

// SetupStep is one change to a host.
type SetupStep struct {
	// Setups names the HostSetups that want it, or whose work it undoes.
	// +listType=atomic
	Setups []string `json:"setups"`

	// Change describes it.
	Change string `json:"change"`

	// WaitsFor describes the holders that would have to go first.
	// +optional
	WaitsFor string `json:"waitsFor,omitempty"`
}

// PreviewList is a list of Previews.
//
// +kubebuilder:object:root=true
type PreviewList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Preview `json:"items"`
}
