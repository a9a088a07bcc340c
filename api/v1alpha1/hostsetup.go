package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/setup"
)

// SetupLabel, with the value "true", marks the nodes that a HostSetup selects, or that have yet to undo one. nodefit-setup runs there.
const SetupLabel = "nodefit.io/setup"

// RestoreAnnotation gives a Node its turn to undo the HostSetups that are deleted or no longer select it. The value lists their names,
// with spaces between them.
const RestoreAnnotation = "nodefit.io/restore"

// HostSetup prepares hosts: it loads modules, makes virtual functions and binds drivers.
//
// It is cluster-scoped. docs/host-setup.md has an example.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nodefit
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name may have at most 63 characters"
// +kubebuilder:printcolumn:name="Nodes",type=integer,JSONPath=`.status.nodes`
// +kubebuilder:printcolumn:name="Applied",type=integer,JSONPath=`.status.applied`
// +kubebuilder:printcolumn:name="Waiting",type=integer,JSONPath=`.status.waiting`
// +kubebuilder:printcolumn:name="Failed",type=integer,JSONPath=`.status.failed`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type HostSetup struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec setup.Spec `json:"spec"`
	// +optional
	Status HostSetupStatus `json:"status,omitzero"`
}

// NodeSelector returns the selector for the nodes to prepare.
func (s *HostSetup) NodeSelector() (labels.Selector, error) {
	return labelSelector(s.Spec.NodeSelector)
}

// HostSetupStatus sums up the nodes' reports, and says whose turn it is.
//
// An edit reaches a few nodes at a time. A node has its turn while the controller lists it in `status.updating`; the others keep
// the version that they have. A node keeps its turn until it reports that it has applied the edit, so a node that waits for pods
// to release devices, or has lost its network, counts against `maxConcurrent`. A node that is down gets its turn when it returns.
//
// A node that fails is listed in `status.stoppedBy`. No other node gets a turn until the failed node has applied the HostSetup,
// whatever is edited.
//
// Nodes also take turns to undo a HostSetup. During that turn, a node has the annotation `nodefit.io/restore`. A link that the host
// has come to use stays up.
//
// This is what a node does when something goes wrong:
//
//   - A bind fails, or the VFs cannot be made. The earlier driver or number of VFs is put back. The node tries three times, a minute
//     apart, and again only after an edit or a reboot.
//   - A write blocks, as while a process outside Kubernetes has a VFIO device open. Only that function is stalled. After two
//     minutes the node counts as failed, until the write returns.
//   - Another program keeps undoing a change. After five repeats, each within an hour of the last, the node gives up and counts as
//     failed.
//   - `nodefit-setup` is killed. It records each change first, so it finishes or undoes the change when it returns.
//   - An edit is invalid, or the API server is down. The node keeps its last good version, even if that edit no longer selects it.
//   - A read of a function is slow. The change waits for it, and the node keeps its turn.
//
// `Accepted` is false, with the field at fault, if the HostSetup is invalid. `Ready` is true once every selected node has applied
// all of it. Otherwise its reason is `RollingOut`, `WaitingForHolders`, `RefusedByNodes`, `Failed`, `NoNodes` or `Invalid`. The
// Events are `SetupApplied`, `SetupWaiting`, `SetupRefused`, `SetupFailed` and `SetupInvalid`. Those about a removal are on the
// Node.
type HostSetupStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// Nodes counts the selected nodes.
	// +optional
	Nodes int32 `json:"nodes"`

	// Applied counts the nodes that have applied all of this generation.
	// +optional
	Applied int32 `json:"applied"`

	// Refused counts the nodes that have applied this generation, except for parts that they refuse.
	// +optional
	Refused int32 `json:"refused"`

	// Waiting counts the nodes on which a change waits for the holders of devices.
	// +optional
	Waiting int32 `json:"waiting"`

	// Failed counts the nodes on which a change has failed. While the count is above 0, no further node gets its turn.
	// +optional
	Failed int32 `json:"failed"`

	// Updating names the nodes whose turn it is. Only these may take up this generation.
	// +optional
	// +listType=atomic
	Updating []string `json:"updating,omitempty"`

	// StoppedBy names the nodes that have failed and have applied no version since. While it names any, no other node gets its turn.
	// +optional
	// +listType=atomic
	StoppedBy []string `json:"stoppedBy,omitempty"`

	// Notes are a few of the nodes' messages: what failed, who is waited for, and what was refused.
	// +optional
	// +listType=atomic
	Notes []string `json:"notes,omitempty"`

	// Conditions are Accepted and Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// NodeSetup is how one HostSetup stands on one node.
type NodeSetup struct {
	// Name is the HostSetup's.
	Name string `json:"name"`

	// UID and Generation are the version that State describes.
	// +optional
	UID types.UID `json:"uid,omitempty"`
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// State is Pending, Applying, Waiting, Applied, Refused or Failed.
	State setup.State `json:"state"`

	// Leaving is true from when the HostSetup is gone or no longer selects the node, until the host is restored.
	// +optional
	Leaving bool `json:"leaving,omitempty"`

	// MaxConcurrent is the HostSetup's, while it is leaving. It limits how many hosts are restored at once.
	// +optional
	MaxConcurrent string `json:"maxConcurrent,omitempty"`

	// Messages give the reasons for the state, the gravest first.
	// +optional
	// +listType=atomic
	Messages []string `json:"messages,omitempty"`
}

// HostSetupList is a list of HostSetups.
//
// +kubebuilder:object:root=true
type HostSetupList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []HostSetup `json:"items"`
}
