// Package proc looks at the host's processes, and enters their namespaces.
package proc

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrExited says that a process is gone, or is exiting and has left its namespaces already.
var ErrExited = errors.New("the process has exited")

// Process is a process's directory in /proc, held open. So it never comes to stand for a later process with the same PID.
type Process struct {
	dir *os.File
}

// Open returns the process that has a PID now.
func Open(procDir string, pid int) (*Process, error) {
	dir, err := openAt(unix.AT_FDCWD, filepath.Join(procDir, strconv.Itoa(pid)), unix.O_DIRECTORY)
	if err != nil {
		return nil, err
	}
	return &Process{dir}, nil
}

// Close releases the directory.
func (p *Process) Close() { p.dir.Close() }

func openAt(dir int, name string, flags int) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flags|unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH) {
		return nil, ErrExited
	}
	if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (p *Process) open(name string) (*os.File, error) {
	file, err := openAt(int(p.dir.Fd()), name, 0)
	if err != nil && p.reaped() {
		// Depending on the moment, the kernel says EACCES or EINVAL of a process that is going.
		return nil, ErrExited
	}
	return file, err
}

// reaped reports whether the process has left /proc altogether, and so is not even a zombie.
func (p *Process) reaped() bool {
	var stat unix.Stat_t
	return unix.Fstatat(int(p.dir.Fd()), "stat", &stat, 0) != nil
}

func (p *Process) read(name string) (string, error) {
	file, err := p.open(name)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(file)
	if errors.Is(err, unix.ESRCH) {
		return "", ErrExited
	}
	return string(text), err
}

// Kind is a kind of namespace.
type Kind string

// The kinds, as /proc/PID/ns names them.
const (
	Cgroup  Kind = "cgroup"
	Mount   Kind = "mnt"
	Network Kind = "net"
	User    Kind = "user"
)

// Namespace opens one of the process's namespaces.
func (p *Process) Namespace(kind Kind) (*os.File, error) { return p.open("ns/" + string(kind)) }

// Exited reports whether the process's first thread has ended. A zombie is still in /proc, but has no mount namespace.
func (p *Process) Exited() bool {
	namespace, err := p.Namespace(Mount)
	if err == nil {
		namespace.Close()
	}
	return errors.Is(err, ErrExited)
}

// IsIn reports whether the process is in an open namespace of that kind.
func (p *Process) IsIn(kind Kind, namespace *os.File) (bool, error) {
	own, err := p.Namespace(kind)
	if err != nil {
		return false, err
	}
	defer own.Close()
	a, errA := own.Stat()
	b, errB := namespace.Stat()
	return os.SameFile(a, b), errors.Join(errA, errB)
}

// CgroupPath returns the cgroup that decides about the process's devices, as the viewer's cgroup namespace shows it. unified is
// true for cgroup v2.
func (p *Process) CgroupPath(viewer *Process, unified bool) (string, error) {
	namespace, err := viewer.Namespace(Cgroup)
	if err != nil {
		return "", err
	}
	defer namespace.Close()
	var text string
	// The paths in /proc/PID/cgroup depend on the reader's namespace, so read it on a throwaway thread that has entered the viewer's.
	err = OnSpareThread(func() (err error) {
		if err := Enter(namespace); err != nil {
			return err
		}
		text, err = p.read("cgroup")
		return err
	})
	if err != nil {
		return "", err
	}
	for line := range strings.Lines(text) {
		// A line is 0::/path for cgroup v2, and 5:devices:/path for v1.
		hierarchy, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		controllers, path, _ := strings.Cut(rest, ":")
		if unified && hierarchy == "0" {
			return path, nil
		}
		if !unified && slices.Contains(strings.Split(controllers, ","), "devices") {
			return path, nil
		}
	}
	return "", errors.New("the process is in no cgroup that controls devices")
}

// maxMountLine is as much as is read of one line of a mount table.
const maxMountLine = 64 << 10

// FilesystemType returns the type of the filesystem with a device number, or "" if the process sees no mount of it.
// A container can make its table, and one line of it, as long as it likes, so neither is kept in memory.
func (p *Process) FilesystemType(major, minor uint32) (string, error) {
	file, err := p.open("mountinfo")
	if errors.Is(err, unix.EINVAL) {
		return "", ErrExited // A zombie has no mountinfo.
	}
	if err != nil {
		return "", err
	}
	defer file.Close()
	number := fmt.Appendf(nil, "%d:%d ", major, minor)
	table := bufio.NewReaderSize(file, maxMountLine)
	atStart := true // This is false for the further pieces of a line that is too long.
	for {
		// The number is the third field: 36 27 0:32 / /dev rw,nosuid shared:2 - tmpfs tmpfs rw
		line, isCut, err := table.ReadLine()
		if errors.Is(err, io.EOF) {
			return "", nil
		}
		if err != nil {
			return "", err
		}
		_, rest, _ := bytes.Cut(line, []byte(" "))
		_, rest, _ = bytes.Cut(rest, []byte(" "))
		if atStart && bytes.HasPrefix(rest, number) {
			return typeOfMount(string(line))
		}
		atStart = !isCut
	}
}

// typeOfMount returns the field after " - " in a line of mountinfo. A line that was cut short may lack that field.
func typeOfMount(line string) (string, error) {
	_, rest, _ := strings.Cut(line, " - ")
	kind, _, isWhole := strings.Cut(rest, " ")
	if !isWhole {
		return "", errors.New("the path of a mount is too long")
	}
	return kind, nil
}

// Owner is a user and a group of the host.
type Owner struct{ UID, GID uint32 }

// Root returns who root is in the process's user namespace.
func (p *Process) Root() (Owner, error) {
	uid, err := p.mappedZero("uid_map")
	if err != nil {
		return Owner{}, err
	}
	gid, err := p.mappedZero("gid_map")
	return Owner{uid, gid}, err
}

// mappedZero returns the host's ID for ID 0, from a file whose lines are like "0 100000 65536": inside, outside and count.
func (p *Process) mappedZero(name string) (uint32, error) {
	text, err := p.read(name)
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(text) {
		var inside, outside uint32
		if _, err := fmt.Sscan(line, &inside, &outside); err == nil && inside == 0 {
			return outside, nil
		}
	}
	return 0, fmt.Errorf("the container's %s has no root", name)
}
