package compat

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

// The HostSetup gives one port of a fake host VFs, and binds another to VFIO.
var splitPort, boundPort = fakehost.Port(0), fakehost.Port(1)

var hostSetup = fmt.Sprintf(`
apiVersion: nodefit.io/v1alpha1
kind: HostSetup
metadata: {name: ports}
spec:
  virtualFunctions: [{pci: {addresses: [%q]}, count: 2}]
  drivers: [{pci: {addresses: [%q]}, driver: vfio-pci}]
`, splitPort.Address, boundPort.Address)

// The attributes through which the HostSetup is applied and undone.
var (
	vfCount  = fakehost.PCIPath(splitPort.Address) + "/sriov_numvfs"
	override = fakehost.PCIPath(boundPort.Address) + "/driver_override"
)

const (
	probeDrivers = "/sys/bus/pci/drivers_probe"
	bindUsual    = "/sys/bus/pci/drivers/ice/bind"
)

func TestUpgradedSetupRestoresTheHost(t *testing.T) {
	release, working := trees(t)
	n := newSetupNode(t)
	n.apply(t, release, "--setups="+n.setups)
	n.run(t, working, nil, "--setups="+n.setups)

	testenv.Require(t, os.Remove(filepath.Join(n.setups, "ports.yaml")))
	n.run(t, working, []write{
		{vfCount, "0", n.removeVFs},
		{bindUsual, boundPort.Address, func() { n.host.Rebind(boundPort.Address, boundPort.Binding) }},
	}, "--setups="+n.setups)
	if left := strings.TrimSpace(read(t, n.host.Path(override))); left != "" {
		t.Errorf("the port still has the override %q", left)
	}
}

func TestUpgradedSetupAppliesWhatWasStoredAfterAReboot(t *testing.T) {
	release, working := trees(t)
	n := newSetupNode(t)
	n.apply(t, release, "--setups="+n.setups)
	n.boot(t, "second")
	n.apply(t, working)
}

// A setupNode is a fake host, with the directories that outlive a reboot.
type setupNode struct {
	host                  *fakehost.Host
	setups, state, record string
}

func newSetupNode(t *testing.T) *setupNode {
	t.Helper()
	n := &setupNode{setups: t.TempDir(), state: t.TempDir(), record: t.TempDir()}
	testenv.Require(t, os.WriteFile(filepath.Join(n.setups, "ports.yaml"), []byte(hostSetup), 0o600))
	n.boot(t, "first")
	return n
}

func (n *setupNode) boot(t *testing.T, id string) {
	t.Helper()
	n.host = fakehost.Unprepared(t)
	n.host.File("/proc/sys/kernel/random/boot_id", id+"\n")
	for _, attribute := range []string{override, probeDrivers, bindUsual, "/sys/bus/pci/drivers/ice/unbind", "/sys/bus/pci/drivers/vfio-pci/unbind"} {
		n.host.File(attribute, "")
	}
}

func (n *setupNode) addVFs() {
	n.host.Remove(vfCount) // The fake host writes it too, and would wait for the lease on it.
	for i := range 2 {
		n.host.AddPCI(fakehost.VF(splitPort, i))
	}
}

func (n *setupNode) removeVFs() {
	for i := range 2 {
		n.host.Unplug(fakehost.PCIPath(fakehost.VF(splitPort, i).Address))
		n.host.Remove(fmt.Sprint(fakehost.PCIPath(splitPort.Address), "/virtfn", i))
	}
}

// apply runs a version that must make the HostSetup's changes.
func (n *setupNode) apply(t *testing.T, tr tree, flags ...string) {
	t.Helper()
	n.run(t, tr, []write{
		{vfCount, "2", n.addVFs},
		{probeDrivers, boundPort.Address, func() { n.host.Rebind(boundPort.Address, fakehost.Binding{Driver: "vfio-pci"}) }},
	}, flags...)
}

// A write is one that the program must make to an attribute, with what the kernel does before that write returns.
type write struct {
	attribute, value string
	effect           func()
}

// run runs `nodefit-setup boot`, which must make the writes and succeed, and plays the kernel meanwhile.
func (n *setupNode) run(t *testing.T, tr tree, writes []write, flags ...string) {
	t.Helper()
	cmd := tr.command(t, "nodefit-setup", "boot", "--host-root="+n.host.Root, "--state-dir="+n.state, "--record-dir="+n.record)
	cmd.Args = append(cmd.Args, flags...)
	cmd.Stderr = t.Output()
	var leases []*lease
	for _, w := range writes {
		leases = append(leases, takeLease(t, n.host.Path(w.attribute), w.effect))
	}
	testenv.Require(t, cmd.Start())
	var exit error
	ended := make(chan struct{})
	go func() {
		exit = cmd.Wait()
		close(ended)
	}()
	t.Cleanup(func() { <-ended })

	testenv.Eventually(t, time.Minute, func() error {
		for _, l := range leases {
			l.serve(t)
		}
		select {
		case <-ended:
			return nil
		default:
			return errors.New("nodefit-setup has not ended")
		}
	})
	testenv.Require(t, exit)
	for i, w := range writes {
		content, err := io.ReadAll(leases[i].file)
		testenv.Require(t, err)
		if got := strings.TrimSpace(string(content)); got != w.value {
			t.Errorf("%s has %q, want %q", w.attribute, got, w.value)
		}
	}
}

// A lease makes whoever opens a file for writing wait, so that the fake host can change before the write returns.
// See "Leases" in fcntl(2).
type lease struct {
	file   *os.File
	effect func()
	served bool
}

func takeLease(t *testing.T, path string, effect func()) *lease {
	t.Helper()
	file, err := os.Open(path)
	testenv.Require(t, err)
	t.Cleanup(func() { file.Close() })
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	testenv.Require(t, err)
	return &lease{file: file, effect: effect}
}

// serve has the effect and lets the writer go on, if one is waiting.
func (l *lease) serve(t *testing.T) {
	t.Helper()
	wanted, err := unix.FcntlInt(l.file.Fd(), unix.F_GETLEASE, 0)
	testenv.Require(t, err)
	if l.served || wanted != unix.F_UNLCK {
		return
	}
	l.effect()
	l.served = true
	_, err = unix.FcntlInt(l.file.Fd(), unix.F_SETLEASE, unix.F_UNLCK)
	testenv.Require(t, err)
}
