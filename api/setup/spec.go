// Package setup defines the spec of a HostSetup. It imports nothing from
// Kubernetes, so that nodefit-setup can read it and stay small.
//
// +kubebuilder:object:generate=true
package setup

import (
	"encoding/json"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

// DefaultAllowModules returns the modules that a HostSetup may load, unless nodefit-setup is told otherwise.
func DefaultAllowModules() []string {
	return []string{"vfio-pci", "vfio_iommu_type1", "vhost_net", "vhost_vdpa", "virtio_vdpa", "tun", "ib_uverbs", "rdma_ucm"}
}

// Spec says how hosts are prepared.
//
// A node refuses some parts of a HostSetup. It reports each such part, and applies the rest:
//
//   - It does not cut itself off. It never unbinds or destroys a link that has an address or a route, or one beneath such a bond,
//     bridge or VLAN, or beneath Open vSwitch or PPPoE. IPv6 link-local addresses do not count.
//   - It does not take a disk or the console. It never touches the controller of a disk that the host uses, the boot display
//     (`boot_vga`), a bridge or an IOMMU. It unbinds a controller only if each disk is local and blank, or went to pods with that
//     controller before.
//   - It does not guess what is unused. What cannot be read counts as in use. A link or disk that the host has used stays protected
//     until any HostSetup is next made or edited, across reboots and deletions too.
//   - It does not undo others' work. It leaves alone VFs, overrides, VFIO bindings and mediated devices that it did not make. If
//     they are already as asked, that counts as applied.
//   - It does not break VFIO's isolation. It binds a function to VFIO only if the function has an IOMMU group, and every other member
//     with an ordinary driver is bound too.
//   - It does not choose between HostSetups. If two disagree about a function's driver or its number of VFs, the function stays as it is,
//     and both HostSetups say so.
//
// A change that destroys devices, or sets a PF's MTU, waits for their holders. Holders are pods, prepared claims, and other network
// namespaces that have a function's link, or a macvlan, ipvlan or VLAN on it. A running container that has a function's file from another
// plugin is a holder too, unless a runtime's hook has added that file.
type Spec struct {
	// NodeSelector picks the nodes. The default is every node. A HostSetup in a
	// file is already on its node, and is applied regardless.
	// +optional
	NodeSelector *policy.Selector `json:"nodeSelector,omitempty"`

	// Modules are kernel modules to load, with the host's own modprobe and its options. Each must be in the chart's
	// `setup.allowModules`. None is ever unloaded. On Talos, list them in `machine.kernel.modules`.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_]{0,54}$`
	// +listType=atomic
	Modules []string `json:"modules,omitempty"`

	// VirtualFunctions set how many VFs physical functions have.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	VirtualFunctions []VirtualFunctions `json:"virtualFunctions,omitempty"`

	// Drivers bind PCI functions to drivers. VFs that no entry selects get their usual driver.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Drivers []Driver `json:"drivers,omitempty"`

	// MaxConcurrent is how many nodes apply a change, or undo the HostSetup, at once: a number, or a percentage of the selected nodes,
	// rounded down to at least 1. The default is 10%. At most 500 nodes do so, whatever the value.
	// +optional
	MaxConcurrent Concurrency `json:"maxConcurrent,omitempty"`

	// OnDelete says what becomes of a host that the HostSetup leaves, because it is deleted or no longer selects the node. The default
	// is Restore. A node knows only the value that it has seen, so after you set Keep, wait for Ready before you delete. The node then
	// treats what it has kept as somebody else's work.
	// +optional
	OnDelete OnDelete `json:"onDelete,omitempty"`
}

// VirtualFunctions is a number of VFs for each of some physical functions.
//
// The link of a PF that gets VFs is brought up, without taking addresses from IPv6 routers, and a udev rule keeps NetworkManager and
// systemd-networkd off its VFs. A PF stays selected when its link is renamed.
// A link that the host uses is brought up only with `allowUplink`, and keeps its addresses from routers.
type VirtualFunctions struct {
	// PCI selects the physical functions. Here, physicalFunctions and rootDevices
	// name those functions themselves. Functions without SR-IOV are passed over.
	PCI policy.PCI `json:"pci"`

	// Count is how many VFs each has. Changing it destroys all of that function's VFs.
	// +kubebuilder:validation:Minimum=0
	// +kubebuilder:validation:Maximum=1024
	Count int32 `json:"count"`

	// MTU is that of each function's link, and of its VFs' links. By default they keep what they have.
	// +optional
	// +kubebuilder:validation:Minimum=68
	// +kubebuilder:validation:Maximum=65535
	MTU int32 `json:"mtu,omitempty"`

	// AllowUplink permits VFs and `mtu` on a function whose link the host uses. Its driver may reset the link.
	// +optional
	AllowUplink bool `json:"allowUplink,omitempty"`
}

// Driver is the driver for some PCI functions.
type Driver struct {
	// PCI selects the functions. It may not use drivers, rdma, pKeys or vdpaType, which binding changes. It can select VFs that have
	// yet to be made.
	PCI policy.PCI `json:"pci"`

	// Driver is a name in /sys/bus/pci/drivers, such as vfio-pci. It is bound through driver_override.
	// +kubebuilder:validation:Pattern=`^[A-Za-z0-9][-A-Za-z0-9_]{0,54}$`
	Driver string `json:"driver"`
}

// OnDelete says what becomes of a host that a HostSetup leaves.
// +kubebuilder:validation:Enum=Restore;Keep
type OnDelete string

const (
	// Restore undoes what the HostSetup did.
	Restore OnDelete = "Restore"
	// Keep leaves the host as it is, until it reboots.
	Keep OnDelete = "Keep"
)

// Concurrency is a number of nodes, such as 3, or a percentage, such as 10%.
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 1 : self.matches('^([1-9][0-9]?|100)%$')",message="must be a number from 1, or a percentage from 1% to 100%"
type Concurrency string

// MaxConcurrentNodes bounds any Concurrency, since the status lists the nodes whose turn it is.
const MaxConcurrentNodes = 500

const defaultConcurrency = "10%"

// parse returns the number in c, and whether it is a percentage. An empty c stands for the default.
func (c Concurrency) parse() (n int, percent, valid bool) {
	if c == "" {
		c = defaultConcurrency
	}
	digits, percent := strings.CutSuffix(string(c), "%")
	n, err := strconv.Atoi(digits)
	inRange := n >= 1 && (!percent || n <= 100)
	return n, percent, err == nil && inRange
}

// Of returns how many nodes may change at once, out of the given number: 10% of 45 nodes is 4. The result is at least 1.
func (c Concurrency) Of(nodes int) int {
	n, percent, _ := c.parse()
	if percent {
		n = nodes * n / 100
	}
	return min(max(n, 1), MaxConcurrentNodes)
}

// MarshalJSON writes a plain number without quotes, as the schema requires.
func (c Concurrency) MarshalJSON() ([]byte, error) {
	if n, err := strconv.Atoi(string(c)); err == nil {
		return json.Marshal(n)
	}
	return json.Marshal(string(c))
}

// UnmarshalJSON takes a number or a string.
func (c *Concurrency) UnmarshalJSON(data []byte) error {
	if _, err := strconv.Atoi(string(data)); err == nil {
		*c = Concurrency(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(c))
}
