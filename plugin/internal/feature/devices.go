package feature

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// deviceReaders lists the features that describe PCI, USB and block devices. Each feature is a list of instances. An instance is one
// device's attributes, such as {"class": "0200", "vendor": "8086"}.
func deviceReaders() []featureReader {
	return []featureReader{
		{"pci.device", host.ChangePCI, readPCI},
		{"usb.device", host.ChangeUSB, readUSB},
		{"storage.block", host.ChangeStorage, readBlockDevices},
	}
}

func readBlockDevices(r *reading) Feature {
	return Feature{
		Instances: r.readInstances("/sys/block", withAttributes("queue/dax", "queue/rotational", "queue/nr_zones", "queue/zoned")),
	}
}

func readPCI(r *reading) Feature {
	functions, err := r.inventory.PCI()
	r.reader.Fail(err) // This records a failure of the feature, unless err is nil or only says that something is absent.
	faults := r.inventory.PCIFaults()
	hasBus := len(functions) > 0 || len(faults) > 0
	if err != nil || !hasBus {
		return Feature{} // The zero Feature is one that does not exist. After a failure, the Scanner puts the last value in its place.
	}
	instances := make([]map[string]string, len(functions))
	for i := range functions {
		instances[i] = pciInstance(&functions[i])
	}
	return Feature{Instances: r.withUnreadableItems(instances, "address", strings.Compare, faults)}
}

func pciInstance(f *host.PCIFunction) map[string]string {
	instance := instanceOf(
		"class", f.Class[:min(4, len(f.Class))], // The last two digits are the programming interface.
		"vendor", f.Vendor,
		"device", f.Device,
		"subsystem_vendor", f.SubsystemVendor,
		"subsystem_device", f.SubsystemDevice,
		"sriov_totalvfs", f.TotalVFs,
		"iommu_group/type", f.IOMMUType,
		"iommu/intel-iommu/version", f.IOMMUVersion,
		// The remaining attributes are nodefit's additions to Node Feature Discovery's.
		"address", f.Address,
		"driver", f.Driver,
		"iommu_group", f.IOMMUGroup,
	)
	if f.VFIO {
		instance["vfio"] = "true"
	}
	if f.NUMA >= 0 { // It is -1 for a function that has no NUMA node.
		instance["numa_node"] = strconv.Itoa(f.NUMA)
	}
	return instance
}

func readUSB(r *reading) Feature {
	devices, err := r.inventory.USB()
	r.reader.Fail(err)
	if err != nil {
		return Feature{}
	}
	instances := []map[string]string{} // Unlike nil, an empty list makes the feature exist.
	for i := range devices {
		d := &devices[i]
		device := instanceOf("class", d.Class, "vendor", d.Vendor, "device", d.Product, "serial", d.Serial, "port", d.Port)
		if d.Class != "00" {
			instances = append(instances, device)
			continue
		}
		for _, class := range d.Classes() { // Class 00 leaves the class to each interface.
			perInterface := maps.Clone(device)
			perInterface["class"] = class
			instances = append(instances, perInterface)
		}
	}
	return Feature{Instances: r.withUnreadableItems(instances, "port", text.CompareNatural, r.inventory.USBFaults())}
}

// withUnreadableItems keeps a device in a feature while the device cannot be read, and records each fault as a failure of the feature.
// Such a device is normally still among the instances, with the values that the inventory has cached. After a restart that cache is
// empty, so the device's instance is taken from the feature's last value, which is kept on disk.
//
// key is the attribute that identifies a device, such as "address", and order sorts by that attribute.
func (r *reading) withUnreadableItems(
	instances []map[string]string, key string, order func(a, b string) int, faults []host.Fault,
) []map[string]string {
	if len(faults) == 0 {
		return instances
	}
	missing := map[string]bool{}
	for _, fault := range faults {
		r.reader.Fail(fault.Err)
		missing[fault.Name] = true
	}
	for _, instance := range instances {
		delete(missing, instance[key])
	}
	for _, instance := range r.scanner.last(r.name).Instances {
		if missing[instance[key]] {
			instances = append(instances, instance)
		}
	}
	slices.SortStableFunc(instances, func(a, b map[string]string) int { return order(a[key], b[key]) })
	return instances
}

// instanceOf builds an instance from alternating names and values. It leaves out empty values.
func instanceOf(namesAndValues ...string) map[string]string {
	instance := make(map[string]string, len(namesAndValues)/2)
	for i := 0; i < len(namesAndValues); i += 2 {
		if value := namesAndValues[i+1]; value != "" {
			instance[namesAndValues[i]] = validText(value)
		}
	}
	return instance
}
