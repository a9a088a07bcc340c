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
	// Given are those of the container's devices that the runtime made for the plugin. The others are left alone.
	Given []cri.Device
	// Want has the files that it should have now, in order of path.
	Want []File
	// Departed has those of Given that have gone, if their udev events are still known.
	Departed []File
}

// File is a device file in a container.
type File struct {
	Path   string
	Number host.Number
	// Origin is the host's file. The container has the number only for as long as that is there.
	Origin host.Origin
	// Permissions has any of r, w and m.
	Permissions string
	// Links are the paths of symlinks to it.
	Links []string
	// Event has the properties of the udev event that announces it, as in [host.UdevEntry]. With none, it is not announced.
	Event []string
}

// Result is what a container was left with.
type Result struct {
	// Numbers are those of the plugin's that it may still be able to open, and Usable those of them that it surely can.
	Numbers, Usable []host.Number
	// Err says why it is not as its target says.
	Err error
}

// Options configure a Keeper.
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
