package discovery

import "strings"

// elements maps a feature to the names of its attributes, for the features whose names are the same on every host.
var elements = map[string]string{
	"cpu.coprocessor": "nx_gzip",
	"cpu.cstate":      "enabled",
	"cpu.model":       "vendor_id family id hypervisor",
	"cpu.pstate":      "status turbo scaling_governor",
	"cpu.rdt":         "RDTMON RDTCMT RDTMBM RDTL3CA RDTL3CA_NUM_CLOSID RDTL2CA RDTMBA",
	"cpu.security": `sgx.enabled sgx.epc tdx.enabled tdx.total_keys tdx.protected
		sev.enabled sev.asids sev.es.enabled sev.encrypted_state_ids sev.snp.enabled se.enabled`,
	"cpu.sst":         "bf.enabled",
	"cpu.topology":    "hardware_multithreading socket_count",
	"kernel.kvm":      "enabled",
	"kernel.selinux":  "enabled",
	"kernel.version":  "full major minor revision",
	"memory.numa":     "is_numa node_count",
	"memory.nv":       "name devtype mode",
	"memory.swap":     "enabled",
	"network.device":  "name operstate speed mtu sriov_numvfs sriov_totalvfs",
	"network.uplink":  "name address port subfunction",
	"network.virtual": "name operstate speed mtu",
	"pci.auxiliary":   "name parent type",
	"pci.device": `class vendor device subsystem_vendor subsystem_device sriov_totalvfs
		iommu_group/type iommu/intel-iommu/version address driver numa_node iommu_group vfio`,
	"pci.mediated":  "name parent type type_name",
	"pci.vdpa":      "name parent type",
	"storage.block": "name dax rotational nr_zones zoned",
	"storage.disk":  "name model serial wwid transport size address port in_use spare",
	"system.dmiid": `bios_date bios_vendor bios_version board_asset_tag board_name board_vendor board_version
		chassis_asset_tag chassis_type chassis_vendor chassis_version product_family product_name product_sku product_version sys_vendor`,
	"system.name":  "nodename",
	"system.video": "name parent",
	"usb.device":   "class vendor device serial port",
}

// Elements returns the names of all attributes that a built-in feature, or an instance of it, can have.
// It returns none for a feature whose names come from the host, such as kernel.config.
func Elements(feature string) []string { return strings.Fields(elements[feature]) }
