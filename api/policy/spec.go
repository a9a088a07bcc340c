// Package policy defines the spec of a DevicePolicy. It imports nothing from
// Kubernetes, so that the plugin can read policies and stay small.
//
// +kubebuilder:object:generate=true
package policy

import (
	"cmp"

	"github.com/nodefit/nodefit/internal/kubename"
)

// Domain is the DNS domain of nodefit's own resources, labels and annotations.
const Domain = kubename.OwnDomain

// CDIIsOff is why a node refuses what needs CDI. The node's runtime would start the container without the device, and with no error.
const CDIIsOff = "needs CDI, which this node's container runtime has off: in containerd 1.7, set enable_cdi = true"

// The sources of the problems in a node's report that programs look for.
const (
	// RuntimeSource marks the problem that the container runtime cannot be found, or does not answer.
	RuntimeSource = "container runtime"
	// ReleaseSource marks the problem that the plugin and the companion are of different releases.
	ReleaseSource = "release"
)

// DefaultAllowPaths returns the host paths that policies may hand out, unless the plugin is told otherwise.
func DefaultAllowPaths() []string { return []string{"/dev", "/run/udev/data"} }

// Spec says which hardware a node advertises, and as which extended resource.
//
// Every host path must lie, with its symlinks resolved, under one of the chart's `plugin.allowPaths`, or the plugin's
// `--allow-path`. Nothing is served from a world-writable directory such as /dev/shm, where any user could swap it for a symlink.
type Spec struct {
	// ResourceName is what pods request. The default is nodefit.io/<policy name>. Two policies may name one resource if they select
	// different nodes.
	// +optional
	// +kubebuilder:validation:MaxLength=308
	// +kubebuilder:validation:XValidation:rule="self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*/[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$')",message="must look like example.com/name"
	// +kubebuilder:validation:XValidation:rule="!self.contains('kubernetes.io/') && !self.startsWith('requests.')",message="may not be under kubernetes.io or start with requests."
	ResourceName string `json:"resourceName,omitempty"`

	// NodeSelector picks the nodes that serve the policy. The default is every
	// node. A policy in a file is already on its node, and is served regardless.
	// +optional
	NodeSelector *Selector `json:"nodeSelector,omitempty"`

	// Namespaces are the only ones whose pods and claims may request the resource. The default is all. See docs/teams.md.
	// +optional
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=256
	// +kubebuilder:validation:items:MaxLength=63
	// +kubebuilder:validation:items:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	// +listType=atomic
	Namespaces []string `json:"namespaces,omitempty"`

	// Devices lists where the devices come from. All entries feed one pool.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Devices []Entry `json:"devices"`

	// API is how the devices are offered: to the kubelet as a device plugin's, or in
	// ResourceSlices. The default is DevicePlugin.
	// +optional
	API API `json:"api,omitempty"`

	// CDI says whether to hand the device files over through the Container Device Interface. The default is the chart's `plugin.cdi`,
	// or else to use CDI where the runtime has it turned on. DRA always uses CDI.
	// +optional
	CDI *bool `json:"cdi,omitempty"`

	// Shares is how many containers may hold one device at once. The default is 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	Shares *int32 `json:"shares,omitempty"`

	// Allocation says which shares a container gets. The default is Spread. Among equally good choices, it prefers devices on one NUMA
	// node.
	// +optional
	Allocation Allocation `json:"allocation,omitempty"`

	// Udev also gives a container its devices under the kernel's names, with udev's links to
	// them, their entries in /run/udev/data and their udev events.
	// +optional
	Udev bool `json:"udev,omitempty"`

	// Priority decides which policy gets hardware that several
	// reach. The higher priority wins, then the older policy, then the first by name.
	// +optional
	Priority int32 `json:"priority,omitempty"`

	// Env is set in every container that holds a device.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	Env map[string]string `json:"env,omitempty"`

	// DeviceEnv sets variables to a fact about each of a container's devices, joined with commas. An example is `{GPU_FILE: Path}`.
	// +optional
	// +kubebuilder:validation:MaxProperties=64
	DeviceEnv map[string]DeviceFact `json:"deviceEnv,omitempty"`

	// Mounts are made in every container that holds a device. A missing host path makes the devices unhealthy. A container cannot open
	// a device file through a mount.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Mounts []Mount `json:"mounts,omitempty"`

	// Recovery says what is done about pods that have lost their device for good. The default is ReplacePods. See
	// docs/reference/recovery.md.
	// +optional
	Recovery Recovery `json:"recovery,omitempty"`
}

// Resource returns the extended resource that the policy called name advertises.
func (s *Spec) Resource(name string) string {
	return cmp.Or(s.ResourceName, Domain+"/"+name)
}

// ReplacesPods reports whether the recovery is ReplacePods.
func (s *Spec) ReplacesPods() bool { return s.Recovery != RecoveryNone }

// SharesOf returns how many containers may hold one device of entry at once.
func (s *Spec) SharesOf(entry *Entry) int {
	if entry.Shares != nil {
		return int(*entry.Shares)
	}
	if s.Shares != nil {
		return int(*s.Shares)
	}
	return 1
}

// Entry is one source of devices.
//
// It has exactly one selector: `paths`, `usb`, `pci`, `block`, `mdev`, `auxiliary`, `cdi` or `virtual`.
//
// A KubeVirt virtual machine can use the devices. For the resource example.com/my-gpu, a container gets
// `PCI_RESOURCE_EXAMPLE_COM_MY-GPU` with the addresses of functions under VFIO, `MDEV_PCI_RESOURCE_EXAMPLE_COM_MY-GPU` with the
// UUIDs of mediated devices, or `USB_RESOURCE_EXAMPLE_COM_MY-GPU` with the bus and number of raw USB files, such as 1:5. A variable
// with a dash also comes with `_` in its place, for shells.
// +kubebuilder:validation:XValidation:rule="[has(self.paths), has(self.usb), has(self.pci), has(self.block), has(self.mdev), has(self.auxiliary), has(self.cdi), has(self.virtual)].exists_one(x, x)",message="needs exactly one of paths, usb, pci, block, mdev, auxiliary, cdi and virtual"
type Entry struct {
	// Paths are handed to a container together, as one device. A glob gives a
	// device for each match.
	// +optional
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Paths []Path `json:"paths,omitempty"`

	// USB gives a device for each physical USB device that it selects.
	// +optional
	USB *USB `json:"usb,omitempty"`

	// PCI gives a device for each PCI function that it selects.
	// +optional
	PCI *PCI `json:"pci,omitempty"`

	// Block gives a device for each whole disk that it selects.
	// +optional
	Block *Block `json:"block,omitempty"`

	// Mdev gives a device for each mediated device that it selects.
	// +optional
	Mdev *Mdev `json:"mdev,omitempty"`

	// Auxiliary gives a device for each auxiliary device that it selects.
	// +optional
	Auxiliary *Auxiliary `json:"auxiliary,omitempty"`

	// CDI gives a device for each one that it selects in a vendor's CDI spec.
	// +optional
	CDI *CDI `json:"cdi,omitempty"`

	// Virtual gives one device with no hardware: only the policy's env and mounts.
	// +optional
	Virtual *Virtual `json:"virtual,omitempty"`

	// Expose says which files of a USB device or PCI function a container gets. The default is all that the kernel has made below it,
	// except storage and the files of another device, such as a device on a hub. A kind is one of the kinds below, or any SUBSYSTEM that
	// `udevadm info` shows, such as dvb, usbmisc or accel. A device with none of the kinds is unhealthy.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Expose []NodeKind `json:"expose,omitempty"`

	// ExtraPaths come with every device of the entry, and are never exclusive. A glob gives all its matches. A file that another
	// policy serves with one share is left out. The devices are unhealthy while a required one is missing.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	ExtraPaths []Path `json:"extraPaths,omitempty"`

	// ContainerPath is where the file of a USB device, PCI function or disk appears. With a trailing slash it is a directory, and
	// files keep their base names. Otherwise it names the file that the device is used through, such as its serial port, first video
	// node, render node or VFIO group, and the other files keep their paths. If two files are equally likely, the device is unhealthy:
	// choose with `expose` or `usb.interfaces`. Two files at one path are refused.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	ContainerPath string `json:"containerPath,omitempty"`

	// Shares overrides the policy's shares for this entry.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=10000
	Shares *int32 `json:"shares,omitempty"`
}

// Path is one member of a group of device files.
//
// The first required glob is the lead. Each of its matches is a device, which also has one match of every other glob, and all the
// members that are not globs. With no required glob there is one device. Matches are paired by the hardware that they belong to
// where sysfs shows it, and otherwise in natural order. Pairs do not change later: while a device is held and one of its files is
// missing, the device waits for that file.
//
// A directory such as `/dev/serial/by-id` gives the devices that its links lead to when the pod is admitted, at the links' paths.
// Links to disks are left out.
type Path struct {
	// Path is a device file, a directory of them or of links to them, a symlink to either, or a glob with no `**`.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	Path string `json:"path"`

	// ContainerPath is where the match appears. With a trailing slash it is a
	// directory, and the match keeps its base name. The default is the matched path.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	ContainerPath string `json:"containerPath,omitempty"`

	// Permissions holds any of r (read), w (write) and m (mknod). The default is rw.
	// +optional
	// +kubebuilder:validation:Pattern=`^[rwm]{1,3}$`
	Permissions string `json:"permissions,omitempty"`

	// Optional lets the device exist without this member.
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// Virtual is a device with no hardware.
type Virtual struct{}

// Mount is a host path that is bind-mounted beside the devices.
type Mount struct {
	// HostPath must exist, inside the plugin's allowed paths.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	HostPath string `json:"hostPath"`

	// ContainerPath is where it appears. The default is `hostPath`.
	// +optional
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	ContainerPath string `json:"containerPath,omitempty"`

	// ReadOnly forbids writes through the mount.
	// +optional
	ReadOnly bool `json:"readOnly,omitempty"`
}

// DeviceFact is something that a container can be told of a device.
// +kubebuilder:validation:Enum=ID;Path;PCIAddress;Serial
type DeviceFact string

// The facts.
const (
	FactID         DeviceFact = "ID"
	FactPath       DeviceFact = "Path" // where the container has its files, other than those that all devices come with
	FactPCIAddress DeviceFact = "PCIAddress"
	FactSerial     DeviceFact = "Serial"
)

// API is a way to offer devices to pods.
// +kubebuilder:validation:Enum=DevicePlugin;DRA
type API string

const (
	// DevicePlugin is the kubelet's device-plugin API.
	DevicePlugin API = "DevicePlugin"
	// DRA is Dynamic Resource Allocation.
	DRA API = "DRA"
)

// Allocation says how shares are picked.
// +kubebuilder:validation:Enum=Spread;Pack;All
type Allocation string

const (
	// Spread takes shares from the least used devices.
	Spread Allocation = "Spread"
	// Pack fills a device before it starts on the next.
	Pack Allocation = "Pack"
	// All offers one device, which stands for every match, now or later, that no other policy serves.
	All Allocation = "All"
)

// Recovery says what is done about pods that have lost their device.
// +kubebuilder:validation:Enum=None;ReplacePods
type Recovery string

const (
	// RecoveryNone leaves such pods alone, except a pod that can reach hardware that is not its own.
	RecoveryNone Recovery = "None"
	// RecoveryReplacePods removes such pods if a controller will replace them.
	RecoveryReplacePods Recovery = "ReplacePods"
)
