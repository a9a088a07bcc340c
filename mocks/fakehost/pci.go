package fakehost

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"
)

// PCIFunction is something on the PCI bus. IDs are hex, without 0x.
type PCIFunction struct {
	Address               string
	Class, Vendor, Device string
	// NUMA is its numa_node, which is -1 on a machine with only one NUMA node.
	NUMA int
	// IOMMUGroup is empty on a machine with no IOMMU.
	IOMMUGroup string
	TotalVFs   int
	// PF and VFIndex are set for a virtual function: the address of its physical function, and its index there.
	PF      string
	VFIndex int

	Binding
}

// Binding is a driver, and the device files and interfaces that it creates for a function.
type Binding struct {
	// Driver is empty for an unbound function. With vfio-pci, the function's IOMMU group gets the device file /dev/vfio/<group>.
	Driver string
	Link   Link
	Nodes  []Node
	// RDMADevice is the name of the function's RDMA device, if any, such as mlx5_0. The device files of that device are among Nodes.
	RDMADevice string
}

// Link is a network interface. With no name, there is none.
type Link struct {
	Name             string
	Infiniband, Down bool
}

// drm returns the device files of the nth GPU.
func drm(n uint32) []Node {
	card, render := fmt.Sprintf("card%d", n), fmt.Sprintf("renderD%d", 128+n)
	return []Node{
		{Dir: "drm/" + card, Name: "dri/" + card, Major: 226, Minor: n},
		{Dir: "drm/" + render, Name: "dri/" + render, Major: 226, Minor: 128 + n},
	}
}

// RDMA returns the device files of the nth RDMA device.
func RDMA(n uint32) []Node {
	node := func(class, stem string, firstMinor uint32) Node {
		name := fmt.Sprint(stem, n)
		return Node{Dir: class + "/" + name, Name: "infiniband/" + name, Major: 231, Minor: firstMinor + n}
	}
	return []Node{node("infiniband_verbs", "uverbs", 192), node("infiniband_mad", "umad", 0), node("infiniband_mad", "issm", 64)}
}

const (
	pciBus      = "/sys/bus/pci/devices"
	pciDrivers  = "/sys/bus/pci/drivers/"
	iommuGroups = "/sys/kernel/iommu_groups/"
	vfioDriver  = "vfio-pci"
	// virtualDevices has the devices that belong to no hardware.
	virtualDevices = "/sys/devices/virtual"
)

// PCIPath returns the sysfs directory of a function: 0000:3b:00.1 gives /sys/devices/pci0000:3b/0000:3b:00.1.
func PCIPath(address string) string {
	return "/sys/devices/pci" + address[:strings.LastIndexByte(address, ':')] + "/" + address
}

// AddPCI puts a function on the bus.
func (h *Host) AddPCI(f PCIFunction) {
	dir := PCIPath(f.Address)
	h.Attributes(dir, map[string]string{
		"class": "0x" + f.Class, "vendor": "0x" + f.Vendor, "device": "0x" + f.Device,
		"subsystem_vendor": "0x" + f.Vendor, "subsystem_device": "0x0000", "numa_node": strconv.Itoa(f.NUMA),
	})
	if f.TotalVFs > 0 {
		h.Attributes(dir, map[string]string{"sriov_totalvfs": strconv.Itoa(f.TotalVFs), "sriov_numvfs": "0"})
	}
	if f.IOMMUGroup != "" {
		group := iommuGroups + f.IOMMUGroup
		h.Attributes(group, map[string]string{"type": "DMA"})
		h.addToList(group+"/devices", dir)
		h.Link(dir+"/iommu_group", group)
	}
	if f.PF != "" {
		h.Link(dir+"/physfn", PCIPath(f.PF))
		h.Link(fmt.Sprintf("%s/virtfn%d", PCIPath(f.PF), f.VFIndex), dir)
		h.Attributes(PCIPath(f.PF), map[string]string{"sriov_numvfs": strconv.Itoa(f.VFIndex + 1)})
	}
	h.bind(dir, f.Binding)
	h.register(pciBus, dir)
}

// Rebind unbinds a function's driver, removes what that driver created, and binds another driver or none.
func (h *Host) Rebind(address string, b Binding) {
	dir := PCIPath(address)
	h.unlistFromDriver(address)
	for madeByDriver := range strings.FieldsSeq("driver net drm accel uio infiniband infiniband_verbs infiniband_mad") {
		h.Unplug(dir + "/" + madeByDriver)
	}
	h.bind(dir, b)
	h.announce(address)
}

func (h *Host) bind(dir string, b Binding) {
	if b.Driver != "" {
		h.addToList(pciDrivers+b.Driver, dir)
		h.Link(dir+"/driver", pciDrivers+b.Driver)
	}
	if b.Link.Name != "" {
		h.AddLink(dir, b.Link)
	}
	if b.RDMADevice != "" {
		h.Dir(dir + "/infiniband/" + b.RDMADevice)
	}
	for _, node := range b.Nodes {
		h.AddNode(dir, node)
	}
	if group := h.linkName(dir + "/iommu_group"); group != "" && b.Driver == vfioDriver {
		minor, err := strconv.ParseUint(group, 10, 20) // A minor has 20 bits.
		h.must(err)
		h.ensureNode(Node{Dir: "misc/vfio", Name: "vfio/vfio", Major: 10, Minor: 196})
		h.ensureNode(Node{Dir: "vfio/" + group, Name: "vfio/" + group, Major: 240, Minor: uint32(minor)})
	}
}

// unlistFromDriver removes a function from its driver's directory. If the function was the last of its IOMMU group on vfio-pci, it also
// removes /dev/vfio/<group>, as the kernel does.
func (h *Host) unlistFromDriver(address string) {
	driver, group := h.linkName(PCIPath(address)+"/driver"), h.linkName(PCIPath(address)+"/iommu_group")
	if driver == "" {
		return
	}
	h.Remove(pciDrivers + driver + "/" + address)
	if driver != vfioDriver || group == "" {
		return
	}
	members, err := os.ReadDir(h.Path(iommuGroups + group + "/devices"))
	h.must(err)
	for _, member := range members {
		if h.linkName(pciDrivers+vfioDriver+"/"+member.Name()) != "" {
			return // Another function of the group is still on vfio-pci.
		}
	}
	h.Unplug(virtualDevices + "/vfio/" + group)
}

// linkName returns the base name of what a symlink points to, or "" if there is no such link.
func (h *Host) linkName(p string) string {
	target, err := os.Readlink(h.Path(p))
	if err != nil {
		return ""
	}
	return path.Base(target)
}

// ensureNode adds a virtual device file, unless it is there already.
func (h *Host) ensureNode(n Node) {
	if _, err := os.Lstat(h.Path("/dev/" + n.Name)); err != nil {
		h.AddNode(virtualDevices, n)
	}
}

// announce stands in for the event that the kernel sends when a function changes. It makes the function's link on the bus again, which
// inotify reports.
func (h *Host) announce(address string) { h.Link(path.Join(pciBus, address), PCIPath(address)) }

// AddLink gives the hardware at a sysfs directory a network interface. With no
// directory, it is a virtual one.
func (h *Host) AddLink(parent string, l Link) {
	dir := path.Join(cmp.Or(parent, virtualDevices), "net", l.Name)
	attributes := map[string]string{"type": "1", "operstate": "up", "carrier": "1", "mtu": "1500", "uevent": "INTERFACE=" + l.Name}
	if l.Infiniband {
		attributes["type"] = "32" // ARPHRD_INFINIBAND, where 1 is Ethernet
	}
	if l.Down {
		attributes["operstate"], attributes["carrier"] = "down", "0"
	}
	if parent != "" {
		attributes["speed"] = "1000"
		h.Link(dir+"/device", parent)
	}
	h.Attributes(dir, attributes)
	h.register("/sys/class/net", dir)
}

// SetLink replaces a function's network interface. A Link with no name stands for an interface that has moved into a pod's network
// namespace.
func (h *Host) SetLink(address string, l Link) {
	h.Unplug(PCIPath(address) + "/net")
	h.Dir(PCIPath(address) + "/net")
	if l.Name != "" {
		h.AddLink(PCIPath(address), l)
	}
	h.announce(address)
}

// DefaultRoute writes an IPv4 routing table whose default route is through an interface. The gateway is 192.0.2.1, in 192.0.2.0/24. The
// kernel writes such addresses in hex, with the last byte first.
func (h *Host) DefaultRoute(link string) {
	h.File("/proc/net/route", "Iface\tDestination\tGateway \tFlags\tRefCnt\tUse\tMetric\tMask\t\tMTU\tWindow\tIRTT\n"+
		link+"\t00000000\t010200C0\t0003\t0\t0\t100\t00000000\t0\t0\t0\n"+
		link+"\t000200C0\t00000000\t0001\t0\t0\t100\t00FFFFFF\t0\t0\t0\n")
}
