package rootfs

import (
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/proc"
)

// A node is a device file, as in mknod(2). This file makes them, either at a path or as a mount for a container with a user namespace.

// nodePermissions let any user open a device file. The container's cgroup still decides whether it may read or write the device.
const nodePermissions = 0o666

// MakeNode makes or replaces, in one step, a device file that any user may open. The path must be one that no container controls.
func MakeNode(path string, number host.Number) error {
	if stat, err := statAt(unix.AT_FDCWD, path); err == nil && isNode(stat, number) {
		return nil
	}
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".new")
	os.Remove(temporary)
	defer os.Remove(temporary)
	if err := mknod(unix.AT_FDCWD, temporary, number); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if err := os.Chmod(temporary, nodePermissions); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}

// detachedNode returns the descriptor of a bind mount of a new device file. The mount is attached nowhere yet, so the caller can move it
// into a container, and nothing is left behind if the plugin is killed.
func detachedNode(number host.Number) (mount int, err error) {
	err = proc.OnSpareThread(func() error { // The thread ends afterwards, and its mount namespace and umask with it.
		tmpfs, err := privateTmpfs()
		if err != nil {
			return err
		}
		defer unix.Close(tmpfs)
		unix.Umask(0) // Otherwise the umask would take away from nodePermissions.
		if err := mknod(tmpfs, "node", number); err != nil {
			return err
		}
		mount, err = unix.OpenTree(tmpfs, "node", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		return os.NewSyscallError("open_tree", err)
	})
	return mount, err
}

// privateTmpfs gives the thread a mount namespace of its own, and returns a new tmpfs there.
// Before Linux 6.15, a file can be mounted only from a mount that is attached in the caller's namespace.
func privateTmpfs() (int, error) {
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return -1, os.NewSyscallError("unshare", err)
	}
	// Keep the mount below from propagating to the namespace that this one was copied from.
	if err := unix.Mount("", "/", "", unix.MS_PRIVATE, ""); err != nil {
		return -1, os.NewSyscallError("mount", err)
	}
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return -1, os.NewSyscallError("fsopen", err)
	}
	defer unix.Close(config)
	if err := unix.FsconfigCreate(config); err != nil {
		return -1, os.NewSyscallError("fsconfig", err)
	}
	tmpfs, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, 0)
	if err != nil {
		return -1, os.NewSyscallError("fsmount", err)
	}
	// Attach the tmpfs. Any place will do, since it is reached only through its descriptor.
	if err := unix.MoveMount(tmpfs, "", unix.AT_FDCWD, "/", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		unix.Close(tmpfs)
		return -1, os.NewSyscallError("move_mount", err)
	}
	return tmpfs, nil
}

func nodeMode(number host.Number) uint32 {
	if number.Type == host.Block {
		return unix.S_IFBLK | nodePermissions
	}
	return unix.S_IFCHR | nodePermissions
}

func mknod(dir int, name string, number host.Number) error {
	return os.NewSyscallError("mknod", unix.Mknodat(dir, name, nodeMode(number), int(unix.Mkdev(number.Major, number.Minor))))
}

func fileType(stat *unix.Statx_t) uint16 { return stat.Mode & unix.S_IFMT }

func isDevice(stat *unix.Statx_t) bool {
	return fileType(stat) == unix.S_IFCHR || fileType(stat) == unix.S_IFBLK
}

// isNode reports whether a file has the type, the permissions and the number that [mknod] would give it.
func isNode(stat *unix.Statx_t, number host.Number) bool {
	return uint32(stat.Mode) == nodeMode(number) && stat.Rdev_major == number.Major && stat.Rdev_minor == number.Minor
}
