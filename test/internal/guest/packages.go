package guest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// The guest is made from two sets of Debian packages, each unpacked into a directory, a tree, and never installed: QEMU, and the guest's
// own system. Programs of either tree can run on this machine, with the tree's libraries.

const (
	release   = "trixie"
	libraries = "usr/lib/x86_64-linux-gnu"
)

var (
	// emulatorTree runs on this machine. The igb NIC, which has SR-IOV, needs QEMU 8 or later.
	emulatorTree = testenv.DebianTree{Name: "qemu", Release: release, Standalone: true, Packages: []string{"qemu-system-x86"}}

	// systemTree is the guest's root file system, without the files that each run adds.
	systemTree = testenv.DebianTree{Name: "guest", Release: release, Standalone: true, Configure: configureSystem, Packages: []string{
		"linux-image-amd64", "systemd", "udev", "kmod", "libseccomp2", "e2fsprogs", "iproute2",
		"base-files", "base-passwd", "bash", "coreutils", "dash", "findutils", "grep", "mount", "sed", "util-linux",
		"crun", "dbus", // crun reaches systemd only through the system bus.
		"libusb-1.0-0-dev",
	}}
)

// A tree is the directory of a [testenv.DebianTree].
type tree string

func (t tree) path(elem ...string) string { return filepath.Join(string(t), filepath.Join(elem...)) }

// argv returns the command line that runs one of the tree's programs. It goes through the tree's dynamic loader, so that the program gets
// the tree's libraries and not this machine's.
func (t tree) argv(program string, args ...string) []string {
	return append([]string{t.path(libraries, "ld-linux-x86-64.so.2"), "--library-path", t.path(libraries), t.path(program)}, args...)
}

// kernelVersion returns the version of the tree's one kernel.
func (t tree) kernelVersion() (string, error) {
	versions, err := os.ReadDir(t.path("usr/lib/modules"))
	if err != nil {
		return "", err
	}
	if len(versions) != 1 {
		return "", fmt.Errorf("%s has %d kernels, want 1", t, len(versions))
	}
	return versions[0].Name(), nil
}

// configureSystem indexes the kernel's modules, and makes the users and groups that udev's rules name.
func configureSystem(ctx context.Context, dir string) error {
	system := tree(dir)
	version, err := system.kernelVersion()
	if err != nil {
		return err
	}
	if _, err := output(ctx, system.argv("usr/sbin/depmod", "--basedir", dir, version)...); err != nil {
		return err
	}
	return errors.Join(
		os.Link(system.path("usr/share/base-passwd/passwd.master"), system.path("etc/passwd")),
		os.Link(system.path("usr/share/base-passwd/group.master"), system.path("etc/group")),
	)
}

// compileWithLibusb builds a C program with this machine's compiler and the tree's libusb.
func (t tree) compileWithLibusb(ctx context.Context, source, program string) error {
	compiler, err := exec.LookPath("cc")
	if err != nil {
		return &testenv.MissingError{Need: "a C compiler", Err: err}
	}
	_, err = output(ctx, compiler, "-o", program, source, "-I", t.path("usr/include/libusb-1.0"), t.path(libraries, "libusb-1.0.so.0"),
		"-Wl,--allow-shlib-undefined") // The library needs the guest's libc, which may be newer than this machine's.
	return err
}

// output runs a command on this machine, outside the sandbox, and returns its standard output.
func output(ctx context.Context, argv ...string) ([]byte, error) {
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w: %s", cmd, err, bytes.TrimSpace(stderr.Bytes()))
	}
	return out, nil
}
