// Package host reads the machine. Every path that it takes or returns is the
// host's own, whatever directory the host's files are mounted under.
package host

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Root is the directory that holds the host's /sys, /dev and so on.
type Root string

// Local returns where this process finds the host's path p.
func (r Root) Local(p string) string { return filepath.Join(string(r), p) }

// proc returns the root under which to read /proc. That is "/" in a container that mounts the host's /sys but not the host's /proc. The
// container's own /proc shows the same kernel and, on the host's network, the same routes.
func (r Root) proc() Root {
	if r.hasRealSysfs() && !r.Exists("/proc/self") {
		return "/"
	}
	return r
}

// hasRealSysfs reports whether the root has the running kernel's sysfs, rather than a copy in ordinary files, as in tests.
func (r Root) hasRealSysfs() bool {
	var sys unix.Statfs_t
	return unix.Statfs(r.Local("/sys"), &sys) == nil && sys.Type == unix.SYSFS_MAGIC
}

// BootID returns a string that changes with every boot, or "" if it cannot be read.
func (r Root) BootID() string {
	id, _ := r.Reader().File(64, "/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(id)
}

// IsAbsent reports whether err says that something does not exist, or no longer does.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ENODEV)
}

// Remove removes a file, if it is there. Unlike the other paths in this package, path is this process's own, and is not put under a Root.
func Remove(path string) error {
	if err := os.Remove(path); !IsAbsent(err) {
		return err
	}
	return nil
}

// pathError returns an error that names the host's path p, in place of any local path that err has.
func pathError(op, p string, err error) error {
	if inner, ok := errors.AsType[*fs.PathError](err); ok {
		err = inner.Err
	}
	return &fs.PathError{Op: op, Path: p, Err: err}
}

// ErrIrregular says that a path leads to something other than a regular file.
var ErrIrregular = errors.New("not a regular file")

// ReadFile returns the content of a regular file of at most limit bytes, in /proc or on disk.
// It opens nothing else, since a symlink may lead to a device that opening would disturb.
func (r Root) ReadFile(p string, limit int) ([]byte, error) {
	if strings.HasPrefix(p, "/proc/") {
		r = r.proc()
	}
	return r.readRegular(p, limit)
}

func (r Root) readRegular(p string, limit int) ([]byte, error) {
	resolved, err := r.Resolve(p)
	if err != nil {
		return nil, err
	}
	var stat unix.Stat_t
	if unix.Stat(r.Local(resolved), &stat) == nil && stat.Mode&unix.S_IFMT != unix.S_IFREG {
		return nil, pathError("read", p, ErrIrregular)
	}
	data, op, err := readAt(unix.AT_FDCWD, r.Local(resolved), limit, false) // In /proc, more may follow a short read.
	if err != nil {
		return nil, pathError(op, p, err)
	}
	return data, nil
}

// readAt returns the content of a file, whose name is relative to the directory descriptor dir. On an error, op is the operation that
// failed. shortReadEnds saves the last read: it is true for sysfs, where a short read means the end of the file.
//
// It uses system calls directly: os.File registers each file with the poller, which doubles the cost of the thousands of small reads in a
// scan.
func readAt(dir int, name string, limit int, shortReadEnds bool) (data []byte, op string, err error) {
	fd, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, "open", err
	}
	defer func() { _ = unix.Close(fd) }()
	data = make([]byte, 0, 64) // Most attributes are short.
	for {
		n, err := unix.Read(fd, data[len(data):cap(data)])
		switch {
		case errors.Is(err, unix.EINTR):
			continue
		case err != nil:
			return nil, "read", err
		case len(data)+n > limit:
			return nil, "read", fmt.Errorf("larger than the limit of %d bytes", limit)
		}
		data = data[:len(data)+n]
		if len(data) == cap(data) {
			data = slices.Grow(data, max(4096, len(data)))
		} else if n == 0 || shortReadEnds {
			return data, "", nil
		}
	}
}

// Exists reports whether there is anything at p.
func (r Root) Exists(p string) bool {
	return unix.Access(r.Local(p), unix.F_OK) == nil
}

// Link returns where the symlink at p points, or "" if there is none. The
// directories above p must not be symlinks themselves.
func (r Root) Link(p string) string {
	target, err := os.Readlink(r.Local(p))
	switch {
	case err != nil:
		return ""
	case path.IsAbs(target):
		// The kernel's links are relative. In a tree made by hand, an absolute link often starts with the root, so strip that.
		if root := r.Local("/"); root != "/" && within(target, root) {
			target = "/" + target[len(root):]
		}
		return path.Clean(target)
	}
	return path.Join(path.Dir(p), target)
}

// Resolve follows the symlinks in p as the host would, so an absolute one stays
// under the root. If part of p is missing, the error says so and the path is
// resolved as far as it exists.
func (r Root) Resolve(p string) (string, error) {
	return r.walk(p, r.lookUp)
}

func (r Root) lookUp(entry string) (fs.FileInfo, error) { return os.Lstat(r.Local(entry)) }

// walk is Resolve with a function that looks up each entry on the way.
func (r Root) walk(p string, lookUp func(entry string) (fs.FileInfo, error)) (string, error) {
	const maxLinks = 40 // as in the kernel
	// resolved is the part of the path that has been walked, and rest the names to go. A symlink puts its target's names in front of rest.
	resolved, rest, links := "/", strings.Split(p, "/"), 0
	for len(rest) > 0 {
		name := rest[0]
		rest = rest[1:]
		entry := path.Join(resolved, name)
		if name == "" || name == "." || name == ".." {
			resolved = entry
			continue
		}
		info, err := lookUp(entry)
		if err != nil {
			return path.Join(entry, path.Join(rest...)), pathError("look up", entry, err)
		}
		if info.Mode()&fs.ModeSymlink == 0 {
			resolved = entry
			continue
		}
		target, err := os.Readlink(r.Local(entry))
		links++
		if err == nil && links > maxLinks {
			err = unix.ELOOP
		}
		if err != nil {
			return entry, pathError("follow", entry, err)
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}
