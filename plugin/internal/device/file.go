package device

import (
	"cmp"
	"path"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// File is a device file, or a directory of them, as a container gets it.
type File struct {
	// The embedded host.File has Name, the path that the policy gave or matched, and Path, which is Name with its symlinks resolved.
	host.File
	// Placement is the policy's containerPath, such as /dev/serial/. ContainerPath is the result for this file: /dev/serial/ttyUSB0.
	Placement, ContainerPath string
	Permissions              string
	// Slot is the file's name within its device, and stays when the kernel renumbers the file. Containers reach a file that has a slot
	// through a symlink, which is named after the slot. So the link can lead to /dev/ttyUSB0 now, and to /dev/ttyUSB1 after a replug.
	Slot string
	// Target is what symlinks to the file point to. Where possible, it is a path that stops resolving when the hardware goes.
	Target string
	// Contents are the device files in a directory. Partial is true if some are left out, as when the host or another policy has them.
	Contents []host.File
	Partial  bool
	// Udev is nil unless the policy has udev: true. It maps a host path to udev's entry, which is nil until udev has written it.
	Udev map[string]*host.UdevEntry

	// Key identifies the file's hardware. It is zero for a file that only gives access to others, such as /dev/vfio/vfio.
	Key hardware.Key
	// Vendor is the vendor ID of the file's USB device, if it has one.
	Vendor string
	// Pinned is true if a holder keeps this hardware rather than this path. A match of /dev/ttyUSB* is pinned: if its stick returns as
	// /dev/ttyUSB1, the holder gets that file, and not whatever /dev/ttyUSB0 is then.
	Pinned bool
	// Common is true if the policy gives the file to several devices on purpose.
	Common bool
	// incidental is true for a file from extraPaths, and for a link in a directory. It is dropped if another policy needs its hardware.
	incidental bool
}

// RecordName returns the name under which [Record.Files] stores the file: its slot, or its Name if it has no slot.
func (f *File) RecordName() string { return cmp.Or(f.Slot, f.Name) }

// Node is one device file (a device node, not a Kubernetes Node) at one path in a container.
type Node struct {
	host.File
	// Target and Permissions are as in [File].
	ContainerPath, Target, Permissions string
	// Udev is udev's entry for the file, once there is one. If the file appears at two paths, only the Node at the host's path has it.
	Udev *host.UdevEntry
}

// Nodes returns the device files that a container gets for f: the file itself, or the contents of a directory. With udev: true, each must
// also appear at its path on the host, since udev's entry names that path. So /dev/ttyUSB0, placed at /dev/zigbee, gives two Nodes.
func (f *File) Nodes() (nodes []Node) {
	add := func(file host.File, containerPath, target string) {
		node := Node{File: file, ContainerPath: containerPath, Target: target, Permissions: f.Permissions}
		if f.Udev != nil && containerPath != file.Path {
			nodes = append(nodes, node)    // This copy is where the policy puts the file.
			node.ContainerPath = file.Path // The next one is at the host's path.
		}
		node.Udev = f.Udev[file.Path]
		nodes = append(nodes, node)
	}
	if f.Type != host.Directory {
		add(f.File, f.ContainerPath, cmp.Or(f.Target, f.Path))
	}
	for _, content := range f.Contents {
		add(content, path.Join(f.ContainerPath, strings.TrimPrefix(content.Path, f.Path)), content.Path)
	}
	return nodes
}

// Paths returns the node's own path in a container, and those of udev's links to it.
func (n *Node) Paths() []string {
	if n.Udev == nil {
		return []string{n.ContainerPath}
	}
	return append([]string{n.ContainerPath}, n.Udev.Links...)
}

// Place returns where the device file called name appears in a container, given a policy's containerPath. For /dev/ttyUSB0, the placement
// "" gives /dev/ttyUSB0, "/dev/serial/" gives /dev/serial/ttyUSB0, and "/dev/zigbee" gives /dev/zigbee.
func Place(placement, name string) string {
	switch {
	case placement == "":
		return name
	case strings.HasSuffix(placement, "/"):
		return path.Join(placement, path.Base(name))
	}
	return path.Clean(placement)
}

// refusal says why a device file cannot be a device of a container, or returns "".
func refusal(file host.File) string {
	if file.Refusal == "" && file.Type == host.Regular {
		return file.Name + " is not a device file or a directory; hand it over with mounts"
	}
	return file.Refusal
}

// Helper device files only give access to others, so any number of resources may have them.
const (
	vfioContainer = "/dev/vfio/vfio"
	iommufd       = "/dev/iommu"
	tun           = "/dev/net/tun"
	vhostNet      = "/dev/vhost-net"
	rdmaCM        = "/dev/infiniband/rdma_cm"
)

// IsHelper reports whether a path is that of a helper file.
func IsHelper(name string) bool {
	return name == vfioContainer || name == iommufd || name == tun || name == vhostNet || name == rdmaCM
}
