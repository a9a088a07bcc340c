// Package live keeps the devices of running containers right: their files, their cgroup's rules and their udev events.
package live

import (
	"context"
	"log/slog"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Target is what one running container should have of the plugin's devices.
type Target struct {
	Container *cri.Container
	// Given are those of the container's devices that the runtime made for the plugin. The others are left alone.
	Given []cri.Device
	// Want is ordered by path.
	Want []File
}

// File is a device file in a container.
type File struct {
	Path   string
	Number host.Number
	// Permissions has any of r, w and m.
	Permissions string
	// Links are the paths of symlinks to it.
	Links []string
	// Event has the properties of the udev event that announces it, as in [host.UdevEntry]. With none, it is not announced.
	Event []string
}

// Result is what a container was left with.
type Result struct {
	// Numbers are those of the plugin's that it may still be able to open.
	Numbers []host.Number
	// Err says why it is not as its target says.
	Err error
}

// Options configure a Keeper.
type Options struct {
	// ProcDir is where the host's /proc is mounted.
	ProcDir string
	// Name tells this plugin's changes from those of another on the node. It has 8 hex digits.
	Name string
	Log  *slog.Logger
}

// Keeper changes containers, each on a goroutine of its own.
type Keeper struct {
	changed latest.Signal
}

// New returns a Keeper with no targets.
func New(Options) *Keeper { return &Keeper{changed: latest.NewSignal()} }

// Set replaces the targets, which must not be changed afterwards. It never waits for a container.
func (k *Keeper) Set([]Target) {}

// Results returns the outcome of the last attempt on each target, by the container's ID.
func (k *Keeper) Results() map[string]Result { return nil }

// Changed fires when the results have changed.
func (k *Keeper) Changed() <-chan struct{} { return k.changed }

// Run works until ctx ends.
func (k *Keeper) Run(ctx context.Context) { <-ctx.Done() }
