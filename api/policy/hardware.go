package policy

import "strings"

// HexID is a vendor, product or class number, written as hex text: "1a86",
// "0x1A86" and "42" for "0042" are all fine.
//
// The schema lets numbers through only so that the refusal can say what to do.
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:XValidation:rule="type(self) in [string]",message="was read as a decimal number: put the ID in quotes"
type HexID string

// Digits returns the ID in lower case, without a 0x prefix.
func (id HexID) Digits() string {
	return strings.TrimPrefix(strings.ToLower(strings.TrimSpace(string(id))), "0x")
}

// Is reports whether the ID is the same number as the hex text that was read from sysfs.
func (id HexID) Is(sysfs string) bool {
	return sysfs != "" && strings.TrimLeft(id.Digits(), "0") == strings.TrimLeft(sysfs, "0")
}

// USB selects USB devices. Any value of a field may match; every field that is
// set must.
//
// IDs are hex in either case, with or without 0x. Quote them: YAML takes 2838 or 7e40 for a number, which the API server refuses,
// sometimes with only "must be of type integer,string". In a policy file on the node, quotes are optional.
// +kubebuilder:validation:MinProperties=1
type USB struct {
	// Vendors are values of idVendor.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Vendors []HexID `json:"vendors,omitempty"`

	// Products are values of idProduct.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Products []HexID `json:"products,omitempty"`

	// Serials are serial numbers, matched exactly.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Serials []Text `json:"serials,omitempty"`

	// Ports are positions on the bus as the kernel names them, such as 1-1.2.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Ports []string `json:"ports,omitempty"`

	// Classes are two-digit classes of the device or of any of its interfaces.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Classes []HexID `json:"classes,omitempty"`

	// Interfaces makes a device of each interface with one of these numbers, such as each port of a serial adapter, in place of one
	// device for the whole adapter. The raw file gives access to all interfaces, so a container then gets that file only if `expose`
	// names it.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Minimum=0
	// +kubebuilder:validation:items:Maximum=255
	// +listType=atomic
	Interfaces []int32 `json:"interfaces,omitempty"`

	// Identity says what makes a device the same one when it comes back. The default is Serial. Use Port for hardware whose serial number
	// changes when it boots.
	// +optional
	Identity Identity `json:"identity,omitempty"`
}

// Identity is what a USB device is known by.
// +kubebuilder:validation:Enum=Serial;Port
type Identity string

const (
	// BySerial knows a device by its serial number, or by its port if it has none.
	BySerial Identity = "Serial"
	// ByPort treats whatever matches at one socket as the same device, whether it connects as USB 2 or USB 3.
	ByPort Identity = "Port"
)

// Text is a string that often looks like a number, such as a serial number.
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:XValidation:rule="type(self) in [string]",message="was read as a number: put it in quotes"
type Text string

// NodeKind is a kind of device file: raw, tty, video, input, hidraw, sound, render,
// storage, or the name of any subsystem of the kernel, such as dvb or usbmisc.
// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_.]{0,62}$`
type NodeKind string

// The kinds that are not simply subsystems, with their usual paths.
const (
	NodeRaw     NodeKind = "raw"     // /dev/bus/usb/001/004
	NodeTTY     NodeKind = "tty"     // /dev/ttyUSB0, /dev/ttyACM0
	NodeVideo   NodeKind = "video"   // /dev/video0, /dev/media0
	NodeInput   NodeKind = "input"   // /dev/input/event3
	NodeHIDRaw  NodeKind = "hidraw"  // /dev/hidraw0
	NodeSound   NodeKind = "sound"   // /dev/snd/pcmC1D0c
	NodeRender  NodeKind = "render"  // /dev/dri/renderD128
	NodeStorage NodeKind = "storage" // /dev/sdb1, /dev/nvme0, /dev/sg2
)

// PCI selects PCI functions, and says how they are handed over. Any value of a
// selecting field may match; every one that is set must.
//
// IDs are hex, in quotes. In a DevicePolicy:
//
//   - What the host uses is never offered, nor is a physical function (PF) that has virtual functions (VFs).
//   - A VF, or anything under VFIO, has one share whatever the policy says. A VF on a network driver needs no file: the CNI moves
//     its link.
//   - Under VFIO, be it vfio-pci, a variant of it or a vGPU on a VF, a container gets the group's file and /dev/vfio/vfio, and also
//     /dev/vfio/devices/vfio<n> and /dev/iommu if the kernel has iommufd.
//   - Under VFIO an IOMMU group is one device, named after the first selected function. It is unhealthy while another of its
//     functions is on a host driver.
//   - Each working partition of a split AMD GPU is a device, with its render node.
//
// Multus and DPDK workloads find what the SR-IOV device plugin gives them. For the resource example.com/sriov,
// `PCIDEVICE_EXAMPLE_COM_SRIOV` lists the container's addresses, with commas between. `PCIDEVICE_EXAMPLE_COM_SRIOV_INFO` has JSON by
// address, with the keys generic, vfio, uio, vhost, vdpa, rdma and extra. On the host, each network function has a device-info file
// of type pci or vdpa, `/var/run/k8s.cni.cncf.io/devinfo/dp/example.com-sriov-<address>-device.json`. It is written before the
// function is listed, and stays when the plugin stops.
// +kubebuilder:validation:MinProperties=1
type PCI struct {
	// Vendors are vendor IDs.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Vendors []HexID `json:"vendors,omitempty"`

	// Devices are device IDs.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	Devices []HexID `json:"devices,omitempty"`

	// Classes are the first two, four or all six digits of the class code.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Classes []HexID `json:"classes,omitempty"`

	// Drivers are names of bound drivers.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Drivers []string `json:"drivers,omitempty"`

	// Addresses are PCI addresses, such as 0000:3b:02.1. The domain may be left out.
	// +optional
	// +kubebuilder:validation:MaxItems=1024
	// +listType=atomic
	Addresses []string `json:"addresses,omitempty"`

	// LinkNames are names of a function's own network interfaces on the host, such as ib0.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	LinkNames []string `json:"linkNames,omitempty"`

	// PhysicalFunctions select virtual functions by their parent: its link name
	// or PCI address, optionally with VF indexes, such as ens1f0#0,2-7.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	PhysicalFunctions []string `json:"physicalFunctions,omitempty"`

	// RootDevices are like `physicalFunctions`, by PCI address only. If both are set, both must match.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	RootDevices []string `json:"rootDevices,omitempty"`

	// ACPIIndexes are values of acpi_index, by which a hypervisor can name a function.
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	ACPIIndexes []Text `json:"acpiIndexes,omitempty"`

	// PKeys are default partition keys of InfiniBand functions, such as "0x8001".
	// +optional
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	PKeys []HexID `json:"pKeys,omitempty"`

	// VDPAType selects functions whose vDPA device is bound to vhost_vdpa or to virtio_vdpa.
	// +optional
	// +kubebuilder:validation:Enum=vhost;virtio
	VDPAType string `json:"vdpaType,omitempty"`

	// LinkTypes are ether or infiniband. Any port of a function may match.
	// +optional
	// +kubebuilder:validation:MaxItems=2
	// +kubebuilder:validation:items:Enum=ether;infiniband
	// +listType=atomic
	LinkTypes []string `json:"linkTypes,omitempty"`

	// RDMA selects only functions that have an RDMA device, and hands over its files and rdma_cm.
	// +optional
	RDMA bool `json:"rdma,omitempty"`

	// VhostNet adds /dev/vhost-net and /dev/net/tun.
	// +optional
	VhostNet bool `json:"vhostNet,omitempty"`

	// LinkHealth makes a function unhealthy while all its ports, or its PF's, are down. Representors in switchdev mode do not count.
	// +optional
	LinkHealth bool `json:"linkHealth,omitempty"`

	// ExcludeTopology withholds NUMA hints from the kubelet.
	// +optional
	ExcludeTopology bool `json:"excludeTopology,omitempty"`

	// AdditionalInfo adds pairs to the PCIDEVICE_*_INFO variable, for one PCI
	// address or for "*". An address's own pairs win.
	// +optional
	// +kubebuilder:validation:MaxProperties=1024
	AdditionalInfo map[string]map[string]string `json:"additionalInfo,omitempty"`
}
