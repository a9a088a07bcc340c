package policy

// Mdev selects mediated devices that exist. Any value of a field may match; every
// field that is set must.
//
// Each has one share, and is handed over like a PCI function under VFIO. nodefit creates no mediated devices. KubeVirt deletes the
// mediated devices that it did not ask for, unless its `mdevNameSelector` names their type.
// +kubebuilder:validation:MinProperties=1
type Mdev struct {
	// Types are IDs such as nvidia-222, or names such as GRID T4-1B.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Types []string `json:"types,omitempty"`

	// Parents are the devices that they were made on, usually PCI addresses.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Parents []string `json:"parents,omitempty"`
}

// Auxiliary selects devices on the auxiliary bus, such as the subfunctions of a
// network card. Any value of a selecting field may match; every one that is set must.
//
// Each has one share, and the variables of a PCI function.
type Auxiliary struct {
	// Types are the middle parts of their names: sf for mlx5_core.sf.2.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Types []string `json:"types"`

	// Parents are PCI functions, by link name or address, optionally with
	// subfunction numbers, such as ens1f0#1-8.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Parents []string `json:"parents,omitempty"`

	// RootDevices are like `parents`, by address only. If both are set, both must match.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	RootDevices []string `json:"rootDevices,omitempty"`

	// Vendors are vendor IDs of the parent.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Vendors []HexID `json:"vendors,omitempty"`

	// Devices are device IDs of the parent.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Devices []HexID `json:"devices,omitempty"`

	// Drivers are names of the parent's driver.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Drivers []string `json:"drivers,omitempty"`

	// LinkTypes are ether or infiniband.
	// +optional
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:items:Enum=ether;infiniband
	// +listType=atomic
	LinkTypes []string `json:"linkTypes,omitempty"`

	// RDMA selects only those that have an RDMA device.
	// +optional
	RDMA bool `json:"rdma,omitempty"`

	// VhostNet adds /dev/vhost-net and /dev/net/tun.
	// +optional
	VhostNet bool `json:"vhostNet,omitempty"`

	// LinkHealth makes a device unhealthy while its parent's physical link is down.
	// +optional
	LinkHealth bool `json:"linkHealth,omitempty"`

	// ExcludeTopology withholds NUMA hints from the kubelet.
	// +optional
	ExcludeTopology bool `json:"excludeTopology,omitempty"`

	// AdditionalInfo adds pairs to the PCIDEVICE_*_INFO variable, for the devices
	// of one parent's PCI address or for "*".
	// +optional
	// +kubebuilder:validation:MaxProperties=1024
	AdditionalInfo map[string]map[string]string `json:"additionalInfo,omitempty"`
}

// AsPCI returns the selector's fields as a PCI selector, so that the code for PCI functions can match and validate it. The auxiliary device
// then plays the part of a virtual function, and Parents becomes PhysicalFunctions.
func (a *Auxiliary) AsPCI() *PCI {
	return &PCI{
		Vendors: a.Vendors, Devices: a.Devices, Drivers: a.Drivers, PhysicalFunctions: a.Parents, RootDevices: a.RootDevices,
		LinkTypes: a.LinkTypes, RDMA: a.RDMA, VhostNet: a.VhostNet, LinkHealth: a.LinkHealth,
		ExcludeTopology: a.ExcludeTopology, AdditionalInfo: a.AdditionalInfo,
	}
}
