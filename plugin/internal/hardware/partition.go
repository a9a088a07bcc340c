package hardware

import (
	"fmt"
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// An AMD GPU can be split into partitions, each with its own render node. The driver makes device files for all possible partitions, but
// only those that the GPU's mode uses are "working". The others are "idle".

// PartitionKey returns the key of a GPU's partition n, such as 0000:05:00.0/xcp1. n is an index into [host.PCIFunction.Partitions].
func (x *PCIIndex) PartitionKey(f *host.PCIFunction, n int) Key {
	return x.Key(f.Address).child(GPUPartition, fmt.Sprint(f.Address, "/xcp", n))
}

// gpuPartitionOf returns the key of the working GPU partition that a device file belongs to, if there is one. sysPath is the file's
// directory in sysfs, such as /sys/devices/platform/amdgpu_xcp_1/drm/card2. A partition's render node is in the same drm directory.
func (r *Resolver) gpuPartitionOf(sysPath string) (Key, bool) {
	if path.Base(path.Dir(sysPath)) != "drm" {
		return Key{}, false
	}
	index := r.PCI()
	for i := range index.Functions {
		for n, render := range index.Functions[i].Partitions {
			if strings.HasPrefix(sysPath, path.Dir(render.SysPath)+"/") {
				return index.PartitionKey(&index.Functions[i], n), true
			}
		}
	}
	return Key{}, false
}

// IsIdlePartition reports whether a file is that of a GPU partition which the GPU's mode does not use.
func (r *Resolver) IsIdlePartition(file host.File) bool {
	if !host.IsGPUPartition(file.SysPath) {
		return false
	}
	_, working := r.gpuPartitionOf(file.SysPath)
	return !working
}
