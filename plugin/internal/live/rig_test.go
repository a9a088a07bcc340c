package live

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/bpf"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
	"github.com/nodefit/nodefit/plugin/internal/live/proc"
)

// The driver of /dev/null has no such minor numbers. To open one gives ENXIO if that is allowed, and reaches nothing.
var (
	numberA = host.Number{Type: host.Char, Major: 1, Minor: 201}
	numberB = host.Number{Type: host.Char, Major: 1, Minor: 202}
	numberC = host.Number{Type: host.Char, Major: 1, Minor: 203}
	null    = host.Number{Type: host.Char, Major: 1, Minor: 3}
)

const (
	pluginName = "8badf00d"
	// mappedRoot is who root is in the tests' user namespaces.
	mappedRoot = 100000
)

// node is a host as the plugin sees it: a /proc whose PID 1 has namespaces of its own, with a cgroup of the test's as their root.
type node struct {
	tb      testing.TB
	unified bool
	cgroups string
	options Options
	init    *helper
	count   int
}

// onBothVersions runs a test on cgroup v1 and v2, as far as the machine has them.
func onBothVersions(t *testing.T, test func(*testing.T, *node)) {
	t.Run("v1", func(t *testing.T) { test(t, newNode(t, false)) })
	t.Run("v2", func(t *testing.T) { test(t, newNode(t, true)) })
}

func anyNode(tb testing.TB) *node {
	_, err := os.Stat("/sys/fs/cgroup/devices/devices.list")
	return newNode(tb, err != nil)
}

func need(tb testing.TB, what string, err error) {
	tb.Helper()
	if err != nil {
		testenv.Require(tb, &testenv.MissingError{Need: what, Err: err})
	}
}

func newNode(tb testing.TB, unified bool) *node {
	if os.Geteuid() != 0 {
		need(tb, "root", fs.ErrPermission)
	}
	n := &node{tb: tb, unified: unified, options: Options{ProcDir: tb.TempDir(), Name: pluginName}}
	own, err := ownCgroup(unified)
	if err != nil {
		tb.Skip(err) // Most machines have only one version.
	}
	n.cgroups, err = os.MkdirTemp(own, "nodefit-test-")
	need(tb, "a cgroup of its own", err)
	tb.Cleanup(func() { removeCgroup(tb, n.cgroups) })
	root := tb.TempDir()
	n.init, err = startHelper(tb, &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET})
	need(tb, "namespaces", err)
	write(tb, n.cgroups+"/cgroup.procs", strconv.Itoa(n.init.pid()))
	mountPoint := root + "/sys/fs/cgroup"
	if !unified {
		mountPoint += "/devices"
	}
	n.init.do(request{Op: "unshare", Flags: unix.CLONE_NEWCGROUP})
	n.init.do(request{Op: "private"})
	n.init.do(request{Op: "tmpfs", Path: root})
	n.init.do(request{Op: "bind", Source: n.cgroups, Path: mountPoint})
	n.init.do(request{Op: "pivot", Path: root})
	n.show(1, n.init)
	return n
}

func ownCgroup(unified bool) (string, error) {
	text, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return "", err
	}
	controller, proof, mounts := ":devices:", "devices.list", []string{"/sys/fs/cgroup/devices"}
	if unified {
		controller, proof, mounts = "0::", "cgroup.controllers", []string{"/sys/fs/cgroup", "/sys/fs/cgroup/unified"}
	}
	for line := range strings.Lines(string(text)) {
		_, path, found := strings.Cut(strings.TrimSpace(line), controller)
		for _, mount := range mounts {
			if _, err := os.Stat(filepath.Join(mount, path, proof)); found && err == nil {
				return filepath.Join(mount, path), nil
			}
		}
	}
	return "", errors.New("this version of cgroups is not mounted")
}

func removeCgroup(tb testing.TB, dir string) {
	entries, err := os.ReadDir(dir)
	must(tb, err)
	for _, entry := range entries {
		if entry.IsDir() {
			removeCgroup(tb, filepath.Join(dir, entry.Name()))
		}
	}
	eventually(tb, "the cgroup to go", func() bool { return os.Remove(dir) == nil })
}

func eventually(tb testing.TB, what string, holds func() bool) {
	tb.Helper()
	for deadline := time.Now().Add(30 * time.Second); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			tb.Fatalf("waited in vain for %s", what)
		}
	}
}

func write(tb testing.TB, path, text string) {
	tb.Helper()
	must(tb, os.WriteFile(path, []byte(text), 0o644))
}

// show gives a process a PID in the node's /proc.
func (n *node) show(pid int, h *helper) {
	link := filepath.Join(n.options.ProcDir, strconv.Itoa(pid))
	os.Remove(link)
	must(n.tb, os.Symlink("/proc/"+strconv.Itoa(h.pid()), link))
}

// tenant is a running container.
type tenant struct {
	*helper
	node      *node
	cgroup    string
	container *cri.Container
	given     []cri.Device
	// root is its root directory on the test's side, without its mounts.
	root string
}

// pod says how to start a tenant.
type pod struct {
	given, foreign []cri.Device
	// binds has directories and files to mount, by their path in the container.
	binds map[string]string
	files []*os.File

	userNamespace, hostNetwork, systemd, childCgroup bool
}

func (n *node) start(p pod) *tenant {
	tb := n.tb
	n.count++
	id := fmt.Sprint("c", n.count)
	spec := &cri.Spec{Cgroup: "/pods/" + id, Devices: slices.Concat(p.given, p.foreign)}
	c := &tenant{node: n, cgroup: n.cgroups + spec.Cgroup, given: p.given, container: &cri.Container{ID: id, State: cri.Running, Spec: spec}}
	if p.systemd {
		spec.Cgroup, c.cgroup = "pods-one.slice:cri:"+id, n.cgroups+"/pods.slice/pods-one.slice/cri-"+id+".scope"
	}
	c.makeRoot(p)
	c.spawn(p)
	spec.PID = c.pid()
	n.show(c.pid(), c.helper)

	rules := cgroup.Rules{null: cgroup.Full}
	for _, device := range spec.Devices {
		rules[device.Number] = cgroup.ReadWrite
	}
	must(tb, os.MkdirAll(c.cgroup, 0o755))
	n.restrict(c.cgroup, rules)
	leaf := c.cgroup
	if p.childCgroup {
		leaf += "/container"
		must(tb, os.Mkdir(leaf, 0o755))
		n.restrict(leaf, rules)
	}
	write(tb, leaf+"/cgroup.procs", strconv.Itoa(c.pid()))
	c.mount(p)
	c.do(request{Op: "listen"})
	return c
}

// makeRoot makes a root directory with a file for each number, as a container can make them for itself.
func (c *tenant) makeRoot(p pod) {
	tb := c.node.tb
	var err error
	c.root, err = os.MkdirTemp("", "nodefit-root-") // Unlike the test's own directory, any user can reach it.
	must(tb, err)
	tb.Cleanup(func() { os.RemoveAll(c.root) })
	var stat unix.Statfs_t
	if must(tb, unix.Statfs(c.root, &stat)); stat.Flags&unix.ST_NODEV != 0 {
		need(tb, "a TMPDIR that allows devices", fs.ErrPermission)
	}
	for _, number := range []host.Number{numberA, numberB, numberC, null} {
		need(tb, "the right to make device files", MakeNode(filepath.Join(c.root, number.Name()), number))
	}
	if p.userNamespace {
		must(tb, os.Chown(c.root, mappedRoot, mappedRoot))
	}
}

func (c *tenant) spawn(p pod) {
	attributes := &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS | unix.CLONE_NEWNET}
	if p.hostNetwork {
		attributes.Cloneflags = unix.CLONE_NEWNS
	}
	if p.userNamespace {
		ids := []syscall.SysProcIDMap{{HostID: mappedRoot, Size: 65536}}
		attributes.Cloneflags |= unix.CLONE_NEWUSER
		attributes.UidMappings, attributes.GidMappings, attributes.Credential = ids, ids, &syscall.Credential{NoSetGroups: true}
	}
	network, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", c.node.init.pid()))
	must(c.node.tb, err)
	defer network.Close()
	need(c.node.tb, "namespaces", proc.OnSpareThread(func() (err error) {
		if err = proc.Enter(network); err == nil {
			c.helper, err = startHelper(c.node.tb, attributes, p.files...)
		}
		return err
	}))
}

// mount does what runc does.
func (c *tenant) mount(p pod) {
	c.do(request{Op: "private"})
	c.do(request{Op: "bind", Source: c.root, Path: c.root})
	c.do(request{Op: "tmpfs", Path: c.root + "/dev"})
	for _, device := range c.container.Devices {
		if p.userNamespace {
			c.do(request{Op: "bind", Source: filepath.Join(c.root, device.Number.Name()), Path: c.root + device.Path})
			continue
		}
		path := c.path(c.root + device.Path)
		must(c.tb, os.MkdirAll(filepath.Dir(path), 0o755))
		must(c.tb, unix.Mknod(path, unix.S_IFCHR|0o600, int(unix.Mkdev(device.Number.Major, device.Number.Minor))))
	}
	for path, source := range p.binds {
		c.do(request{Op: "bind", Source: source, Path: c.root + path})
	}
	c.do(request{Op: "pivot", Path: c.root})
}

// restrict makes a cgroup allow nothing but the rules, as a runtime or KubeVirt does.
func (n *node) restrict(dir string, rules cgroup.Rules) {
	if !n.unified {
		write(n.tb, dir+"/devices.deny", "a")
		text, _ := rules.MarshalText()
		for line := range strings.Lines(string(text)) {
			write(n.tb, dir+"/devices.allow", line)
		}
		return
	}
	file, old := n.attached(dir)
	need(n.tb, "BPF", n.load(rules).Attach(file, nil))
	for _, program := range old {
		must(n.tb, program.Detach(file))
	}
}

func (n *node) load(rules cgroup.Rules) *bpf.Program {
	var list []bpf.Rule
	for number, access := range rules {
		list = append(list, bpf.Rule{Device: bpf.Device{Type: unix.BPF_DEVCG_DEV_CHAR, Major: number.Major, Minor: number.Minor}, Access: uint32(access)})
	}
	refuseAll := bpf.Code{{Op: unix.BPF_ALU64 | unix.BPF_MOV}, {Op: unix.BPF_JMP | unix.BPF_EXIT}}
	program, err := bpf.Load("runtime", refuseAll.WithGrants(1, list))
	need(n.tb, "BPF", err)
	n.tb.Cleanup(program.Close)
	return program
}

func (n *node) attached(dir string) (*os.File, []*bpf.Program) {
	file, err := os.Open(dir)
	must(n.tb, err)
	programs, err := bpf.Attached(file)
	need(n.tb, "BPF", err)
	n.tb.Cleanup(func() {
		bpf.CloseAll(programs)
		file.Close()
	})
	return file, programs
}

// path leads from the test to a path in the container.
func (c *tenant) path(inside string) string { return fmt.Sprintf("/proc/%d/root%s", c.pid(), inside) }

func (c *tenant) target(want ...File) Target {
	return Target{Container: c.container, Given: c.given, Want: want}
}

// attempt is that of a plugin which has just started, so nothing can depend on its memory.
func (c *tenant) attempt(want ...File) Result {
	plugin := &container{options: c.node.options}
	defer plugin.close()
	return plugin.apply(c.tb.Context(), c.target(want...))
}

func (c *tenant) set(want ...File) {
	c.tb.Helper()
	result := c.attempt(want...)
	must(c.tb, result.Err)
	same(c.tb, "the result's numbers", result.Numbers, c.target(want...).wanted().Numbers())
}

func tty(path string, number host.Number) File {
	return File{Path: path, Number: number, Origin: originOf("/"), Permissions: "rw"} // Any file that stays will do.
}

func originOf(path string) host.Origin {
	var stat unix.Stat_t
	_ = unix.Stat(path, &stat)
	return host.Origin{Path: path, Inode: stat.Ino}
}

func same[T any](tb testing.TB, what string, got, want T) {
	tb.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func (c *tenant) opens(path string, flags int) bool {
	c.tb.Helper()
	answer := c.try(request{Op: "open", Path: path, Flags: flags})
	return answer.Error == "" || answer.Errno == unix.ENXIO
}

// reaches checks which of the tests' numbers the container can open in any way.
func (c *tenant) reaches(want ...host.Number) {
	c.tb.Helper()
	var got []host.Number
	for _, number := range []host.Number{numberA, numberB, numberC} {
		if c.opens("/"+number.Name(), unix.O_RDONLY) || c.opens("/"+number.Name(), unix.O_WRONLY) {
			got = append(got, number)
		}
	}
	same(c.tb, "numbers that open", got, want)
	if !c.opens("/"+null.Name(), unix.O_RDWR) {
		c.tb.Error("/dev/null does not open")
	}
}

// has checks all that is in the container's /dev, but for directories.
func (c *tenant) has(want ...string) {
	c.tb.Helper()
	same(c.tb, "/dev", listing(c.tb, c.path("/dev")), want)
}

func listing(tb testing.TB, dir string) []string {
	var lines []string
	must(tb, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		line := strings.TrimPrefix(path, dir+"/")
		if target, err := os.Readlink(path); err == nil {
			line += " -> " + target
		} else if info.Mode()&fs.ModeDevice != 0 {
			line += fmt.Sprintf(" %d %o", unix.Minor(info.Sys().(*syscall.Stat_t).Rdev), info.Mode().Perm())
		}
		lines = append(lines, line)
		return nil
	}))
	return lines
}

// note returns the container's record.
func (c *tenant) note() string {
	note := make([]byte, 64<<10)
	size, err := unix.Getxattr(c.cgroup, "trusted.nodefit."+pluginName, note)
	if errors.Is(err, unix.ENODATA) {
		return ""
	}
	must(c.tb, err)
	return string(note[:size])
}

// withA is a pod that starts with numberA at /dev/tty0.
func withA() pod { return pod{given: []cri.Device{{Path: "/dev/tty0", Number: numberA}}} }
