package live

import (
	"log/slog"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/rootfs"
)

// Target is what one running container should have of the plugin's devices.
type Target struct {
	Container *cri.Container
	// Given lists the device files that the runtime made at the container's start, at this plugin's request. The container's other device
	// files are left alone.
	Given []cri.Device
	// Want lists the files that the container should have now, in order of path.
	Want []File
	// Departed lists the devices in Given that have gone, so that the container can be told. It has only those whose udev events are known.
	Departed []File
}

// File is a device file in a container.
type File struct {
	Path   string
	Number host.Number
	// Origin is the host's file. The container has the number only for as long as that file exists.
	Origin host.Origin
	// Permissions has any of r, w and m.
	Permissions string
	// Links are the paths of symlinks to the file.
	Links []string
	// Event lists the properties of the udev event that announces the file, as in [host.UdevEntry]. If Event is empty, no event is sent.
	Event []string
}

// Result is the outcome of an attempt to bring a container to its Target.
type Result struct {
	// Numbers lists the plugin's devices that the container may still be able to open. Usable lists the ones that it surely can open.
	Numbers, Usable []host.Number
	// Err says why the container does not match its target.
	Err error
}

// Options configure a [Keeper], which brings running containers to their targets.
type Options struct {
	// ProcDir is where the host's /proc is mounted.
	ProcDir string
	// Name tells this plugin's changes from those of another on the node. It has 8 hex digits.
	Name string
	// Root has the host's device files.
	Root host.Root
	Log  *slog.Logger
}

// MakeNode puts a device file of mode 0666 at a path on the host, in one step. It does nothing if that is there already.
func MakeNode(path string, n host.Number) error { return rootfs.MakeNode(path, n) }
