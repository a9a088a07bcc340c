package device

import (
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Attributes are what a ResourceClaim can select a device by, under DRA. A name with no domain, such as vendor, is in the driver's domain.
//
// A claim's selector that reads a missing attribute stops the allocation. So every device of a bus has all of that bus's attributes, even
// if they are empty. Only an attribute that other drivers publish too is left out if it has no value.
type Attributes struct {
	Texts   map[string]string `json:"texts,omitempty"`
	Numbers map[string]int64  `json:"numbers,omitempty"`
	// Bytes is the size of a disk, or 0.
	Bytes int64 `json:"bytes,omitempty"`
}

// The attributes that other drivers publish under the same names, so that a claim can align its devices.
const (
	pcieRoot       = "resource.kubernetes.io/pcieRoot"
	pciBusID       = "resource.kubernetes.io/pciBusID"
	numaNode       = "resource.kubernetes.io/numaNode"
	olderNUMANode  = "dra.net/numaNode"
	multusResource = "k8s.cni.cncf.io/resourceName"
)

// attributesOf describes a device of r.resource. entry is the entry of the policy's spec.devices that has selected the device.
//
// Hardware can be of several kinds at once. The more specific kind is described last, and overwrites attributes of the same name. So a disk
// on USB has the bus "block" and its own serial, but keeps the vendor, product, class and port of its USB device.
func (r *resolver) attributesOf(d *Device, entry *policy.Entry) Attributes {
	a := Attributes{Texts: map[string]string{}}
	a.set(
		"id", d.ID,
		"policy", r.resource.Policy.Name,
		deviceid.ResourceAttribute, r.resource.Name,
		"productName", d.Name,
		"bus", "", // This stays empty unless the hardware turns out to be on one of the buses below.
	)
	key := d.mainKey()
	function := r.Hardware.PCI().ByAddress[d.pciAddress] // The PCI function that the device is, or hangs from. It may be nil.
	usb, disk := r.Hardware.USBDevice(key), r.Hardware.Disk(key)
	if usb != nil {
		function = r.Hardware.FunctionAbove(usb.SysPath)
		a.describeUSB(usb)
	}
	switch {
	case disk != nil:
		a.set("bus", "block", "serial", d.serial, "model", disk.Model)
		a.Bytes = max(0, disk.Bytes) // A size that cannot be read is -1.
	case usb == nil && function != nil:
		r.describeFunction(&a, d, function, entry)
	}
	if entry.Mdev != nil {
		a.set("bus", "mdev", "mdevUUID", key.Name) // KubeVirt looks for an attribute called mdevUUID.
	}
	if function != nil {
		a.addTopology(function, entry)
	}
	return a
}

// set stores text attributes, given as name, value, name, value and so on.
func (a *Attributes) set(namesAndValues ...string) {
	for i := 0; i < len(namesAndValues); i += 2 {
		a.Texts[namesAndValues[i]] = deviceid.Attribute(namesAndValues[i+1])
	}
}

func (a *Attributes) describeUSB(usb *host.USBDevice) {
	class := usb.Class
	if classes := usb.Classes(); class == "00" && len(classes) > 0 { // Class 00 leaves the class to each interface.
		class = classes[0]
	}
	a.set("bus", "usb", "vendor", usb.Vendor, "product", usb.Product, "class", class, "serial", usb.Serial, "port", usb.Port)
}

// describeFunction adds the attributes of a PCI function. A mediated or auxiliary device has those of its parent, but not its address.
func (r *resolver) describeFunction(a *Attributes, d *Device, f *host.PCIFunction, entry *policy.Entry) {
	a.set("bus", "pci", "vendor", f.Vendor, "product", f.Device, "class", f.Class, "driver", f.Driver, "physicalFunction", f.PF)
	switch {
	case entry.Auxiliary != nil:
		a.set("bus", "auxiliary", "physicalFunction", f.Address)
	case entry.Mdev == nil: // The device is the function itself.
		a.set(pciBusID, f.Address)
	}
	if len(d.Functions) > 0 && d.Functions[0].Network { // Multus needs these two to attach the function to a pod.
		a.set(multusResource, r.resource.Name, deviceid.MultusAttribute, d.Functions[0].Address)
	}
}

// addTopology adds the PCIe root and the NUMA node of the function that a device is, or hangs from.
func (a *Attributes) addTopology(f *host.PCIFunction, entry *policy.Entry) {
	// The function at /sys/devices/pci0000:00/0000:00:02.0 has the root pci0000:00.
	if root, _, _ := strings.Cut(strings.TrimPrefix(f.SysPath, "/sys/devices/"), "/"); strings.HasPrefix(root, "pci") {
		a.set(pcieRoot, root)
	}
	excluded := entry.PCI != nil && entry.PCI.ExcludeTopology || entry.Auxiliary != nil && entry.Auxiliary.ExcludeTopology
	if f.NUMA >= 0 && !excluded { // NUMA is -1 for a function that has no NUMA node.
		a.Numbers = map[string]int64{numaNode: int64(f.NUMA), olderNUMANode: int64(f.NUMA)}
	}
}

// mainKey returns the piece of hardware that a device's attributes describe. It returns the zero Key, whose Kind is "", if there is none.
func (d *Device) mainKey() hardware.Key {
	if d.Lead.Kind != "" { // The device was made for this one disk, or this one match of a glob.
		return d.Lead
	}
	// A selector such as usb or pci lists the hardware that it has picked in Whole.
	if d.BySelector && len(d.Whole) > 0 && d.Whole[0].Kind != "" {
		return d.Whole[0]
	}
	// Otherwise take the hardware of the first file that the device does not share with other devices.
	for i := range d.Files {
		if file := &d.Files[i]; !file.Common && file.Key.Kind != "" {
			return file.Key
		}
	}
	return hardware.Key{}
}
