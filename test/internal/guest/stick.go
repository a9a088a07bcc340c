package guest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// A Stick is an emulated FTDI USB serial adapter, and its value is the serial number. QEMU appends what the guest writes to the stick to a
// file on this machine, so a test can tell for certain which stick a container has.
type Stick string

func (s Stick) id() string { return "stick-" + string(s) }

// Plug plugs a stick into the hub's port 1 to 8, and returns its device file, such as /dev/ttyUSB0, once udev has seen it.
func (g *Guest) Plug(ctx context.Context, s Stick, port int) (string, error) {
	g.plugs++
	// QEMU's back end is what writes the file. An unplugged stick leaves its back end behind, so each plug needs a new name.
	backend := fmt.Sprint("serial", g.plugs)
	if err := g.Monitor(ctx, "chardev-add", map[string]any{
		"id":      backend,
		"backend": map[string]any{"type": "file", "data": map[string]any{"out": g.path(s.id()), "append": true}},
	}); err != nil {
		return "", err
	}
	if err := g.Monitor(ctx, "device_add", map[string]any{
		"driver": "usb-serial", "id": s.id(), "bus": "usb.0", "port": fmt.Sprint("1.", port), "chardev": backend, "serial": s,
	}); err != nil {
		return "", err
	}
	if err := g.Await(ctx, "test -c "+s.udevLink()); err != nil {
		return "", err
	}
	return g.DeviceFile(ctx, s)
}

// Unplug pulls a stick, and waits until udev has seen it go.
func (g *Guest) Unplug(ctx context.Context, s Stick) error {
	if err := g.Monitor(ctx, "device_del", map[string]any{"id": s.id()}); err != nil {
		return err
	}
	return g.Await(ctx, "test ! -L "+s.udevLink())
}

// DeviceFile returns the device file of a stick that is plugged in.
func (g *Guest) DeviceFile(ctx context.Context, s Stick) (string, error) {
	return g.Shell(ctx, "readlink -ev "+s.udevLink())
}

func (s Stick) udevLink() string {
	return "/dev/serial/by-id/usb-QEMU_QEMU_USB_SERIAL_" + string(s) + "-if00-port0"
}

// Received returns the words that have been written to a stick, across all its plugs and the guest's reboots.
func (g *Guest) Received(s Stick) ([]string, error) {
	data, err := os.ReadFile(g.path(s.id()))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	// Drop an unfinished last line, which may still be on its way.
	text := string(data)
	return strings.Fields(text[:strings.LastIndexByte(text, '\n')+1]), err
}
