package host

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// FileType is the type of a file.
type FileType string

// The types. A container runtime takes all but Regular as a device.
const (
	Char      FileType = "char"
	Block     FileType = "block"
	FIFO      FileType = "fifo"
	Directory FileType = "directory"
	Regular   FileType = "file"
)

// File is whatever a path in a policy leads to, usually a device file.
type File struct {
	// Name is the path that was asked for, or that a glob matched.
	Name string
	// Path is Name with its symlinks resolved.
	Path string
	// Missing is true if there is nothing there.
	Missing bool
	// Refusal says why the file may not be handed out, or is "". A missing file always has a Refusal.
	Refusal string

	Type         FileType
	Major, Minor uint32
	Group, Mode  uint32
	Inode        uint64
	// SysPath is where /sys/dev/{char,block}/<major>:<minor> points, if anywhere.
	SysPath string
}

// Origin distinguishes a file from earlier and later files with the same path and device number.
type Origin struct {
	Path  string
	Inode uint64
}

// Origin returns the file's Origin.
func (f File) Origin() Origin { return Origin{f.Path, f.Inode} }

// StillHas reports whether the very same file is still there, and has not been replaced by a new one.
func (r Root) StillHas(file Origin) bool {
	var stat unix.Stat_t
	return unix.Lstat(r.Local(file.Path), &stat) == nil && stat.Ino == file.Inode
}

// statFile fills in the type, group, mode, inode, device number and sysfs directory of the file at file.Path.
func (r Root) statFile(file *File) error {
	var stat unix.Stat_t
	if err := unix.Lstat(r.Local(file.Path), &stat); err != nil {
		return pathError("look up", file.Path, err)
	}
	file.Group, file.Mode, file.Inode = stat.Gid, stat.Mode&0o777, stat.Ino
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFCHR:
		file.Type = Char
	case unix.S_IFBLK:
		file.Type = Block
	case unix.S_IFIFO:
		file.Type = FIFO
	case unix.S_IFDIR:
		file.Type = Directory
	default:
		file.Type = Regular
	}
	if file.Type != Char && file.Type != Block {
		return nil
	}
	file.Major, file.Minor = unix.Major(stat.Rdev), unix.Minor(stat.Rdev)
	file.SysPath = r.SysPathOf(file.Type, file.Major, file.Minor)
	// Without a sysfs entry, check that the file still exists: the kernel removes the file first. Otherwise a file that is being removed
	// would pass for a file without hardware, and get another ID.
	if file.SysPath == "" && !r.Exists(file.Path) {
		return pathError("look up", file.Path, unix.ENOENT)
	}
	return nil
}

// SysPathOf returns the sysfs directory of whatever has a device number now, or "".
func (r Root) SysPathOf(t FileType, major, minor uint32) string {
	return r.Link(fmt.Sprintf("/sys/dev/%s/%d:%d", t, major, minor))
}
