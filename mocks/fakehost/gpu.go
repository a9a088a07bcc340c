package fakehost

import "fmt"

// An Instinct has eight compute dies, of which two are fused off.
const dies, workingDies = 8, 6

// partitionsIn maps each mode of an Instinct to its number of compute partitions.
var partitionsIn = map[string]int{"SPX": 1, "DPX": 2, "TPX": 3, "CPX": workingDies}

// AddInstinct adds the nth AMD Instinct MI300A, from 0000:05:00.0 on, in the mode SPX, DPX, TPX or CPX.
// As in drivers/gpu/drm/amd/amdgpu/amdgpu_xcp.c, it has eight render nodes in any mode.
//
// KFD, AMD's compute driver, lists each partition in its topology in sysfs. If topology is false, those entries have no properties, which
// is what a process sees that may not open the partitions' render nodes.
func (h *Host) AddInstinct(n int, mode string, topology bool) {
	bus := 5 + n
	first := dies * n // This is the number of the GPU's first DRM card.
	address := fmt.Sprintf("0000:%02x:00.0", bus)
	h.AddPCI(PCIFunction{Address: address, Class: "120000", Vendor: "1002", Device: "74a0", Binding: Binding{Driver: "amdgpu", Nodes: drm(uint32(first))}})
	h.Attributes(PCIPath(address), map[string]string{"current_compute_partition": mode})
	for die := range dies {
		fusedOff := "0x00\n"
		if die >= workingDies {
			fusedOff = "0x01\n"
		}
		h.File(fmt.Sprintf("%s/ip_discovery/die/0/GC/%d/harvest", PCIPath(address), die), fusedOff)
	}
	// The first render node belongs to the PCI function. The other seven belong to platform devices, which are numbered across all GPUs.
	for i := 1; i < dies; i++ {
		for _, node := range drm(uint32(first + i)) {
			h.AddNode(fmt.Sprint("/sys/devices/platform/amdgpu_xcp_", n*(dies-1)+i-1), node)
		}
	}
	for i := range partitionsIn[mode] {
		node := fmt.Sprint(virtualDevices, "/kfd/kfd/topology/nodes/", 1+first+i)
		h.Dir(node)
		if topology {
			h.File(node+"/properties", fmt.Sprintf("location_id %d\ndomain 0\ndrm_render_minor %d\n", bus<<8|i, 128+first+i))
		}
	}
	if topology { // Hide the mode, so that the code under test must find the partitions from the topology alone.
		h.Remove(PCIPath(address) + "/current_compute_partition")
	}
}
