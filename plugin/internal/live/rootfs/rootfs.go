// Package rootfs makes and removes device files in a container that may be hostile.
//
// It writes to two mounts only: the container's root, and the tmpfs that the runtime has made for its /dev. Each change names
// one entry of a directory that is already open, and none follows a link or opens what the container has put there.
package rootfs

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/live/proc"
)

// errOtherMount says that a path leads to a mount that may be shared with the world outside the container.
var errOtherMount = errors.New("on another mount")

// Container gives access to one container's files. Only one Edit may run at a time.
type Container struct {
	// Process is the container's first process, and Init the host's.
	Process, Init *proc.Process
	// TemporaryName is what a new file is called until it is complete.
	TemporaryName string

	// ownDev caches the device number of the filesystem that was last found to be the container's own /dev.
	ownDev uint64
}

// Tree is a container's files, during an Edit.
type Tree struct {
	// root is a descriptor of /.
	root int
	// dev is a descriptor of /dev, or -1 unless /dev is a tmpfs of the container's own.
	dev int
	// inUserNamespace is true if device files made in the container do not work, and must be mounted in.
	inUserNamespace bool
	temporaryName   string
}

// Edit calls edit on a thread in the container's mount namespace. A filesystem that does not answer makes it wait for ever.
func (c *Container) Edit(edit func(*Tree) error) error {
	// The order matters, since the container can make new namespaces between these two calls. If the user namespace were opened first, it
	// could still be the host's, and the edit would then run as the host's root user among mounts that the container has arranged.
	mounts, err := c.Process.Namespace(proc.Mount)
	if err != nil {
		return err
	}
	defer mounts.Close()
	users, err := c.Process.Namespace(proc.User)
	if err != nil {
		return err
	}
	defer users.Close()
	hasHostUsers, err := c.Init.IsIn(proc.User, users)
	if err != nil {
		return err
	}
	return proc.OnSpareThread(func() error {
		// Entering puts the thread at the namespace's /, even if the container's process has called chroot.
		if err := proc.Enter(mounts); err != nil {
			return err
		}
		unix.Umask(0)
		if !hasHostUsers {
			if err := c.actAsContainerRoot(); err != nil {
				return err
			}
		}
		tree, err := c.openTree(!hasHostUsers)
		if err != nil {
			return err
		}
		defer tree.close()
		return edit(tree)
	})
}

// openTree opens the root and /dev of the mount namespace that the thread is in.
func (c *Container) openTree(inUserNamespace bool) (*Tree, error) {
	root, err := open(unix.AT_FDCWD, "/", unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fmt.Errorf("open /: %w", err)
	}
	dev, err := c.openDev(root)
	if err != nil {
		unix.Close(root)
		return nil, fmt.Errorf("open /dev: %w", err)
	}
	return &Tree{root: root, dev: dev, inUserNamespace: inUserNamespace, temporaryName: c.TemporaryName}, nil
}

func (t *Tree) close() {
	unix.Close(t.root)
	if t.dev >= 0 {
		unix.Close(t.dev)
	}
}

// actAsContainerRoot makes the thread use files as the container's root user. The host's root user cannot own files in a user namespace.
func (c *Container) actAsContainerRoot() error {
	user, err := c.Process.Root() // the host's user and group IDs for the container's root user
	if err != nil {
		return err
	}
	if err := unix.Setgroups(nil); err != nil { // Unlike package syscall's, this changes only the thread.
		return os.NewSyscallError("setgroups", err)
	}
	// Call each twice: these calls report no failure, but return the previous ID, so the second call shows whether the first worked.
	var uid, gid int
	for range 2 {
		gid, _ = unix.SetfsgidRetGid(int(user.GID))
		uid, _ = unix.SetfsuidRetUid(int(user.UID))
	}
	if uint32(uid) != user.UID || uint32(gid) != user.GID {
		return errors.New("to act in a user namespace takes CAP_SETUID and CAP_SETGID")
	}
	return nil
}

// openDev returns the container's /dev if that is a tmpfs which the host does not see, or else -1.
func (c *Container) openDev(root int) (int, error) {
	dev, err := open(root, "dev", unix.O_DIRECTORY, unix.RESOLVE_NO_SYMLINKS)
	if errors.Is(err, unix.ENOENT) {
		return -1, nil
	}
	if err != nil {
		return -1, err
	}
	own, err := c.isOwnTmpfs(dev)
	if err != nil || !own {
		unix.Close(dev)
		return -1, err
	}
	return dev, nil
}

// isOwnTmpfs reports whether a directory is on a tmpfs that the host has not mounted, so that changes there affect only the container.
// Its filesystem must pass three tests:
//
//  1. The host's mount table does not list it.
//  2. The container's mount table does not give it another type. This rules out a devtmpfs, which statfs also reports as a tmpfs.
//  3. statfs reports a tmpfs. This is needed because a chroot can hide the mount from the container's table.
func (c *Container) isOwnTmpfs(dir int) (bool, error) {
	stat, err := statAt(dir, "")
	if err != nil {
		return false, err
	}
	filesystem := unix.Mkdev(stat.Dev_major, stat.Dev_minor)
	if filesystem == c.ownDev {
		return true, nil
	}
	// FilesystemType returns "" for a filesystem that a process's mount table does not list.
	typeOnHost, err := c.Init.FilesystemType(stat.Dev_major, stat.Dev_minor)
	if err != nil || typeOnHost != "" {
		return false, err
	}
	typeInside, err := c.Process.FilesystemType(stat.Dev_major, stat.Dev_minor)
	if err != nil {
		return false, err
	}
	if typeInside != "" && typeInside != "tmpfs" {
		return false, nil
	}
	var fs unix.Statfs_t
	if err := unix.Fstatfs(dir, &fs); err != nil || fs.Type != unix.TMPFS_MAGIC {
		return false, err
	}
	c.ownDev = filesystem
	return true, nil
}

// openParent opens the directory of a file. With create, it first makes the directories that are missing.
func (t *Tree) openParent(file string, create bool) (int, error) {
	dir := path.Dir(file)
	if t.dev >= 0 && strings.HasPrefix(dir+"/", "/dev/") {
		return openDir(t.dev, path.Join("/", strings.TrimPrefix(dir, "/dev")), unix.RESOLVE_NO_SYMLINKS, create)
	}
	// Symlinks are refused below /dev, but followed elsewhere, since images have some such as /var/run.
	return openDir(t.root, dir, unix.RESOLVE_NO_MAGICLINKS, create)
}

// openDir opens a directory as if top were the root, and fails if the path crosses into another mount. resolve has further flags for
// openat2. With create, openDir makes the directories that are missing.
func openDir(top int, dir string, resolve uint64, create bool) (int, error) {
	resolve |= unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_XDEV
	fd, err := open(top, dir, unix.O_DIRECTORY, resolve)
	if !create || !errors.Is(err, unix.ENOENT) || dir == "/" {
		return fd, err
	}
	parent, err := openDir(top, path.Dir(dir), resolve, create)
	if err != nil {
		return -1, err
	}
	defer unix.Close(parent)
	if err := unix.Mkdirat(parent, path.Base(dir), 0o755); err != nil && !errors.Is(err, unix.EEXIST) {
		return -1, os.NewSyscallError("mkdir", err)
	}
	return open(top, dir, unix.O_DIRECTORY, resolve)
}

// maxLookups bounds the attempts to open one path, since a container can keep renaming files.
const maxLookups = 128

// open returns an O_PATH descriptor. That only names a file, so opening a FIFO or a device has no effect on it.
func open(dir int, name string, flags, resolve uint64) (fd int, err error) {
	how := unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve}
	for range maxLookups {
		// Retry on EAGAIN: the kernel gives up on a ".." in a link if anything on the host is renamed or mounted meanwhile.
		fd, err = unix.Openat2(dir, name, &how)
		if !errors.Is(err, unix.EAGAIN) {
			break
		}
	}
	if errors.Is(err, unix.EXDEV) {
		return -1, errOtherMount
	}
	return fd, os.NewSyscallError("openat2", err)
}

// statAt describes an entry, or dir itself if name is "", by what the kernel knows without asking the filesystem.
func statAt(dir int, name string) (*unix.Statx_t, error) {
	const flags = unix.AT_EMPTY_PATH | unix.AT_SYMLINK_NOFOLLOW | unix.AT_NO_AUTOMOUNT | unix.AT_STATX_DONT_SYNC
	var stat unix.Statx_t
	err := unix.Statx(dir, name, flags, unix.STATX_TYPE|unix.STATX_MODE|unix.STATX_SIZE, &stat)
	return &stat, os.NewSyscallError("statx", err)
}
