package live

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
	"github.com/nodefit/nodefit/plugin/internal/live/proc"
)

func TestContainersThatAreNotChanged(t *testing.T) {
	for _, test := range []struct {
		name string
		spec *cri.Spec
		err  error
	}{
		{"privileged", &cri.Spec{PID: 7, Cgroup: "/c", Privileged: true}, nil},
		{"isolated", &cri.Spec{PID: 7, Cgroup: "/c", Isolated: true}, errIsolated},
		{"no PID", &cri.Spec{Cgroup: "/c"}, errUnknown},
		{"no cgroup", &cri.Spec{PID: 7}, errUnknown},
		{"no spec", nil, errUnknown},
	} {
		plugin := container{options: Options{ProcDir: t.TempDir(), Name: pluginName}}
		target := Target{Container: &cri.Container{State: cri.Running, Spec: test.spec}, Given: withA().given, Want: []File{tty("/dev/tty0", numberB)}}
		result := plugin.apply(t.Context(), target)
		if !errors.Is(result.Err, test.err) || slices.Equal(result.Numbers, []host.Number{numberA}) != (test.err != nil) {
			t.Errorf("%s: got %+v", test.name, result)
		}
	}
}

func TestExitedContainer(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c, other := n.start(withA()), n.start(withA())
		check := func(when string) {
			same(t, when, c.attempt(tty("/dev/tty0", numberB)), Result{})
		}
		// Nothing shows that a cgroup v1 is empty, so its number counts until it has gone.
		checkWithCgroup := func(when string, errOnV1 error) {
			if n.unified {
				check(when)
			} else if result := c.attempt(tty("/dev/tty0", numberB)); !errors.Is(result.Err, errOnV1) || !slices.Contains(result.Numbers, numberB) {
				t.Errorf("%s: got %+v", when, result)
			}
		}
		must(t, c.cmd.Process.Kill())
		must(t, unix.Waitid(unix.P_PID, c.pid(), nil, unix.WEXITED|unix.WNOWAIT, nil))
		checkWithCgroup("as a zombie", nil)
		c.kill()
		checkWithCgroup("once reaped", nil)
		n.show(c.pid(), other.helper)
		checkWithCgroup("with its PID reused", errStranger)
		removeCgroup(t, c.cgroup)
		check("with its cgroup gone")
		c.container.State, c.container.PID = cri.Exited, 0
		check("once the runtime knows")
		other.reaches(numberA)
		other.has("tty0 201 600")
	})
}

func TestCgroupThatGoesWhileOpenIsEmpty(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c := n.start(pod{})
		hierarchy, err := cgroup.FindHierarchy(filepath.Join(n.options.ProcDir, "1", "root"))
		must(t, err)
		group, err := hierarchy.Open(cgroup.Name{Path: c.container.Cgroup}, 1)
		must(t, err)
		defer group.Close()
		same(t, "empty with a process", group.IsEmpty(), false)
		c.kill()
		removeCgroup(t, c.cgroup)
		same(t, "empty once removed", group.IsEmpty(), true)
	})
}

func TestPIDOfAnotherProcess(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c, other := n.start(withA()), n.start(withA())
		c.container.PID = other.pid()
		if result := c.attempt(tty("/dev/tty0", numberB)); !errors.Is(result.Err, errStranger) || !slices.Contains(result.Numbers, numberA) {
			t.Errorf("got %+v", result)
		}
		other.reaches(numberA)
		other.has("tty0 201 600")
	})
}

func TestMisplacedCgroupIsNoExit(t *testing.T) {
	c := anyNode(t).start(withA())
	c.container.Cgroup = "/elsewhere/" + c.container.ID
	if result := c.attempt(); result.Err == nil || !slices.Contains(result.Numbers, numberA) {
		t.Errorf("got %+v", result)
	}
}

func TestThreadsThatOutliveTheFirstLoseTheNumber(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c := n.start(withA())
		c.send(request{Op: "end first thread"})
		eventually(t, "the thread to end", func() bool {
			_, err := os.Stat(c.path("/"))
			return err != nil
		})
		startPlugin(t).do(c.request())
		witness := n.start(pod{})
		write(t, c.cgroup+"/cgroup.procs", strconv.Itoa(witness.pid()))
		witness.reaches()
	})
}

func TestFailureIsNoExit(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c := n.start(pod{})
		must(t, os.MkdirAll(c.path("/dev/tty0/more"), 0o755))
		if startPlugin(t).try(c.request(tty("/dev/tty0", numberA))).Error == "" {
			t.Error("no error for a file that could not be made")
		}
	})
}

func TestProcessWhoseCgroupCannotBeReadLosesTheNumber(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		c := n.start(withA())
		// Many kernels refuse to show a cgroup whose path is longer than 4096 bytes, and some containers can make one.
		process := filepath.Join(n.options.ProcDir, strconv.Itoa(c.pid()))
		must(t, os.Remove(process))
		must(t, os.MkdirAll(process+"/cgroup", 0o755))

		result := c.attempt()
		c.reaches()
		if !errors.Is(result.Err, unix.EISDIR) || len(result.Numbers) > 0 {
			t.Errorf("got %+v, want an error and no number", result)
		}
	})
}

// startPlugin starts a process as the chart does: with its own PIDs, and no capabilities but those that the plugin is documented to need.
func startPlugin(tb testing.TB) *helper {
	needed := []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_SYS_PTRACE, unix.CAP_SYS_CHROOT, unix.CAP_MKNOD, unix.CAP_NET_ADMIN, unix.CAP_SETUID, unix.CAP_SETGID}
	var plugin *helper
	must(tb, proc.OnSpareThread(func() (err error) {
		for capability := range uintptr(unix.CAP_LAST_CAP + 1) {
			if slices.Contains(needed, capability) {
				continue
			}
			if err := unix.Prctl(unix.PR_CAPBSET_DROP, capability, 0, 0, 0); err != nil && !errors.Is(err, unix.EINVAL) {
				return err
			}
		}
		plugin, err = startHelper(tb, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWCGROUP | unix.CLONE_NEWNS | unix.CLONE_NEWPID})
		return err
	}))
	return plugin
}

func (c *tenant) request(want ...File) request {
	return request{Op: "apply", Options: c.node.options, Target: c.target(want...)}
}

func TestDocumentedCapabilitiesAreEnough(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		plugin := startPlugin(t)
		for _, userNamespace := range []bool{false, true} {
			p := withA()
			p.userNamespace = userNamespace
			c := n.start(p)
			file := announced(numberB, "1")
			file.Links = []string{"/dev/serial/x"}
			plugin.do(c.request(file))
			c.reaches(numberB)
			c.has("serial/x -> ../tty0", "tty0 202 666")
			c.heard("add /devices/c1:202")
		}
	})
}

func TestKilledAtAnyMoment(t *testing.T) {
	onBothVersions(t, func(t *testing.T, n *node) {
		for _, userNamespace := range []bool{false, true} {
			p := withA()
			p.userNamespace = userNamespace
			c := n.start(p)
			for round := range 15 {
				plugin := startPlugin(t)
				plugin.do(c.request(tty("/dev/tty0", numberA)))
				for range 5 {
					plugin.send(c.request(tty("/dev/tty1", numberB)))
					plugin.send(c.request(tty("/dev/tty2", numberC)))
				}
				time.Sleep(time.Duration(round) * 200 * time.Microsecond)
				plugin.kill()
				c.set()
				c.reaches()
				c.has()
			}
		}
	})
}
