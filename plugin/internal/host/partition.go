package host

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
)

const (
	// kfdNodes has a node for each processor that AMD's compute driver knows: a CPU, a GPU, or a working partition of one.
	kfdNodes = "/sys/devices/virtual/kfd/kfd/topology/nodes"
	// partitionDevices is the path prefix of the platform devices that amdgpu makes for a GPU's further partitions.
	// The driver makes seven for each GPU that can be split, and refuses to open the ones that the GPU's mode does not use.
	partitionDevices = "/sys/devices/platform/amdgpu_xcp"
	drmMajor         = 226
)

// IsGPUPartition reports whether a sysfs directory is below one of amdgpu's platform devices, working or not.
func IsGPUPartition(sysPath string) bool { return strings.HasPrefix(sysPath, partitionDevices) }

// readPartitions returns the render node of each working partition of an AMD GPU, or nil if it is not split.
func (r Reader) readPartitions(f *PCIFunction) []DeviceFile {
	first, found := r.renderMinor()
	if !found {
		return nil
	}
	minors := r.Root.minorsInTopology(first)
	if minors == nil {
		// Fall back on counting, since KFD, the compute driver, hides a node from a process whose cgroup may not open its render node, as in
		// the plugin's container. The driver numbers a GPU's further render nodes right after its first.
		for n := range r.countPartitions() {
			minors = append(minors, first+n)
		}
	}
	files := []DeviceFile{renderNode(fmt.Sprint(f.SysPath, "/drm/renderD", first))}
	for _, minor := range minors {
		if dir := r.Root.SysPathOf(Char, drmMajor, minor); IsGPUPartition(dir) {
			files = append(files, renderNode(dir))
		}
	}
	if len(files) == 1 { // With only its own render node, the GPU is not split.
		return nil
	}
	return files
}

func renderNode(dir string) DeviceFile {
	return DeviceFile{Name: "/dev/dri/" + path.Base(dir), SysPath: dir, Subsystem: "drm", Slot: "renderD0", Primary: true}
}

// renderMinor returns the number of the function's own render node.
func (r Reader) renderMinor() (uint32, bool) {
	names, _ := r.List("drm")
	for _, name := range names {
		if minor, err := strconv.ParseUint(strings.TrimPrefix(name, "renderD"), 10, 32); err == nil {
			return uint32(minor), true
		}
	}
	return 0, false
}

// kfdNode is what ties a render node to a GPU, from a node's properties.
type kfdNode struct {
	minor  uint32 // drm_render_minor
	domain uint32 // domain
	// slot is location_id without its last three bits, where the partition's number overlays the function's.
	slot uint32
}

// minorsInTopology returns the minor numbers of the render nodes that KFD shows in the same PCI slot as first, or nil if KFD hides first.
func (r Root) minorsInTopology(first uint32) (minors []uint32) {
	reader := r.Reader()
	names, _ := reader.List(kfdNodes)
	var nodes []kfdNode
	for _, name := range names {
		nodes = append(nodes, parseKFDNode(reader.Optional(path.Join(kfdNodes, name, "properties"))))
	}
	i := slices.IndexFunc(nodes, func(n kfdNode) bool { return n.minor == first })
	if i < 0 {
		return nil
	}
	for _, node := range nodes {
		if node.domain == nodes[i].domain && node.slot == nodes[i].slot {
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
			node.slot = uint32(value) >> 3
		}
	}
	return node
}

// countPartitions goes by the function's mode. In CPX, each compute die that is not fused off is a partition.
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
			if fused, err := strconv.ParseUint(r.Optional(path.Join(dies, name, "harvest")), 0, 8); err == nil && fused == 0 {
				count++
			}
		}
	}
	return count
}
