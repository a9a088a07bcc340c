package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// AdvertisedAnnotation is where the controller records a Node's device resources, as a JSON object keyed by name. If the installation has
// an instance name, that name comes first in the annotation's key.
const AdvertisedAnnotation = "nodefit.io/device-advertised"

// NodeDevices is one node's report of what it advertises. It is named after the
// Node, owned by it, and written by the companion there.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=nodedevices,singular=nodedevice,shortName=nodedev,categories=nodefit
// +kubebuilder:printcolumn:name="Devices",type=integer,JSONPath=`.status.devices`
// +kubebuilder:printcolumn:name="Healthy",type=integer,JSONPath=`.status.healthy`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NodeDevices struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Status is not a subresource: a report is written whole, in one request.
	Status NodeDevicesStatus `json:"status"`
}

// NodeDevicesStatus is the content of a NodeDevices report.
type NodeDevicesStatus struct {
	// Devices counts the devices of all resources.
	// +optional
	Devices int32 `json:"devices"`

	// Healthy counts those of `devices` that can be handed out.
	// +optional
	Healthy int32 `json:"healthy"`

	// HoldersKnown is false while the container runtime does not answer.
	// Any holders shown are then the last that were known.
	// +optional
	HoldersKnown bool `json:"holdersKnown"`

	// Resources are ordered by name.
	// +optional
	// +listType=atomic
	Resources []Resource `json:"resources,omitempty"`

	// Withdrawn are resources that no policy serves any more, but whose devices
	// containers still hold. They offer nothing, and their devices are not counted.
	// +optional
	// +listType=atomic
	Withdrawn []Resource `json:"withdrawn,omitempty"`

	// Hardware lists the first 1,024 of the node's USB devices, disks and PCI functions, without hubs and the chipset.
	// +optional
	// +listType=atomic
	Hardware []Hardware `json:"hardware,omitempty"`

	// Retired are resources that are no longer advertised, and that the controller
	// has yet to record on the Node so that it can remove their keys.
	// +optional
	// +listType=atomic
	Retired []string `json:"retired,omitempty"`

	// Refusals are the policies that the node did not accept as they stand.
	// +optional
	// +listType=atomic
	Refusals []Refusal `json:"refusals,omitempty"`

	// Problems are things that the node could not read. It keeps their last values.
	// +optional
	// +listType=atomic
	Problems []Problem `json:"problems,omitempty"`

	// Setups are the HostSetups that select the node or have yet to leave it, ordered by name.
	// +optional
	// +listType=atomic
	Setups []NodeSetup `json:"setups,omitempty"`

	// Previews are the node's answers to the Previews that ask it.
	// +optional
	// +listType=atomic
	Previews []PreviewAnswer `json:"previews,omitempty"`
}

// Resource is one extended resource of a node.
type Resource struct {
	// Name is what pods request.
	Name string `json:"name"`

	// Policy is the name of the policy that is served.
	Policy string `json:"policy"`

	// Generation is the version of the policy that is served. After a refused edit, it is the last good version.
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// File is where the node read the policy. It is empty for a policy from the cluster.
	// +optional
	File string `json:"file,omitempty"`

	// ReplacePods is true when the policy has recovery: ReplacePods.
	// +optional
	ReplacePods bool `json:"replacePods,omitempty"`

	// DRA is true when the devices are offered in ResourceSlices, and not by a device plugin.
	// +optional
	DRA bool `json:"dra,omitempty"`

	// CDI is true when containers get the devices only if the container runtime has CDI turned on.
	// +optional
	CDI bool `json:"cdi,omitempty"`

	// Registered is true while the kubelet is receiving the device list or, under DRA, is
	// connected to the driver and the ResourceSlices can be written.
	// +optional
	Registered bool `json:"registered"`

	// Devices are ordered by ID.
	// +optional
	// +listType=atomic
	Devices []Device `json:"devices,omitempty"`

	// Notes say why something is not advertised, or is advertised twice.
	// +optional
	// +listType=atomic
	Notes []string `json:"notes,omitempty"`
}

// Device is one piece of hardware, however many shares it has.
type Device struct {
	// ID is the kubelet's ID for the first share.
	ID string `json:"id"`

	// Name is the product's, from the hardware itself or from the host's udev.
	// +optional
	Name string `json:"name,omitempty"`

	// Hardware lists the IDs of the hardware that the device is made of. These IDs do not depend on the policy.
	// +optional
	// +listType=atomic
	Hardware []string `json:"hardware,omitempty"`

	// Cordoned is true while some of that hardware is out of service.
	// +optional
	Cordoned bool `json:"cordoned,omitempty"`

	// Healthy is true when the device can be handed out.
	Healthy bool `json:"healthy"`

	// Reason says why it is not healthy.
	// +optional
	Reason string `json:"reason,omitempty"`

	// Shares is how many containers may hold it at once.
	Shares int32 `json:"shares"`

	// NUMA lists the NUMA nodes that it is close to.
	// +optional
	// +listType=atomic
	NUMA []int32 `json:"numa,omitempty"`

	// Nodes are the device files that a container gets.
	// +optional
	// +listType=atomic
	Nodes []DeviceNode `json:"nodes,omitempty"`

	// Holders are ordered by namespace, pod and container.
	// +optional
	// +listType=atomic
	Holders []Holder `json:"holders,omitempty"`

	// Conflict is true when the kubelet has given one share to two pods.
	// +optional
	Conflict bool `json:"conflict,omitempty"`

	// Gone is true while its hardware is not on the node.
	// +optional
	Gone bool `json:"gone,omitempty"`

	// Losses counts the times that its hardware has gone while it was listed.
	// +optional
	Losses int64 `json:"losses,omitempty"`

	// LostAt is when its hardware last went, by the node's clock.
	// +optional
	LostAt *metav1.Time `json:"lostAt,omitempty"`

	// AppearedAt is when its hardware came or returned. It is not set for hardware that was there before its policy.
	// +optional
	AppearedAt *metav1.Time `json:"appearedAt,omitempty"`

	// Reassigned is set while a holder has a device number that now belongs to
	// other hardware.
	// +optional
	Reassigned *Reassignment `json:"reassigned,omitempty"`
}

// Reassignment says where a device's old number has gone.
type Reassignment struct {
	// To names the hardware that has the number now.
	To string `json:"to"`
}

// DeviceNode is a device file, or a directory of them.
type DeviceNode struct {
	// HostPath is the device file on the host, with symlinks resolved.
	HostPath string `json:"hostPath"`

	// ContainerPath is where a new container sees it.
	ContainerPath string `json:"containerPath"`

	// Type is char, block, fifo or directory.
	Type string `json:"type"`

	// Major is the major device number.
	// +optional
	Major int64 `json:"major,omitempty"`

	// Minor is the minor device number.
	// +optional
	Minor int64 `json:"minor,omitempty"`

	// Group is the ID of the group that owns it, for a pod's supplementalGroups.
	Group int64 `json:"group"`

	// Mode is its permission bits in octal, such as 0660.
	Mode string `json:"mode"`
}

// Holder is a container that holds a device.
type Holder struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	// PodUID tells the pod from others that have had its name.
	// +optional
	PodUID types.UID `json:"podUID,omitempty"`
	// Container is empty until a container of the pod uses its claim.
	Container string `json:"container"`

	// Claim names the ResourceClaim through which it holds the device, if any.
	// +optional
	Claim string `json:"claim,omitempty"`

	// Shares is how many shares of the device it holds. A share that an init
	// container passes on counts only for the container that takes it over, and
	// a claim's shares count only for its first holder.
	Shares int32 `json:"shares"`

	// Losses counts the times that the device has gone while this pod held it. The device has returned as often, or once less if it is
	// gone now.
	// +optional
	Losses int64 `json:"losses,omitempty"`

	// Broken says why only a new pod would have the right hardware.
	// +optional
	Broken *Breakage `json:"broken,omitempty"`
}

// Breakage is what is wrong with a holder.
type Breakage struct {
	Reason BreakageReason `json:"reason"`
	// Message says the same in a sentence.
	Message string `json:"message"`
}

// BreakageReason is WrongHardware, Stale, NeverStarted or Forbidden.
type BreakageReason string

const (
	// WrongHardware is for a container that can reach hardware that is not its own.
	WrongHardware BreakageReason = "WrongHardware"
	// Stale is for a container that lacks a file which its device has now.
	Stale BreakageReason = "Stale"
	// NeverStarted is for a pod whose device went before it could start.
	NeverStarted BreakageReason = "NeverStarted"
	// Forbidden is for a pod that may not start, because its namespace may not use the resource.
	Forbidden BreakageReason = "Forbidden"
)

// Refusal is a policy that a node did not accept.
type Refusal struct {
	// Policy is its name, if that could be read.
	// +optional
	Policy string `json:"policy,omitempty"`

	// Generation is the version that was refused.
	// +optional
	Generation int64 `json:"generation,omitempty"`

	// File is where the node read it. It is empty for a policy from the cluster.
	// +optional
	File string `json:"file,omitempty"`

	// Reason names the field and the cause.
	Reason string `json:"reason"`
}

// Problem is something on a node that could not be read or written.
type Problem struct {
	// Source is what failed, such as a feature source or the config file.
	Source string `json:"source"`
	Reason string `json:"reason"`
}

// NodeDevicesList is a list of NodeDevices.
//
// +kubebuilder:object:root=true
type NodeDevicesList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []NodeDevices `json:"items"`
}
