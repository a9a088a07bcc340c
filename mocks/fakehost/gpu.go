package fakehost

import "fmt"

// An AMD Instinct MI300A is a GPU that can be split into partitions, each with a render node such as /dev/dri/renderD128. It has eight
// compute dies, of which two are disabled at the factory.
const dies, workingDies = 8, 6

// partitionsIn maps each mode of an Instinct to its number of compute partitions.
var partitionsIn = map[string]int{"SPX": 1, "DPX": 2, "TPX": 3, "CPX": workingDies}

// AddInstinct adds the nth Instinct, from 0000:05:00.0 on, in the partition mode SPX, DPX, TPX or CPX. As in
// drivers/gpu/drm/amd/amdgpu/amdgpu_xcp.c, it has eight render nodes in any mode, so some belong to no partition.
//
// KFD, AMD's compute driver, has an entry for each partition in its topology in sysfs. If topology is true, the code under test must find
// the partitions from those entries. If topology is false, the entries have no properties, as for a process that may not open the render
// nodes. The code must then work the partitions out from the mode and the number of working dies.
func (h *Host) AddInstinct(n int, mode string, topology bool) {
	bus := 5 + n
	firstCard := dies * n // Each GPU has a card, with its render node, for each die.
	address := fmt.Sprintf("0000:%02x:00.0", bus)
	h.AddPCI(PCIFunction{
		Address: address, Class: "120000", Vendor: "1002", Device: "74a0",
		Binding: Binding{Driver: "amdgpu", Nodes: drm(uint32(firstCard))}, // drm(n) is /dev/dri/card<n> and renderD<128+n>.
	})
	h.Attributes(PCIPath(address), map[string]string{"current_compute_partition": mode})
	for die := range dies { // Each die has a file named harvest, which says whether the die is disabled.
		disabled := "0x00\n"
		if die >= workingDies {
			disabled = "0x01\n"
		}
		h.File(fmt.Sprintf("%s/ip_discovery/die/0/GC/%d/harvest", PCIPath(address), die), disabled)
	}
	// The first render node belongs to the PCI function. The other seven belong to platform devices, which are numbered across all GPUs.
	const platformDevicesPerGPU = dies - 1
	for i := range platformDevicesPerGPU {
		platformDevice := fmt.Sprint("/sys/devices/platform/amdgpu_xcp_", n*platformDevicesPerGPU+i)
		for _, node := range drm(uint32(firstCard + 1 + i)) {
			h.AddNode(platformDevice, node)
		}
	}
	for i := range partitionsIn[mode] {
		entry := fmt.Sprint(virtualDevices, "/kfd/kfd/topology/nodes/", 1+firstCard+i) // KFD's entry 0 is the CPU.
		h.Dir(entry)
		if topology {
			location := bus<<8 | i // This is the GPU's PCI address, with the partition's index in place of the function's.
			renderMinor := 128 + firstCard + i
			h.File(entry+"/properties", fmt.Sprintf("location_id %d\ndomain 0\ndrm_render_minor %d\n", location, renderMinor))
		}
	}
	if topology { // Hide the mode, which leaves the topology as the only source.
		h.Remove(PCIPath(address) + "/current_compute_partition")
	}
}
