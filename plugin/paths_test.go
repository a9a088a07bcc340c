package plugin_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	deviceplugin "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/mocks/stubkubelet"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

func TestAllocateHandsOverTheGroupWithEnvAndMounts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.Char("/dev/kvm", 10, 232)
	r.host.Char("/dev/dri/card0", 226, 0)
	r.host.Dir("/run/udev/data")
	r.policy("vm", `
  shares: 2
  env: {ACCEL: kvm}
  mounts: [{hostPath: /run/udev/data, containerPath: /udev, readOnly: true}]
  devices:
  - paths:
    - {path: /dev/kvm, containerPath: /dev/vm/, permissions: r}
    - {path: /dev/dri}
    - {path: /dev/vhost-net, optional: true}`)
	r.start()
	r.expect("vm", "/dev/kvm", "/dev/kvm::1")

	reply := r.allocate("vm", "/dev/kvm::1", "/dev/kvm")
	var got []string
	for _, d := range reply.GetDevices() {
		got = append(got, d.GetHostPath()+" "+d.GetContainerPath()+" "+d.GetPermissions())
	}
	r.equal(got, "/dev/kvm /dev/vm/kvm r", "/dev/dri /dev/dri rw")
	if m := reply.GetMounts(); len(m) != 1 || m[0].GetHostPath() != "/run/udev/data" || m[0].GetContainerPath() != "/udev" || !m[0].GetReadOnly() || reply.GetEnvs()["ACCEL"] != "kvm" {
		t.Errorf("the reply is %v", reply)
	}
}

func TestOurOwnRecordsNeverVetoAllocate(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.start()
	r.expect("serial", "/dev/ttyS0")
	r.admit("first", "serial", "/dev/ttyS0")
	r.allocate("serial", "/dev/ttyS0")
	if _, err := r.kubelet.Allocate(r.context(), "nodefit.io/serial", "/dev/ttyS9"); err == nil {
		t.Error("a device that does not exist was allocated")
	}
	stream, err := r.api().WatchCounters(r.context(), &nodefitv1.WatchCountersRequest{})
	r.must(err)
	awaitMessage(r, stream, func(m *nodefitv1.WatchCountersResponse) bool {
		c := m.GetResources()[0]
		return c.GetRegistrations() == 1 && c.GetAllocations() == 2 && c.GetAllocationFailures() == 1
	})
}

func TestTwoDevicesAtOneContainerPathAreRefused(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.host.Char("/dev/ttyS1", 4, 65)
	r.policy("serial", `{devices: [{paths: [{path: /dev/ttyS*, containerPath: /dev/modem}]}]}`)
	r.start()
	r.expect("serial", "/dev/ttyS0", "/dev/ttyS1")
	r.equal(r.replay(r.allocate("serial", "/dev/ttyS1")), "/dev/modem=/dev/ttyS1")
	if _, err := r.kubelet.Allocate(r.context(), "nodefit.io/serial", "/dev/ttyS0", "/dev/ttyS1"); err == nil || !strings.Contains(err.Error(), "would both be at /dev/modem") {
		t.Errorf("got %v", err)
	}
}

func TestPreferredAllocationReachesTheKubelet(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.host.Char("/dev/ttyS1", 4, 65)
	r.policy("serial", `{shares: 2, allocation: Pack, devices: [{paths: [{path: /dev/ttyS*}]}]}`)
	r.start()
	all := r.expect("serial", "/dev/ttyS0", "/dev/ttyS0::1", "/dev/ttyS1", "/dev/ttyS1::1").Healthy()
	got, err := r.kubelet.Prefer(r.context(), "nodefit.io/serial", &deviceplugin.ContainerPreferredAllocationRequest{
		AvailableDeviceIDs: all, MustIncludeDeviceIDs: []string{"/dev/ttyS1::1"}, AllocationSize: 2,
	})
	r.must(err)
	r.equal(got, "/dev/ttyS1::1", "/dev/ttyS1")
}

func TestAVanishedDeviceStaysListedAcrossRestartsAndRecovers(t *testing.T) {
	t.Parallel()
	r := serialRig(t)
	r.start()
	r.expect("serial", "/dev/ttyS0")
	r.host.Remove("/dev/ttyS0")
	r.expect("serial", "!/dev/ttyS0")
	r.reboot(func() {})
	r.expect("serial", "!/dev/ttyS0")
	r.host.Char("/dev/ttyS0", 4, 64)
	if got := r.expect("serial", "/dev/ttyS0"); got.Lists != 2 {
		t.Errorf("two states took %d lists", got.Lists)
	}
}

func TestHotPlugInDirectoriesThatComeAndGo(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.policy("serial", `{devices: [{paths: [{path: /dev/serial/by-id/*}]}]}`)
	r.start()
	r.expect("serial")
	for range 3 {
		r.host.Char("/dev/ttyS0", 4, 64)
		r.host.Link("/dev/serial/by-id/modem", "/dev/ttyS0")
		r.expect("serial", "/dev/serial/by-id/modem")
		r.host.Remove("/dev/ttyS0") // The link dangles.
		r.expect("serial", "!/dev/serial/by-id/modem")
		r.host.Remove("/dev/serial")
	}
}

func TestAReplayedReplyFollowsTheHardwareAfterAReboot(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	zigbee, zwave := r.host.PlugUSB(fakehost.SerialStick("1-1", "ZIGBEE", 0)), r.host.PlugUSB(fakehost.SerialStick("1-2", "ZWAVE", 1))
	r.policy("serial", `{devices: [{paths: [{path: /dev/ttyUSB*, containerPath: /dev/radio}]}]}`)
	r.start()
	ids := []string{"usb:ZIGBEE/1.0-ttyUSB0", "usb:ZWAVE/1.0-ttyUSB0"}
	r.expect("serial", ids...)
	stored := r.allocate("serial", ids[0])
	r.equal(r.replay(stored), "/dev/radio=/dev/ttyUSB0")

	r.reboot(func() {
		r.host.Unplug(zigbee)
		r.host.Unplug(zwave)
		r.host.PlugUSB(fakehost.SerialStick("1-2", "ZWAVE", 0))
		zigbee = r.host.PlugUSB(fakehost.SerialStick("1-1", "ZIGBEE", 1))
	})
	r.expect("serial", ids...)
	r.equal(r.replay(stored), "/dev/radio=/dev/ttyUSB1")

	r.host.Unplug(zigbee)
	r.expect("serial", "!"+ids[0], ids[1])
	r.equal(r.replay(stored), "/dev/radio=")
}

func TestASymlinkSwappedToLeadOutsideIsWithdrawn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.Char("/dev/ttyS0", 4, 64)
	r.host.Char("/secret/disk", 8, 0)
	r.host.Symlink("/dev/modem", "/dev/ttyS0")
	r.policy("modem", `{devices: [{paths: [{path: /dev/modem}]}]}`)
	r.start()
	r.expect("modem", "/dev/modem")
	stored := r.allocate("modem", "/dev/modem")
	r.equal(r.replay(stored), "/dev/modem=/dev/ttyS0")

	r.host.Symlink("/dev/modem", "../secret/disk")
	r.expect("modem", "!/dev/modem")
	r.equal(r.replay(stored), "/dev/modem=")
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool {
		notes := report.GetResources()[0].GetNotes()
		return len(notes) == 1 && strings.Contains(notes[0], "leads to /secret/disk, which is outside the allowed paths")
	})
}

func TestAMountSwappedToLeadOutsideIsWithdrawn(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.Dir("/dev/real")
	r.host.Dir("/secret")
	r.host.Symlink("/dev/data", "real")
	r.policy("p", `{devices: [{virtual: {}}], mounts: [{hostPath: /dev/data}]}`)
	r.start()
	r.expect("p", "virtual")
	// The kubelet replays the reply, so it must not name the link.
	r.equal([]string{r.allocate("p", "virtual").GetMounts()[0].GetHostPath()}, "/dev/real")

	r.host.Symlink("/dev/data", "/secret")
	r.expect("p", "!virtual")
	if reply, err := r.kubelet.Allocate(r.context(), "nodefit.io/p", "virtual"); err == nil || !strings.Contains(err.Error(), "outside the allowed paths") {
		t.Errorf("got %v and %v", reply, err)
	}
}

func TestNamesStayTextInTheReport(t *testing.T) {
	t.Parallel()
	const odd = "\x1b[2J\u009b"
	r := newRig(t)
	r.host.File("/dev/file"+odd, "")
	r.host.Char("/dev/a"+odd, 4, 64)
	r.host.Char("/dev/b", 4, 65)
	r.host.FeatureFile(odd, "=")
	r.write(odd+".yaml", manifest("p", `{devices: [{paths: [{path: /dev/file*}]}, {paths: [{path: /dev/a*, containerPath: /x}, {path: /dev/b, containerPath: /x}]}]}`))
	r.write(odd+".yml", "[")
	r.start()
	report := r.report(func(report *nodefitv1.WatchDevicesResponse) bool { return len(report.GetResources()) > 0 })
	resource, refusal := report.GetResources()[0], report.GetRefusals()[0]
	for field, text := range map[string]string{
		"file": resource.GetFile(), "note": resource.GetNotes()[0], "device's reason": resource.GetDevices()[0].GetReason(),
		"refused file": refusal.GetFile(), "refusal's reason": refusal.GetReason(), "problem": report.GetProblems()[0].GetSource(),
	} {
		if !strings.Contains(text, `\x1b[2J\u009b`) {
			t.Errorf("the %s is %q", field, text)
		}
	}
	for _, format := range []string{"table", "json", "yaml"} {
		if out, _ := r.scanAs(format); !strings.Contains(out, "[2J") || strings.ContainsAny(out, "\x1b\u009b") {
			t.Errorf("scan -o %s prints %q", format, out)
		}
	}
}

func TestNoSerialNumberEscapesTheStateDirectory(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	for i, serial := range []string{"../../../../../x", "..", "a\x1b[2J\xff b::1", strings.Repeat("long", 100)} {
		r.host.PlugUSB(fakehost.SerialStick("1-"+string(rune('1'+i)), serial, uint32(i)))
	}
	r.policy("serial", `{devices: [{paths: [{path: /dev/ttyUSB*}]}]}`)
	r.start()
	for _, id := range r.await("serial", func(got stubkubelet.Resource) bool { return len(got.Healthy()) == 4 }).Healthy() {
		link := r.allocate("serial", id).GetDevices()[0].GetHostPath()
		if filepath.Dir(filepath.Dir(link)) != r.state+"/links/nodefit.io/serial" || len(id) > 57 {
			t.Errorf("%q has the link %q", id, link)
		}
		if _, err := os.Readlink(link); err != nil {
			t.Error(err)
		}
	}
}

func TestMovedHardwareIsUnhealthyUntilItsHolderHasGone(t *testing.T) {
	t.Parallel()
	const spec = `{"devices": [{"paths": [{"path": "/dev/ttyS0"}]}]}`
	r := newRig(t)
	r.host.Char("/dev/ttyS0", 4, 64)
	r.start()
	r.push("old", spec)
	r.expect("old", "/dev/ttyS0")

	r.must(r.kubelet.Checkpoint(map[string][]string{"nodefit.io/old": {"/dev/ttyS0"}}))
	r.push("new", spec)
	r.expect("new", "!/dev/ttyS0")
	r.reboot(func() {})
	r.expect("new", "!/dev/ttyS0")
	r.hold("old")
	r.expect("new", "/dev/ttyS0")
}

func TestAResourceStaysRegisteredWhileItIsHeld(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.host.Char("/dev/ttyS0", 4, 64)
	r.start()
	r.push("old", `{"devices": [{"paths": [{"path": "/dev/ttyS*"}]}]}`)
	r.expect("old", "/dev/ttyS0")
	r.hold("old", "/dev/ttyS0")
	r.push()
	r.expect("old")
	r.report(func(report *nodefitv1.WatchDevicesResponse) bool {
		return len(report.GetResources()) == 0 && len(report.GetWithdrawn()) == 1
	})
	r.hold("old")
	r.await("old", func(got stubkubelet.Resource) bool { return got.Streams == 0 })
}
