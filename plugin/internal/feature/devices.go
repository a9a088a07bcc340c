package feature

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

func deviceReaders() []reader {
	return []reader{
		{"pci.device", host.ChangePCI, readPCI},
		{"usb.device", host.ChangeUSB, readUSB},
		{"storage.block", host.ChangeStorage, readBlockDevices},
	}
}

func readBlockDevices(r *reading) Feature {
	return Feature{Instances: r.instances("/sys/block", withAttributes("queue/dax", "queue/rotational", "queue/nr_zones", "queue/zoned"))}
}

// pairs builds an instance from alternating names and values. It leaves out empty values.
func pairs(namesAndValues ...string) map[string]string {
	instance := make(map[string]string, len(namesAndValues)/2)
	for i := 0; i < len(namesAndValues); i += 2 {
		if value := namesAndValues[i+1]; value != "" {
			instance[namesAndValues[i]] = validText(value)
		}
	}
	return instance
}

func readPCI(r *reading) Feature {
	functions, err := r.inventory.PCI()
	r.Fail(err)
	faults := r.inventory.PCIFaults()
	hasBus := len(functions) > 0 || len(faults) > 0
	if err != nil || !hasBus {
		return Feature{}
	}
	instances := make([]map[string]string, len(functions))
	for i := range functions {
		instances[i] = pciInstance(&functions[i])
	}
	return Feature{Instances: r.withUnreadableItems(instances, "address", strings.Compare, faults)}
}

func pciInstance(f *host.PCIFunction) map[string]string {
	instance := pairs(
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
	if f.NUMA >= 0 {
		instance["numa_node"] = strconv.Itoa(f.NUMA)
	}
	return instance
}

// withUnreadableItems keeps the items of a bus from vanishing because they cannot be read. The inventory keeps an item's previous
// value, but has none after a restart, so this adds the stored instances of such items. It also records the faults as failures.
// key is the attribute that names an item, and order sorts those names.
func (r *reading) withUnreadableItems(
	instances []map[string]string, key string, order func(a, b string) int, faults []host.Fault,
) []map[string]string {
	if len(faults) == 0 {
		return instances
	}
	missing := map[string]bool{}
	for _, fault := range faults {
		r.Fail(fault.Err)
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

func readUSB(r *reading) Feature {
	devices, err := r.inventory.USB()
	r.Fail(err)
	if err != nil {
		return Feature{}
	}
	instances := []map[string]string{}
	for i := range devices {
		d := &devices[i]
		device := pairs("class", d.Class, "vendor", d.Vendor, "device", d.Product, "serial", d.Serial, "port", d.Port)
		if d.Class != "00" {
			instances = append(instances, device)
			continue
		}
		for _, class := range d.Classes() { // Class 00 leaves the class to each interface.
			function := maps.Clone(device)
			function["class"] = class
			instances = append(instances, function)
		}
	}
	return Feature{Instances: r.withUnreadableItems(instances, "port", text.CompareNatural, r.inventory.USBFaults())}
}
