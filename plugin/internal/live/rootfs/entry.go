package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// PutDevice ensures that there is a device file at a path, which any user may open.
func (t *Tree) PutDevice(file string, number host.Number) error {
	return t.at(file, true /* makeDirs */, func(e entry) error {
		if t.inUserNamespace { // A device file that is made in a user namespace cannot be opened, so mount one from outside.
			return e.mountNode(number)
		}
		if stat, err := statAt(e.dir, e.name); err == nil && isNode(stat, number) {
			return nil
		}
		return e.replace(func(name string) error { return mknod(e.dir, name, number) })
	})
}

// PutLink ensures that there is a relative symlink at a path, as udev makes them.
func (t *Tree) PutLink(link, target string) error {
	relative, err := filepath.Rel(path.Dir(link), target)
	if err != nil {
		return err
	}
	return t.at(link, true /* makeDirs */, func(e entry) error {
		text := make([]byte, len(relative)+1) // With one more byte, a longer link cannot be cut to a match.
		if n, err := unix.Readlinkat(e.dir, e.name, text); err == nil && string(text[:n]) == relative {
			return nil
		}
		return e.replace(func(name string) error { return os.NewSyscallError("symlink", unix.Symlinkat(relative, e.dir, name)) })
	})
}

// Remove removes what PutDevice, PutLink or the runtime has made at a path. Anything else is the container's, and stays.
func (t *Tree) Remove(file string) error {
	err := t.at(file, false /* makeDirs */, func(e entry) error {
		_ = unix.Unlinkat(e.dir, t.temporaryName, 0) // A temporary file is left only if the plugin was killed.
		// Unmount a device file that is mounted here.
		if err := e.uncover(); err != nil {
			return err
		}
		stat, err := statAt(e.dir, e.name)
		if err != nil {
			return err
		}
		// In a user namespace, a device file is mounted over an empty file.
		wasMountPoint := t.inUserNamespace && fileType(stat) == unix.S_IFREG && stat.Size == 0
		if isDevice(stat) || fileType(stat) == unix.S_IFLNK || wasMountPoint {
			return os.NewSyscallError("unlink", unix.Unlinkat(e.dir, e.name, 0))
		}
		return nil
	})
	// The first three errors mean that the path leads to nothing. A file that stays on a read-only root does no harm, since the container's
	// cgroup denies its number.
	for _, harmless := range []error{unix.ENOENT, unix.ENOTDIR, unix.ELOOP, unix.EROFS} {
		if errors.Is(err, harmless) {
			return nil
		}
	}
	return err
}

// entry is a name in an open directory of the container. All changes go through the directory's descriptor, so that the container cannot
// redirect them by replacing a part of the path.
type entry struct {
	tree *Tree
	dir  int
	name string
}

// at calls change for the entry at a path. With makeDirs, it first makes the directories that are missing. If the path leads onto another
// mount, such as a volume, it changes nothing and returns nil.
func (t *Tree) at(file string, makeDirs bool, change func(entry) error) error {
	if !path.IsAbs(file) || path.Clean(file) != file || file == "/" {
		return fmt.Errorf("%q is no clean, absolute path of a file", file)
	}
	dir, err := t.openParent(file, makeDirs)
	if err == nil {
		defer unix.Close(dir)
		err = change(entry{t, dir, path.Base(file)})
	}
	if err == nil || errors.Is(err, errOtherMount) {
		return nil
	}
	return fmt.Errorf("%s: %w", file, err)
}

// replace calls create with a temporary name, and then renames the new file over the entry.
func (e entry) replace(create func(name string) error) error {
	if err := e.uncover(); err != nil {
		return err
	}
	temporary := e.tree.temporaryName
	_ = unix.Unlinkat(e.dir, temporary, 0) // A temporary file is left only if the plugin was killed.
	if err := create(temporary); err != nil {
		return err
	}
	err := unix.Renameat(e.dir, temporary, e.dir, e.name)
	if errors.Is(err, unix.EISDIR) { // A directory is in the way, and can be removed only if it is empty.
		if rmdirErr := unix.Unlinkat(e.dir, e.name, unix.AT_REMOVEDIR); rmdirErr == nil {
			err = unix.Renameat(e.dir, temporary, e.dir, e.name)
		}
	}
	if err != nil {
		_ = unix.Unlinkat(e.dir, temporary, 0) // The rename's error is the one to report.
	}
	return os.NewSyscallError("rename", err)
}

// maxStacked bounds the mounts that are taken from one path, since a container can keep adding them.
const maxStacked = 8

// uncover ensures that nothing is mounted at the entry. In a user namespace, device files are mounted in, and it unmounts those.
// For any other mount it returns errOtherMount.
func (e entry) uncover() error {
	for range maxStacked {
		// With RESOLVE_NO_XDEV, open fails with errOtherMount if something is mounted at the entry.
		fd, err := open(e.dir, e.name, unix.O_NOFOLLOW, unix.RESOLVE_NO_XDEV)
		if err == nil {
			return unix.Close(fd)
		}
		if errors.Is(err, unix.ENOENT) {
			return nil
		}
		if !errors.Is(err, errOtherMount) || !e.tree.inUserNamespace {
			return err
		}
		if stat, err := statAt(e.dir, e.name); err != nil || !isDevice(stat) {
			return errOtherMount
		}
		// umount(2) takes no directory descriptor, so make the directory this thread's working one.
		if err := unix.Fchdir(e.dir); err != nil {
			return os.NewSyscallError("chdir", err)
		}
		if err := unix.Unmount(e.name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW); err != nil {
			return os.NewSyscallError("umount", err)
		}
	}
	return errors.New("too many mounts")
}

// mountNode mounts a device file at the entry, over an empty file that it makes for that.
func (e entry) mountNode(number host.Number) error {
	if e.hasWorkingNode(number) {
		return nil
	}
	node, err := detachedNode(number) // This is a mount of a new device file, which is attached nowhere yet.
	if err != nil {
		return err
	}
	defer unix.Close(node)
	err = e.replace(func(name string) error {
		return os.NewSyscallError("mknod", unix.Mknodat(e.dir, name, unix.S_IFREG, 0))
	})
	if err != nil {
		return err
	}
	point, err := open(e.dir, e.name, 0, unix.RESOLVE_NO_SYMLINKS|unix.RESOLVE_NO_XDEV)
	if err != nil {
		return err
	}
	defer unix.Close(point)
	return os.NewSyscallError("move_mount", unix.MoveMount(node, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH))
}

// hasWorkingNode reports whether the entry has the device file already, on a mount that lets devices be opened.
func (e entry) hasWorkingNode(number host.Number) bool {
	fd, err := open(e.dir, e.name, 0, unix.RESOLVE_NO_SYMLINKS)
	if err != nil {
		return false
	}
	defer unix.Close(fd)
	if stat, err := statAt(fd, ""); err != nil || !isNode(stat, number) {
		return false
	}
	var fs unix.Statfs_t
	return unix.Fstatfs(fd, &fs) == nil && fs.Flags&unix.ST_NODEV == 0
}
