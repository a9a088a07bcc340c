package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The sandbox runs in cgroups of its own, so that the cgroups which its kubelet and runtime make can all be removed at the end. The
// supervising process outside calls create and remove. The init process inside calls join and then mount.

const cgroupRoot = "/sys/fs/cgroup"

// A cgroup is the sandbox's directory in one hierarchy.
type cgroup struct {
	dir         string
	controllers string // of a v1 hierarchy, as in /proc/self/cgroup: "cpu,cpuacct", "name=systemd". Empty on v2
}

// cgroups holds one cgroup on v2, and one for each hierarchy on v1.
type cgroups []cgroup

// findCgroups says where the sandbox's cgroups belong, each in a directory called name. It creates nothing. On v1 they are below the
// calling process's cgroups, whose limits then bind the sandbox too. On v2 the one cgroup is below the root, since a cgroup with processes
// in it cannot pass controllers on.
func findCgroups(name string) (cgroups, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(cgroupRoot, &stat); err != nil {
		return nil, fmt.Errorf("statfs %s: %w", cgroupRoot, err)
	}
	if stat.Type == unix.CGROUP2_SUPER_MAGIC {
		return cgroups{{dir: filepath.Join(cgroupRoot, name)}}, nil
	}
	own, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	var found cgroups
	for line := range strings.Lines(string(own)) {
		// A line has a hierarchy, its controllers and a path, as in 4:cpu,cpuacct:/user.slice. The line for v2 names no controller.
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) == 3 && fields[1] != "" {
			g := cgroup{controllers: fields[1]}
			g.dir = filepath.Join(g.mountPoint(), fields[2], name)
			found = append(found, g)
		}
	}
	return found, nil
}

func (g cgroup) mountPoint() string {
	return filepath.Join(cgroupRoot, strings.TrimPrefix(g.controllers, "name="))
}

func (gs cgroups) create() error {
	for _, g := range gs {
		if err := os.Mkdir(g.dir, 0o755); err != nil {
			return err
		}
		if !slices.Contains(strings.Split(g.controllers, ","), "cpuset") {
			continue
		}
		// A new v1 cpuset admits no process until it has CPUs and memory.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if err := copyFile(filepath.Join(filepath.Dir(g.dir), file), filepath.Join(g.dir, file)); err != nil {
				return err
			}
		}
	}
	return nil
}

func (gs cgroups) join() error {
	for _, g := range gs {
		if err := joinCgroup(g.dir); err != nil {
			return err
		}
	}
	return nil
}

// joinCgroup moves the calling process into a cgroup. In cgroup.procs, 0 stands for the process that writes.
func joinCgroup(dir string) error {
	return os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0)
}

// mount mounts a new /sys/fs/cgroup, in which the sandbox's cgroups are the roots of their hierarchies. The calling process must have
// joined them, and then have entered a new cgroup namespace.
func (gs cgroups) mount() error {
	if len(gs) == 1 && gs[0].controllers == "" { // This is cgroup v2.
		return mountUnified()
	}
	if err := mount("tmpfs", cgroupRoot, "tmpfs", 0, "mode=755"); err != nil {
		return err
	}
	for _, g := range gs {
		options := g.controllers
		if strings.HasPrefix(options, "name=") { // A named hierarchy, such as systemd's, has no controllers.
			options = "none," + options
		}
		if err := errors.Join(os.Mkdir(g.mountPoint(), 0o755), mount("cgroup", g.mountPoint(), "cgroup", 0, options)); err != nil {
			return err
		}
	}
	return nil
}

// mountUnified mounts cgroup v2, and enables every controller for the cgroups that containers will get. The root can pass controllers on
// only if it has no processes, so the calling process first moves into a child cgroup.
func mountUnified() error {
	if err := mount("cgroup2", cgroupRoot, "cgroup2", 0, ""); err != nil {
		return err
	}
	leaf := filepath.Join(cgroupRoot, "system")
	if err := errors.Join(os.Mkdir(leaf, 0o755), joinCgroup(leaf)); err != nil {
		return err
	}
	controllers, err := os.ReadFile(filepath.Join(cgroupRoot, "cgroup.controllers"))
	if err != nil {
		return err
	}
	for controller := range strings.FieldsSeq(string(controllers)) {
		if err := os.WriteFile(filepath.Join(cgroupRoot, "cgroup.subtree_control"), []byte("+"+controller), 0); err != nil {
			return err
		}
	}
	return nil
}

// remove deletes the cgroups and all below them. A cgroup stays busy for a moment after its last process has exited.
func (gs cgroups) remove() error {
	deadline := time.Now().Add(30 * time.Second)
	var errs []error
	for _, g := range gs {
		err := removeCgroup(g.dir)
		for errors.Is(err, syscall.EBUSY) && time.Now().Before(deadline) {
			time.Sleep(20 * time.Millisecond)
			err = removeCgroup(g.dir)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func removeCgroup(dir string) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if entry.IsDir() {
			if err := removeCgroup(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return os.Remove(dir)
}
