// Package fakehost builds the /sys, /proc and /dev of a made-up machine in a
// temporary directory, laid out as the kernel does.
//
// Its device files are real ones where the process may make them. Elsewhere they
// are FIFOs, which are advertised just the same but have no device numbers. They
// are never opened.
package fakehost

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Host is a made-up machine. Its methods take the machine's own absolute paths,
// make missing parents, and fail the test on any error.
type Host struct {
	// Root is the value for --host-root.
	Root string

	tb testing.TB
	// When Unplug removes a sysfs directory, it must also remove some files elsewhere. nodes maps each directory to its device file and
	// its link in /sys/dev, and links maps it to its entries in lists such as /sys/class/tty.
	nodes map[string][]string
	links map[string][]string
}

// New returns a machine with an empty /dev, which is removed when the test ends.
func New(tb testing.TB) *Host {
	tb.Helper()
	h := &Host{Root: tb.TempDir(), tb: tb, nodes: map[string][]string{}, links: map[string][]string{}}
	h.Dir("/dev")
	return h
}

func (h *Host) must(err error) {
	h.tb.Helper()
	if err != nil {
		h.tb.Fatal(err)
	}
}

// Path returns where the machine's path p really is.
func (h *Host) Path(p string) string { return filepath.Join(h.Root, p) }

// Dir makes a directory.
func (h *Host) Dir(p string) { h.must(os.MkdirAll(h.Path(p), 0o755)) }

// File writes a file.
func (h *Host) File(p, content string) {
	h.Dir(path.Dir(p))
	h.must(os.WriteFile(h.Path(p), []byte(content), 0o644))
}

// Attributes writes files in dir, each with the newline that sysfs adds. Empty values are left out.
func (h *Host) Attributes(dir string, attributes map[string]string) {
	h.Dir(dir)
	for name, value := range attributes {
		if value != "" {
			h.File(path.Join(dir, name), value+"\n")
		}
	}
}

// Symlink makes or replaces, in one step, a symlink whose text is target.
func (h *Host) Symlink(p, target string) {
	h.Dir(path.Dir(p))
	temporary := h.Path("/.symlink")
	h.must(os.Symlink(target, temporary))
	h.must(os.Rename(temporary, h.Path(p)))
}

// Link makes a relative symlink to the absolute path target, as sysfs and udev do.
func (h *Host) Link(p, target string) {
	relative, err := filepath.Rel(path.Dir(p), target)
	h.must(err)
	h.Symlink(p, relative)
}

// Remove removes p and all below it.
func (h *Host) Remove(p string) { h.must(os.RemoveAll(h.Path(p))) }

// Char makes a character device with mode 0660 that has no entry in sysfs. It
// reports whether the file has the numbers, rather than being a FIFO.
func (h *Host) Char(p string, major, minor uint32) (numbered bool) {
	h.Dir(path.Dir(p))
	err := unix.Mknod(h.Path(p), unix.S_IFCHR|0o660, int(unix.Mkdev(major, minor)))
	numbered = !errors.Is(err, unix.EPERM)
	if !numbered {
		err = unix.Mkfifo(h.Path(p), 0o660)
	}
	h.must(err)
	return numbered
}

// Node is the device file of a character device that has an entry in sysfs.
type Node struct {
	// Dir is its directory below that of its hardware, such as ttyUSB0/tty/ttyUSB0. It is empty for the hardware's own file.
	Dir string
	// Name is its path below /dev.
	Name         string
	Major, Minor uint32
}

// subsystemList returns the directory of the class or bus that lists the device file, or "" if the file is that of the hardware itself.
//
// n.Dir tells class from bus. The kernel puts a class's devices in a directory with the name of the class, which ends in no digit:
// ttyUSB0/tty/ttyUSB0 gives /sys/class/tty. It puts a bus's devices directly below their parent: media0 gives /sys/bus/media/devices.
func (n Node) subsystemList() string {
	const digits = "0123456789"
	if n.Dir == "" {
		return ""
	}
	for dir := path.Dir(n.Dir); dir != "." && dir != "/"; dir = path.Dir(dir) {
		if name := path.Base(dir); name == strings.TrimRight(name, digits) {
			return "/sys/class/" + name
		}
	}
	return "/sys/bus/" + strings.TrimRight(path.Base(n.Dir), digits) + "/devices"
}

// AddNode gives the hardware at the sysfs directory parent a character device.
// As in the kernel, the device file comes last.
func (h *Host) AddNode(parent string, n Node) {
	dir, number := path.Join(parent, n.Dir), fmt.Sprintf("%d:%d", n.Major, n.Minor)
	h.Attributes(dir, map[string]string{"uevent": fmt.Sprintf("MAJOR=%d\nMINOR=%d\nDEVNAME=%s", n.Major, n.Minor, n.Name)})
	h.File(dir+"/dev", number+"\n")
	if list := n.subsystemList(); list != "" {
		h.register(list, dir)
	}
	h.Link("/sys/dev/char/"+number, dir)
	h.Char("/dev/"+n.Name, n.Major, n.Minor)
	h.nodes[dir] = []string{"/dev/" + n.Name, "/sys/dev/char/" + number}
}

// register adds a sysfs directory to the list of a bus or a class, such as /sys/bus/pci/devices, and gives it the link named subsystem that
// leads back.
func (h *Host) register(list, dir string) {
	h.Link(dir+"/subsystem", strings.TrimSuffix(list, "/devices"))
	h.addToList(list, dir)
}

// addToList makes a link to dir in the directory list. Unplug removes the link together with dir.
func (h *Host) addToList(list, dir string) {
	entry := path.Join(list, path.Base(dir))
	h.Link(entry, dir)
	h.links[dir] = append(h.links[dir], entry)
}

// Unplug removes the hardware at a sysfs directory. As in the kernel, its device
// files go first.
func (h *Host) Unplug(sysPath string) {
	for _, made := range []map[string][]string{h.nodes, h.links} {
		for dir, paths := range made {
			if dir == sysPath || strings.HasPrefix(dir, sysPath+"/") {
				for _, p := range paths {
					h.Remove(p)
				}
				delete(made, dir)
			}
		}
	}
	h.Remove(sysPath)
}
