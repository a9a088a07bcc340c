// Package cgroup changes which devices a container's cgroup allows, on cgroup v1 and v2, and keeps the rules of others.
package cgroup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Filter decides which devices a cgroup's processes may use. On cgroup v1 it is the cgroup's devices.list, and on cgroup v2 the attached
// BPF programs. Its methods write nothing if there is nothing to change.
type Filter interface {
	// Allowed returns the access that the cgroup has to some numbers. On cgroup v2 it ignores what Deny has denied,
	// since the next Deny can lift that.
	Allowed(numbers []host.Number) (Rules, error)
	// List is like Allowed, for every number that has a rule.
	List() (Rules, error)
	// Deny takes access away. rules must list all that is to stay denied, since on cgroup v2 they replace those of the last call.
	Deny(rules Rules) error
	// Grant gives access. rules must list all that is to stay granted, since on cgroup v2 they replace those of the last call. pins are
	// the paths of pinned BPF programs that systemd may attach later, on cgroup v2. Those get the grants too.
	Grant(rules Rules, pins []string) error
}

// Hierarchy is the tree of cgroups that controls devices.
type Hierarchy struct {
	// Unified is true for cgroup v2.
	Unified bool

	dir string
}

// FindHierarchy finds the hierarchy below the host's root directory: cgroup v2 at /sys/fs/cgroup, or else v1's devices controller.
func FindHierarchy(hostRoot string) (Hierarchy, error) {
	for _, dir := range []string{"sys/fs/cgroup", "sys/fs/cgroup/devices"} {
		dir = filepath.Join(hostRoot, dir)
		var stat unix.Statfs_t
		if err := unix.Statfs(dir, &stat); err != nil {
			return Hierarchy{}, &fs.PathError{Op: "statfs", Path: dir, Err: err}
		}
		if stat.Type == unix.CGROUP2_SUPER_MAGIC || stat.Type == unix.CGROUP_SUPER_MAGIC {
			return Hierarchy{Unified: stat.Type == unix.CGROUP2_SUPER_MAGIC, dir: dir}, nil
		}
	}
	return Hierarchy{}, errors.New("the host has no cgroups at /sys/fs/cgroup")
}

// Group is an open cgroup of a container.
type Group struct {
	Filter

	// dirs lists the cgroup, and then the child cgroup called container, if the OCI runtime crun has made one.
	dirs    []*os.File
	unified bool
	// attribute is the name of the extended attribute in which this plugin keeps its note. See [Group.SetNote].
	attribute string
}

// Open opens a cgroup. The author is a number that stands for this plugin, whose changes are kept apart from those of any other.
func (h Hierarchy) Open(name Name, author uint32) (*Group, error) {
	dir, err := openAt(unix.AT_FDCWD, filepath.Join(h.dir, name.Path), unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	g := &Group{dirs: []*os.File{dir}, unified: h.Unified, attribute: fmt.Sprintf("trusted.nodefit.%08x", author)}
	child, err := openAt(int(dir.Fd()), "container", unix.O_DIRECTORY)
	if err == nil {
		g.dirs = append(g.dirs, child)
	} else if !errors.Is(err, fs.ErrNotExist) {
		g.Close()
		return nil, err
	}
	if h.Unified {
		g.Filter = programs{g.dirs, author}
	} else {
		g.Filter = lists{g.dirs}
	}
	return g, nil
}

// Close releases the cgroup.
func (g *Group) Close() {
	for _, dir := range g.dirs {
		dir.Close()
	}
}

// IsEmpty reports whether the cgroup is known to have no process, in it or below it. A cgroup v1 counts as empty only once it has been
// removed, since its list of tasks leaves out processes of other PID namespaces.
func (g *Group) IsEmpty() bool {
	if !g.unified {
		_, err := readAt(g.dirs[0], "devices.list")
		return isRemoved(err)
	}
	events, err := readAt(g.dirs[0], "cgroup.events")
	return isRemoved(err) || bytes.Contains(events, []byte("populated 0"))
}

func isRemoved(err error) bool { return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENODEV) }

// Note returns what this plugin has last stored with [Group.SetNote], or nil.
func (g *Group) Note() ([]byte, error) {
	fd := int(g.dirs[0].Fd())
	size, err := unix.Fgetxattr(fd, g.attribute, nil) // With no buffer, the call only gives the size.
	if errors.Is(err, unix.ENODATA) {
		return nil, nil
	}
	if err != nil {
		return nil, os.NewSyscallError("getxattr", err)
	}
	note := make([]byte, size)
	_, err = unix.Fgetxattr(fd, g.attribute, note)
	return note, os.NewSyscallError("getxattr", err)
}

// SetNote stores up to 64 KiB on the cgroup. No container can read or change the note, and it lasts as long as the cgroup does.
func (g *Group) SetNote(note []byte) error {
	return os.NewSyscallError("setxattr", unix.Fsetxattr(int(g.dirs[0].Fd()), g.attribute, note, 0))
}

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func readAt(dir *os.File, name string) ([]byte, error) {
	file, err := openAt(int(dir.Fd()), name, unix.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(file)
}
