package fakehost

import "fmt"

const dies, workingDies = 8, 6

// partitionsIn maps each mode of an Instinct to its number of compute partitions.
var partitionsIn = map[string]int{"SPX": 1, "DPX": 2, "TPX": 3, "CPX": workingDies}

// AddInstinct adds the nth AMD Instinct MI300A, from 0000:05:00.0 on, in the mode SPX, DPX, TPX or CPX. Two of its eight dies are
// fused off. As in drivers/gpu/drm/amd/amdgpu/amdgpu_xcp.c, it has eight render nodes in any mode. If topology is false, the nodes in
// KFD's topology have no properties, which is what a process sees that may not open them.
func (h *Host) AddInstinct(n int, mode string, topology bool) {
	bus, first := 5+n, dies*n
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
	for i := 1; i < dies; i++ {
		for _, node := range drm(uint32(first + i)) {
			h.AddNode(fmt.Sprint("/sys/devices/platform/amdgpu_xcp_", first-n+i-1), node)
		}
	}
	for i := range partitionsIn[mode] {
		node := fmt.Sprint(virtualDevices, "/kfd/kfd/topology/nodes/", 1+first+i)
		h.Dir(node)
		if topology {
			h.File(node+"/properties", fmt.Sprintf("location_id %d\ndomain 0\ndrm_render_minor %d\n", bus<<8|i, 128+first+i))
		}
	}
	if topology { // The topology must be enough by itself.
		h.Remove(PCIPath(address) + "/current_compute_partition")
	}
}
