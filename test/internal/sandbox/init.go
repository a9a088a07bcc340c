package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"
)

// runInit is PID 1 of the sandbox. It sets up the cgroups, mounts and network, starts the server that runs programs for the test, and reaps
// orphans. The server is a separate process, because waiting for any child here would take away the exit statuses that its os/exec waits
// for. dir is the sandbox's temporary directory.
func runInit(dir string) error {
	// Stay on one thread: only the calling thread enters a new cgroup namespace, and only its children inherit it.
	runtime.LockOSThread()
	cgroups, err := findCgroups(filepath.Base(dir))
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		cgroups.join, // The supervising process outside has created the cgroups.
		func() error { return unix.Unshare(unix.CLONE_NEWCGROUP) },
		func() error { return unix.Sethostname([]byte(Hostname)) },
		mountKernel,
		cgroups.mount,
		func() error { return shadowTunables(dir) },
		func() error { return shadowDirectories(dir) },
		// Let pods' mounts propagate within the sandbox. None reaches the outside, since mountKernel has made all mounts private.
		func() error { return mount("", "/", "", unix.MS_REC|unix.MS_SHARED, "") },
		setUpNetwork,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	// The server inherits the listener through which the test reaches the API server from outside.
	server := stageCommand(context.Background(), stageServe, dir, os.NewFile(forwardFD, "forward"))
	if err := server.Start(); err != nil {
		return err
	}
	return reapUntil(server.Process.Pid)
}

// reapUntil reaps children and orphans, until the process whose PID is server has ended.
func reapUntil(server int) error {
	for {
		var status unix.WaitStatus
		pid, err := unix.Wait4(-1, &status, 0, nil)
		switch {
		case err != nil && !errors.Is(err, unix.EINTR):
			return fmt.Errorf("wait: %w", err)
		case pid == server && status != 0:
			return fmt.Errorf("the server ended with the wait status %#x", status)
		case pid == server:
			return nil
		}
	}
}

// mountKernel stops mounts from propagating out of the sandbox. It then replaces /proc and /sys with ones that show the sandbox's processes
// and network devices.
func mountKernel() error {
	if err := mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return err
	}
	if err := unix.Unmount("/sys", unix.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount /sys: %w", err)
	}
	return errors.Join(mount("proc", "/proc", "proc", 0, ""), mount("sysfs", "/sys", "sysfs", 0, ""))
}

// shadowTunables mounts plain files over the machine-wide sysctls that the kubelet rewrites, so that the machine keeps its settings.
func shadowTunables(dir string) error {
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		tunable, shadow := filepath.Join("/proc/sys", name), filepath.Join(dir, "sysctl."+filepath.Base(name))
		if err := copyFile(tunable, shadow); err != nil {
			return err
		}
		if err := mount(shadow, tunable, "", unix.MS_BIND, ""); err != nil {
			return err
		}
	}
	return nil
}

// shadowDirectories gives the sandbox its own copy of each place where a node, or a hostPath volume, writes.
// /var/lib, /var/log and /run start empty; /etc starts as the machine's.
func shadowDirectories(dir string) error {
	own := func(name string) string { return filepath.Join(dir, "root", name) }
	for _, name := range []string{"var/lib", "var/log", "etc", "etc.work"} {
		if err := os.MkdirAll(own(name), 0o755); err != nil {
			return err
		}
	}
	return errors.Join(
		mount("overlay", "/etc", "overlay", 0, "lowerdir=/etc,upperdir="+own("etc")+",workdir="+own("etc.work")),
		mount("tmpfs", "/run", "tmpfs", 0, "mode=755"),
		mount(own("var/log"), "/var/log", "", unix.MS_BIND, ""),
		mount(own("var/lib"), "/var/lib", "", unix.MS_BIND, ""),
	)
}

func setUpNetwork() error {
	for _, args := range [][]string{{"ip", "link", "set", "lo", "up"}, {"ip", "address", "add", Address + "/32", "dev", "lo"}} {
		if out, err := exec.CommandContext(context.Background(), "busybox", args...).CombinedOutput(); err != nil {
			return fmt.Errorf("busybox %v: %w: %s", args, err, out)
		}
	}
	return nil
}

func mount(source, target, fsType string, flags uintptr, options string) error {
	if err := unix.Mount(source, target, fsType, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, target, err)
	}
	return nil
}

func copyFile(from, to string) error {
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, data, 0o644)
}
