package cluster

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/mocks/fakehost"
)

// A [Machine] is a cluster with made-up hardware. On the node, the made-up /dev and /sys are in machineDir, where both the plugin and the
// container runtime find them. The node's own /dev and /sys are the real machine's, which tests leave alone.
const (
	machineDir = "/run/machine"
	machineSys = machineDir + "/sys"
)

// MachineDev is where the node has a [Machine]'s /dev.
const MachineDev = machineDir + "/dev"

// These bound the addresses (devnum) of the devices on a USB bus. The root hub has the address 1.
const minUSBNumber, maxUSBNumber = 2, 127

// Machine is a cluster whose plugin sees made-up hardware, which the container runtime can hand to pods.
type Machine struct {
	*Cluster
	Host *fakehost.Host

	tb testing.TB
	// lastUSB is the USB device number that was given last, and usedUSB marks the numbers of the plugged devices.
	lastUSB uint32
	usedUSB [maxUSBNumber + 1]bool
}

// NewMachine starts a cluster for one test, and installs the chart with the given Helm flags.
func NewMachine(tb testing.TB, opts Options, helmFlags ...string) *Machine {
	tb.Helper()
	m := NewEmptyMachine(tb, opts)
	testenv.Require(tb, m.Install(tb.Context(), append(m.HelmFlags(), helmFlags...)...))
	return m
}

// NewEmptyMachine is [NewMachine] with nothing installed. Install the chart with [Machine.HelmFlags].
func NewEmptyMachine(tb testing.TB, opts Options) *Machine {
	tb.Helper()
	host := fakehost.New(tb) // It is made first, so that it is removed after the cluster has stopped.
	return ForTest(tb, opts).WithHardware(tb, host)
}

// WithHardware makes a [Machine] of a running cluster.
func (c *Cluster) WithHardware(tb testing.TB, host *fakehost.Host) *Machine {
	tb.Helper()
	m := &Machine{Cluster: c, Host: host, tb: tb}
	// The plugin reads the fake host below its root directory, but the runtime opens the paths that the plugin names on the node itself.
	// So make the fake /dev and /sys links into machineDir, and give the node that directory at the same path.
	m.Host.Remove("/dev")
	for link, dir := range map[string]string{"/dev": MachineDev, "/sys": machineSys} {
		m.Host.Dir(dir)
		m.Host.Link(link, dir)
	}
	// Use a bind mount, not a symlink: the plugin's links lead into sysfs and climb back out, so the directory's depth matters.
	m.onNode("mkdir", "-p", machineDir)
	m.onNode("mount", "-o", "bind", m.Host.Path(machineDir), machineDir)
	return m
}

// HelmFlags returns the flags that point the chart's plugin at the made-up hardware.
func (m *Machine) HelmFlags() []string {
	return []string{
		"--set=plugin.allowPaths={/dev," + machineSys + "," + m.Host.Root + "}", // The chart mounts what is allowed.
		// The plugin's container has those mounts below /host.
		"--set=plugin.extraArgs={--host-root=/host" + m.Host.Root + "}",
	}
}

// HelmValues is [Machine.HelmFlags] as a YAML flow mapping.
func (m *Machine) HelmValues() string {
	return fmt.Sprintf("{plugin: {allowPaths: [/dev, %s, %[2]s], extraArgs: [--host-root=/host%[2]s]}}", machineSys, m.Host.Root)
}

func (m *Machine) onNode(argv ...string) {
	m.tb.Helper()
	_, err := m.Exec(m.tb.Context(), append([]string{"busybox"}, argv...)...)
	testenv.Require(m.tb, err)
}

// PlugStick plugs a [fakehost.SerialStick] in, and returns a function that unplugs it.
func (m *Machine) PlugStick(port, serial string, tty uint32) (pull func()) {
	m.tb.Helper()
	return m.PlugUSB(fakehost.SerialStick(port, serial, tty))
}

// PlugSpareStick plugs in a stick that pods may safely open. It has the [SpareMajor], so it never has the device number of a real stick on
// this machine.
func (m *Machine) PlugSpareStick(port, serial string, tty uint32) (pull func()) {
	m.tb.Helper()
	stick := fakehost.SerialStick(port, serial, tty)
	stick.Interfaces[0].Nodes[0].Major = SpareMajor
	return m.PlugUSB(stick)
}

// PlugUSB is [Machine.PlugStick] for any device. It replaces d.Number with a new one.
func (m *Machine) PlugUSB(d fakehost.USBDevice) (pull func()) {
	m.tb.Helper()
	d.Number = m.nextUSBNumber()
	m.usedUSB[d.Number] = true
	sysPath := m.Host.PlugUSB(d)
	for _, function := range d.Interfaces {
		for _, file := range function.Nodes {
			m.ensureNumbered(file.Name, "c", file.Major, file.Minor)
		}
	}
	return func() {
		m.Host.Unplug(sysPath)
		m.usedUSB[d.Number] = false
	}
}

// nextUSBNumber counts up and wraps around, as the kernel does, so that a number is not reused soon.
func (m *Machine) nextUSBNumber() uint32 {
	m.tb.Helper()
	for range maxUSBNumber {
		m.lastUSB++
		if m.lastUSB < minUSBNumber || m.lastUSB > maxUSBNumber {
			m.lastUSB = minUSBNumber
		}
		if !m.usedUSB[m.lastUSB] {
			return m.lastUSB
		}
	}
	m.tb.Fatal("every USB device number is in use")
	return 0
}

// SATAController is the sysfs directory that a [Machine]'s disks are below.
const SATAController = "/sys/devices/platform/ahci.0"

// PlugDisk plugs a disk with no partitions into a port of the [SATAController].
func (m *Machine) PlugDisk(port int, d fakehost.Disk) {
	m.tb.Helper()
	m.Host.AddDisk(fmt.Sprint(SATAController, "/ata", port), d)
	const scsiDiskMajor, minorsPerDisk = 8, 16
	m.ensureNumbered(d.Name(), "b", scsiDiskMajor, minorsPerDisk*d.Index)
}

// ensureNumbered makes sure that a file of the made-up /dev is a real device file. In a test that is not root, package fakehost can make
// only a FIFO, so the node, which is root, replaces it.
func (m *Machine) ensureNumbered(name, fileType string, major, minor uint32) {
	m.tb.Helper()
	if os.Geteuid() != 0 {
		const temporary = MachineDev + "/.new"
		m.onNode("mknod", temporary, fileType, fmt.Sprint(major), fmt.Sprint(minor))
		m.onNode("mv", temporary, MachineDev+"/"+name)
	}
}

// TTY returns the minor number of the device file that a pod has at a path. For a stick, that is the argument tty of [Machine.PlugStick].
func (m *Machine) TTY(pod *corev1.Pod, path string) (uint32, error) {
	out, err := m.Shell(m.tb.Context(), pod, "stat -c %T "+path) // %T is the minor number, in hex.
	if err != nil {
		return 0, err
	}
	minor, err := strconv.ParseUint(strings.TrimSpace(out), 16, 32)
	return uint32(minor), err
}

// PlugFile makes a device file with no entry in sysfs. It has the numbers of /dev/zero, 1:5.
func (m *Machine) PlugFile(path string) {
	m.tb.Helper()
	m.PlugNumberedFile(path, 1, 5)
}

// PlugNumberedFile is [Machine.PlugFile] with a device number, by which a test can tell one file from another.
func (m *Machine) PlugNumberedFile(path string, major, minor uint32) {
	m.tb.Helper()
	m.onNode("mknod", MachineDev+strings.TrimPrefix(path, "/dev"), "c", fmt.Sprint(major), fmt.Sprint(minor))
}

// StartPlugin runs one more plugin, alone and outside any pod, with the real /dev and the given policies.
func (m *Machine) StartPlugin(policies string) {
	m.tb.Helper()
	m.Host.File("/alone.yaml", policies)
	testenv.Require(m.tb, m.box.Start(m.tb.Context(),
		testenv.Binary(m.tb, "nodefit-plugin"), "--policies="+m.Host.Path("/alone.yaml"), "--state-dir=/var/lib/alone"))
}

// StopPlugin kills the plugin that [Machine.StartPlugin] started.
func (m *Machine) StopPlugin() {
	m.tb.Helper()
	testenv.Require(m.tb, m.box.Kill(m.tb.Context(), testenv.Binary(m.tb, "nodefit-plugin")))
}
