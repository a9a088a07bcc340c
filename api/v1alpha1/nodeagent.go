package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The keys of a NodeAgent on a Node. Each is followed by the NodeAgent's name.
const (
	// RunLabelPrefix marks the nodes that should run the agent. Its value is "true".
	RunLabelPrefix = "run.nodefit.io/"
	// ReadyLabelPrefix marks the nodes where it is ready. Its value is the variant.
	ReadyLabelPrefix = "ready.nodefit.io/"
	// RestartAnnotationPrefix, with any value, asks for the node's agent pod to be
	// replaced. It is removed once the old pod has gone.
	RestartAnnotationPrefix = "restart.nodefit.io/"
)

const (
	// VariantLabel, on an agent's pod, says which variant it is.
	VariantLabel = "nodefit.io/variant"
	// DefaultVariant is the variant of a pod with no such label, and of workloads that name none.
	DefaultVariant = "true"
)

// NodeAgent runs somebody's DaemonSet where it is wanted, and sends the workloads
// that need it only to nodes where it is ready.
//
// It is cluster-scoped. docs/node-agent.md has an example. On a Node:
//
//   - The label `run.nodefit.io/<name>=true` is there while the agent is wanted. If a node pool set the label in advance, the
//     controller takes it over.
//   - The label `ready.nodefit.io/<name>=<variant>` is there from when the agent's pod is Ready with a container started since the
//     last boot, until the node reboots or the agent is no longer wanted there. The variant is the pod's `nodefit.io/variant`
//     label, or `true`.
//   - The annotation `boot.nodefit.io/<name>` is there to record the container that the controller last saw ready. After a reboot,
//     a pod's status still says Ready for a while, so the controller ignores the recorded container for up to 5 minutes.
//   - The start-up taint is there until the agent is ready or not wanted. If the taint comes back, it is removed again. A taint
//     that several agents share stays until each is ready or not wanted.
//
// Until a new node has reported its hardware, its run label and start-up taint stay as they are, if `nodes` depends on devices, on
// `feature.node.kubernetes.io` labels, or on a label that a rule may set.
//
// Deleting the NodeAgent removes the ready label. The run label stays for as long as any DaemonSet selects on it. An invalid
// NodeAgent leaves run labels and taints as they are, and its ready label still follows the readiness of its pods.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,categories=nodefit
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name.size() <= 63",message="the name becomes part of a label, so it may have at most 63 characters"
// +kubebuilder:printcolumn:name="Wanted",type=integer,JSONPath=`.status.wantToRun`
// +kubebuilder:printcolumn:name="Ready",type=integer,JSONPath=`.status.ready`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type NodeAgent struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec NodeAgentSpec `json:"spec"`
	// +optional
	Status NodeAgentStatus `json:"status,omitzero"`
}

// NodeAgentSpec says where an agent runs, and who needs it.
type NodeAgentSpec struct {
	// DaemonSet is the agent. It should select on run.nodefit.io/<name>, and is never changed.
	DaemonSet DaemonSetReference `json:"daemonSet"`

	// Nodes says where the agent is wanted: on every node that any entry picks. With no entries, it is wanted nowhere.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Nodes []NodeSource `json:"nodes,omitempty"`

	// OnNotReady says what becomes of the ready label when the agent turns unready.
	// The default is Keep.
	// +optional
	OnNotReady OnNotReady `json:"onNotReady,omitempty"`

	// GracePeriod is how long Withdraw waits. The default is 60s.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^(0|([0-9]{1,5}(\.[0-9]{1,9})?(ms|s|m|h)){1,4})$`
	GracePeriod *metav1.Duration `json:"gracePeriod,omitempty"`

	// StartupTaint is the key of a taint that new nodes come with. It is taken off when the agent is ready there, or not wanted. It
	// needs a prefix. Under kubernetes.io and k8s.io, only Cluster Autoscaler's are allowed.
	// +optional
	// +kubebuilder:validation:MaxLength=317
	// +kubebuilder:validation:XValidation:rule="!self.matches('(^|[.])(kubernetes|k8s)[.]io/') || self.contains('.cluster-autoscaler.kubernetes.io/')",message="may not be one of Kubernetes' own taints"
	StartupTaint string `json:"startupTaint,omitempty"`

	// Workloads are the pods that need the agent. By default there are none.
	// +optional
	Workloads *Workloads `json:"workloads,omitempty"`
}

// DaemonSetReference names a DaemonSet.
type DaemonSetReference struct {
	// Namespace is the DaemonSet's.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	Namespace string `json:"namespace"`
	// Name is the DaemonSet's.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// NodeSource is one reason to want an agent on a node.
// +kubebuilder:validation:XValidation:rule="has(self.selector) != has(self.devicePolicy)",message="needs exactly one of selector and devicePolicy"
type NodeSource struct {
	// Selector picks nodes by their labels; {} picks all. It may not use keys under
	// run.nodefit.io or ready.nodefit.io.
	// +optional
	Selector *metav1.LabelSelector `json:"selector,omitempty"`

	// DevicePolicy picks the nodes where that policy has devices, healthy or not.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	DevicePolicy string `json:"devicePolicy,omitempty"`
}

// OnNotReady says what becomes of the ready label when the agent turns unready.
// +kubebuilder:validation:Enum=Keep;Withdraw
type OnNotReady string

const (
	// OnNotReadyKeep leaves the label for the rest of the node's boot.
	OnNotReadyKeep OnNotReady = "Keep"
	// OnNotReadyWithdraw removes it after the grace period. A kubelet that restarts
	// then fails the running pods that require it.
	OnNotReadyWithdraw OnNotReady = "Withdraw"
)

// Workloads are the pods that need an agent, and how they are kept to its nodes.
//
// Both selectors must match. One must be given, unless `steer` is None; {} selects all. A pod that several NodeAgents select needs
// them all. An invalid NodeAgent still steers pods, unless the error is in `workloads`.
//
// Only pods are changed, and only as they are created. Templates stay as they are, so after a workload opts out or nodefit is
// removed, its next pods are not steered. Existing pods keep what the webhook added, so delete those that are Pending. These pods
// are skipped: mirror pods, DaemonSets' pods, pods with a `nodeName`, and all in `kube-system` and nodefit's namespace.
//
// The patch only adds, so fields that nodefit does not know survive. The webhook runs again after others have changed the pod, and
// adds nothing twice. It has no side effects. Under `noPublish` it logs each patch and sends none.
// +kubebuilder:validation:XValidation:rule="has(self.resourceName) == (has(self.steer) && self.steer == 'Resource')",message="resourceName goes with steer: Resource"
// +kubebuilder:validation:XValidation:rule="has(self.namespaceSelector) || has(self.podSelector) || (has(self.steer) && self.steer == 'None')",message="needs a namespaceSelector or a podSelector; {} selects all"
type Workloads struct {
	// NamespaceSelector picks the pods' namespaces. The default is all.
	// +optional
	NamespaceSelector *metav1.LabelSelector `json:"namespaceSelector,omitempty"`

	// PodSelector picks pods by their labels. The default is all.
	// +optional
	PodSelector *metav1.LabelSelector `json:"podSelector,omitempty"`

	// Variant is the label `nodefit.io/variant` that the agent's pod must have. The default is "true".
	// +optional
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$`
	Variant string `json:"variant,omitempty"`

	// Steer says what is added to each pod. The default is Affinity.
	// +optional
	Steer Steer `json:"steer,omitempty"`

	// ResourceName is what pods are made to request under steer: Resource.
	// +optional
	// +kubebuilder:validation:MaxLength=308
	ResourceName string `json:"resourceName,omitempty"`
}

// Steer says how pods are kept to the nodes where an agent is ready.
// +kubebuilder:validation:Enum=Affinity;Resource;None
type Steer string

const (
	// SteerAffinity adds the ready label to each non-empty term of the pod's required node affinity, or as its only term.
	SteerAffinity Steer = "Affinity"
	// SteerResource gives the first container a limit of 1, unless a container asks for the resource already.
	// The agent or a DevicePolicy must advertise it. Neither the ready label nor the variant is used.
	SteerResource Steer = "Resource"
	// SteerNone changes no pod, and relies on the start-up taint.
	SteerNone Steer = "None"
)

// NodeAgentStatus counts nodes by how the DaemonSet stands there.
//
// An untolerated NoExecute taint stops both a new pod and a running one. An untolerated NoSchedule taint, too little of a resource,
// or a host port in use stops only a new pod. DaemonSets' default tolerations count, and the scheduler's verdict on the agent's pod
// gives resources and ports.
//
// `Accepted` is false with the reason `Invalid`, `DaemonSetMissing` or `DaemonSetNotSelecting`. `Ready` is false with any of those,
// `Blocked`, `NoNodes` or `PodsNotReady`.
type NodeAgentStatus struct {
	// ObservedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// WantToRun counts the nodes that the DaemonSet's node name, selector and required affinity pick.
	// +optional
	WantToRun int32 `json:"wantToRun"`

	// ShouldSchedule counts those nodes on which a new pod could start now.
	// +optional
	ShouldSchedule int32 `json:"shouldSchedule"`

	// ShouldContinueRunning counts those nodes on which a pod that is there should stay.
	// +optional
	ShouldContinueRunning int32 `json:"shouldContinueRunning"`

	// Ready counts those nodes on which the agent's pod is ready now.
	// +optional
	Ready int32 `json:"ready"`

	// Blockers are the first ten nodes that lack the agent and cannot start it.
	// +optional
	// +listType=atomic
	Blockers []Blocker `json:"blockers,omitempty"`

	// Conditions are Accepted and Ready.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Blocker is why an agent cannot start on a node.
type Blocker struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// NodeAgentList is a list of NodeAgents.
//
// +kubebuilder:object:root=true
type NodeAgentList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeAgent `json:"items"`
}
