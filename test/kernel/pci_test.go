package kernel

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/test/internal/guest"
)

// addVFs makes n virtual functions on a driver, and returns their addresses.
func (m *machine) addVFs(nic guest.NIC, n int, driver string) []string {
	m.t.Helper()
	m.t.Cleanup(func() { m.shell("cd " + nic.SysPath() + "; echo 0 >sriov_numvfs; echo 1 >sriov_drivers_autoprobe") })
	return strings.Fields(m.shell(fmt.Sprintf(`cd %s
		modprobe %[3]s
		echo 0 >sriov_drivers_autoprobe
		echo %[2]d >sriov_numvfs
		for vf in virtfn*; do
			echo %[3]s >$vf/driver_override
			basename $(readlink $vf) | tee /sys/bus/pci/drivers_probe
		done`, nic.SysPath(), n, driver)))
}

// setLinks sets the network interfaces of PCI functions "up" or "down".
func (m *machine) setLinks(state string, addresses ...string) {
	m.t.Helper()
	m.shell(fmt.Sprintf("udevadm settle; for f in %s; do ip link set $(ls /sys/bus/pci/devices/$f/net) %s; done", strings.Join(addresses, " "), state))
}

// waitForZones waits until the topology has these amounts of a policy's resource available, by zone.
func (m *machine) waitForZones(policy string, want map[string]int64) {
	m.t.Helper()
	m.eventually(func() error {
		var topology nrt.NodeResourceTopology
		if err := m.cluster.Client.Get(m.ctx, client.ObjectKey{Name: guest.NodeName}, &topology); err != nil {
			return err
		}
		got := map[string]int64{}
		for _, zone := range topology.Zones {
			for _, r := range zone.Resources {
				if r.Name == "nodefit.io/"+policy {
					got[zone.Name] = r.Available.Value()
				}
			}
		}
		if !maps.Equal(got, want) {
			return fmt.Errorf("the zones have %v of %s available, want %v", got, policy, want)
		}
		return nil
	})
}

// output waits until the pod of an app has printed something, and returns that.
func (m *machine) output(app string) (out string) {
	m.t.Helper()
	pod := m.waitForPod(app, isRunning)
	m.eventually(func() error {
		out = strings.TrimSpace(m.kubectl("logs", pod.Name))
		if out == "" {
			return fmt.Errorf("the pod %s has printed nothing", pod.Name)
		}
		return nil
	})
	return out
}

func TestVFsFollowTheirLinks(t *testing.T) {
	m := newMachine(t)
	near, far := guest.NICs[0], guest.NICs[1]
	m.policy("nics", "devices: [{pci: {classes: ['02'], linkHealth: true}}]")
	t.Cleanup(func() { m.setLinks("down", near.Address(), far.Address()) })
	m.setLinks("up", near.Address(), far.Address())
	if r := m.waitForHealthy("nics", near.Address(), far.Address()); !explains(r, guest.Uplink+" is not offered: it carries the default route") {
		t.Errorf("the notes do not say why the uplink is left out: %q", r.Notes)
	}

	t.Log("VFs take the place of their PFs.")
	nearVFs, farVFs := m.addVFs(near, 1, "igbvf"), m.addVFs(far, 2, "igbvf")
	all := slices.Concat(nearVFs, farVFs)
	m.setLinks("up", all...)
	m.waitForHealthy("nics", all...)

	t.Log("A cable is pulled, and put back.")
	t.Cleanup(func() { m.must(m.guest.SetCable(m.ctx, far, true)) })
	// The plugin also reads the host once a minute. Without link events, these four changes would take three minutes.
	deadline := time.Now().Add(170 * time.Second)
	for range 2 {
		m.must(m.guest.SetCable(m.ctx, far, false))
		m.waitForHealthy("nics", nearVFs...)
		m.must(m.guest.SetCable(m.ctx, far, true))
		m.waitForHealthy("nics", all...)
	}
	if time.Now().After(deadline) {
		t.Error("the plugin was no quicker than its periodic scan")
	}
}

func testAPodOpensAVFThroughVFIOAndItsZoneShowsIt(t *testing.T) {
	m := newMachine(t)
	all := slices.Concat(m.addVFs(guest.NICs[0], 2, "vfio-pci"), m.addVFs(guest.NICs[1], 3, "vfio-pci"))
	m.policy("vfio", "devices: [{pci: {drivers: [vfio-pci]}}]")
	m.waitForHealthy("vfio", all...)
	available := map[string]int64{"node-0": 2, "node-1": 3}
	m.waitForZones("vfio", available)

	m.create(vfioPod("vfio"))
	address := m.opened("vfio")
	available["node-"+m.shell("cat /sys/bus/pci/devices/"+address+"/numa_node")]--
	m.waitForZones("vfio", available)
}

func TestABlockedWriteToSysfsHidesNoUnplug(t *testing.T) {
	m := newMachine(t)
	const stick guest.Stick = "PULLED"
	nic := guest.NICs[0]
	m.plug(stick, 1)
	vfs := m.addVFs(nic, 2, "vfio-pci")
	m.policy("pulled", bySerial(stick))
	m.policy("blocked", fmt.Sprintf("devices: [{pci: {physicalFunctions: ['%s']}}]", nic.Address()))
	m.waitForHealthy("pulled", "usb:PULLED")
	m.waitForHealthy("blocked", vfs...)

	// The kernel removes the first VF, and then waits for the user of the second, with the PF's lock held.
	m.shell(fmt.Sprintf(`group=$(basename $(readlink /sys/bus/pci/devices/%[1]s/iommu_group))
		systemd-run --collect --unit=vfio-user --property=StandardOutput=truncate:/run/vfio-user holdvfio /dev/vfio/$group %[1]s`, vfs[1]))
	t.Cleanup(func() { m.shell("systemctl stop vfio-user; rm /run/vfio-user") })
	m.must(m.guest.Await(m.ctx, "grep opened /run/vfio-user"))
	m.shell("systemd-run --collect --unit=remove-vfs sh -c 'echo 0 >" + nic.SysPath() + "/sriov_numvfs'")
	m.waitForResource("blocked", func(r v1alpha1.Resource) bool { return !slices.Contains(healthyIDs(r), vfs[0]) })

	m.unplug(stick)
	m.waitForHealthy("pulled")
	m.plug(stick, 1)
	m.waitForHealthy("pulled", "usb:PULLED")
	m.shell("systemctl is-active remove-vfs") // The write was blocked all along.
}

func testAGPUGivesItsRenderNode(t *testing.T) {
	m := newMachine(t)
	m.policy("render", "devices: [{pci: {classes: ['03']}}]")
	files := m.waitForHealthy("render", guest.GPU).Devices[0].Nodes
	want := m.shell("readlink -e /dev/dri/by-path/pci-" + guest.GPU + "-render")
	if !slices.ContainsFunc(files, func(f v1alpha1.DeviceNode) bool { return f.HostPath == want }) {
		t.Errorf("the GPU has the files %+v, want %s among them", files, want)
	}
}
