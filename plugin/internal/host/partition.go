package host

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

// An AMD Instinct GPU can be split into partitions, each of which works as a GPU and has its own render node, such as /dev/dri/renderD129.
// The driver makes render nodes for all possible partitions. This file finds the "working" ones, which the GPU's current mode uses.

const (
	// kfdNodes has a directory for each processor that KFD, AMD's compute driver, knows: a CPU, a GPU, or a working partition.
	kfdNodes = "/sys/devices/virtual/kfd/kfd/topology/nodes"
	// partitionDevices is the path prefix of the platform devices that amdgpu makes for a GPU's further partitions.
	// The driver makes seven for each GPU that can be split, and refuses to open the ones that the GPU's mode does not use.
	partitionDevices = "/sys/devices/platform/amdgpu_xcp"
	drmMajor         = 226
)

// IsGPUPartition reports whether a sysfs directory is below one of amdgpu's platform devices, working or not.
func IsGPUPartition(sysPath string) bool { return strings.HasPrefix(sysPath, partitionDevices) }

// readPartitions returns the render node of each working partition of an AMD GPU, or nil if the GPU is not split. r has the GPU's sysfs
// directory open.
func (r Reader) readPartitions(f *PCIFunction) []DeviceFile {
	ownMinor, found := r.renderMinor()
	if !found {
		return nil
	}
	minors := r.Root.minorsInTopology(ownMinor)
	if minors == nil {
		// KFD hides a GPU from a process whose cgroup may not open its render node, as in the plugin's container. So count the partitions
		// instead: the driver numbers a GPU's further render nodes right after the GPU's own.
		for n := range r.countPartitions() {
			minors = append(minors, ownMinor+n)
		}
	}
	files := []DeviceFile{renderNode(fmt.Sprint(f.SysPath, "/drm/renderD", ownMinor))}
	for _, minor := range minors { // ownMinor is among them, but is not below a platform device, and so is not added twice.
		if dir := r.Root.SysPathOf(Char, drmMajor, minor); IsGPUPartition(dir) {
			files = append(files, renderNode(dir))
		}
	}
	if len(files) == 1 { // With only its own render node, the GPU is not split.
		return nil
	}
	return files
}

// renderNode describes the render node at a sysfs directory. Each partition is a device of its own, and its render node is that device's
// first and main file. So all of them have the same Slot.
func renderNode(dir string) DeviceFile {
	return DeviceFile{Name: "/dev/dri/" + path.Base(dir), SysPath: dir, Subsystem: "drm", Slot: "renderD0", Primary: true}
}

// renderMinor returns the minor number of the GPU's own render node: 128 for renderD128.
func (r Reader) renderMinor() (uint32, bool) {
	names, _ := r.List("drm")
	for _, name := range names {
		if minor, err := strconv.ParseUint(strings.TrimPrefix(name, "renderD"), 10, 32); err == nil {
			return uint32(minor), true
		}
	}
	return 0, false
}

// kfdNode has the properties of an entry of kfdNodes that tie a render node to a GPU's PCI address.
type kfdNode struct {
	minor  uint32 // drm_render_minor
	domain uint32 // domain
	// pciSlot is location_id without its last three bits, which differ between the partitions of one GPU.
	pciSlot uint32
}

// minorsInTopology returns the minor numbers of all the render nodes that KFD shows for one GPU, which are those in the same PCI slot as
// the GPU's own render node. It returns nil if KFD hides the GPU.
func (r Root) minorsInTopology(ownMinor uint32) (minors []uint32) {
	reader := r.Reader()
	names, _ := reader.List(kfdNodes)
	var nodes []kfdNode
	for _, name := range names {
		nodes = append(nodes, parseKFDNode(reader.Optional(path.Join(kfdNodes, name, "properties"))))
	}
	own := slices.IndexFunc(nodes, func(n kfdNode) bool { return n.minor == ownMinor })
	if own < 0 {
		return nil
	}
	for _, node := range nodes {
		if node.domain == nodes[own].domain && node.pciSlot == nodes[own].pciSlot {
			minors = append(minors, node.minor)
		}
	}
	return minors
}

func parseKFDNode(properties string) (node kfdNode) {
	for line := range strings.Lines(properties) {
		name, digits, _ := strings.Cut(strings.TrimSpace(line), " ")
		value, _ := strconv.ParseUint(digits, 10, 32) // A value that is no number counts as missing.
		switch name {
		case "drm_render_minor":
			node.minor = uint32(value)
		case "domain":
			node.domain = uint32(value)
		case "location_id":
			node.pciSlot = uint32(value) >> 3
		}
	}
	return node
}

// countPartitions returns how many partitions the GPU's mode gives: dual, triple, quad, or in CPX one for each compute die. A die that was
// disabled in the factory ("harvested") does not count. It returns 0 for a GPU that is not split.
func (r Reader) countPartitions() (count uint32) {
	const dies = "ip_discovery/die/0/GC"
	switch mode, _ := r.Text("current_compute_partition"); mode {
	case "DPX":
		return 2
	case "TPX":
		return 3
	case "QPX":
		return 4
	case "CPX":
		names, _ := r.List(dies)
		for _, name := range names {
			if harvested, err := strconv.ParseUint(r.Optional(path.Join(dies, name, "harvest")), 0, 8); err == nil && harvested == 0 {
				count++
			}
		}
	}
	return count
}
