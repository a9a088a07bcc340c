package ledger_test

import (
	"errors"
	"testing"
	"time"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

// expectBroken compares the reason that is reported for a pod with one device.
func expectBroken(t *testing.T, p *fakenode.Pod, want string) {
	t.Helper()
	if users := p.Users(); len(users) != 1 || users[0].Broken != want || (users[0].Why == "") != (want == "") {
		t.Errorf("pod %s is reported as %+v, want the reason %q", p.Name, users, want)
	}
}

func TestHardwareThatTakesAHoldersNumberIsBlocked(t *testing.T) {
	const gone, blocked = "p: usb:A = ! is gone", "p: usb:C = ttyUSB0 ! has the device number 188:0, which pod ns/holder still has from usb:A of nodefit.io/p"
	for name, end := range map[string]func(*fakenode.Node, *fakenode.Pod){
		"until the pod has gone":             func(_ *fakenode.Node, p *fakenode.Pod) { p.Delete() },
		"until the container has ended":      func(_ *fakenode.Node, p *fakenode.Pod) { p.Exit() },
		"until the host has booted":          func(n *fakenode.Node, _ *fakenode.Pod) { n.Reboot() },
		"until the container can be changed": func(n *fakenode.Node, _ *fakenode.Pod) { n.Stuck = nil },
	} {
		t.Run(name, func(t *testing.T) {
			n := fakenode.New(t, "p", fakenode.AnyStick)
			n.Live, n.Stuck = true, errors.New("it runs on a kernel of its own")
			stick := plug(n, "1-1", "A", 0)
			holder := n.Run("holder", "p", "usb:A")
			n.Unplug(stick)
			plug(n, "1-2", "C", 0)
			n.After(time.Minute, gone, blocked)
			expectBroken(t, holder, ledger.WrongHardware)
			if to := n.Outcome.Reports[fakenode.Ref("p", "usb:A")].ReassignedTo; to != "usb:C/1.0-ttyUSB0" {
				t.Errorf("the number is said to belong to %q", to)
			}
			n.After(time.Hour, gone, blocked)
			end(n, holder)
			n.After(time.Minute, gone, "p: usb:C = ttyUSB0")
			if r := n.Outcome.Reports[fakenode.Ref("p", "usb:A")]; r != nil && (r.ReassignedTo != "" || r.Users[0].Broken != "") {
				t.Errorf("the holder is still told %+v", r)
			}
		})
	}
}

func TestAHolderIsToldOfHardwareThatNoPolicyServes(t *testing.T) {
	n := fakenode.New(t, "p", stickA)
	stick := plug(n, "1-1", "A", 0)
	holder := n.Run("holder", "p", "usb:A")
	n.Unplug(stick)
	n.Sync()
	expectBroken(t, holder, "")
	plug(n, "1-1", "C", 0)
	n.After(0, "p: usb:A = ! is gone", "p: # no USB...")
	expectBroken(t, holder, ledger.WrongHardware)
	cannotStart(t, holder)
}

func TestAVirtualDeviceThatTakesANumberIsOtherHardware(t *testing.T) {
	n := fakenode.New(t, "p", `devices: [{usb: {serials: [A]}, expose: [input]}]`)
	camera := n.PlugUSB(fakehost.Camera("1-1", "A", 0))
	holder := n.Run("holder", "p", "usb:A")
	n.Unplug(camera)
	// Bluetooth LE keyboards (uhid) and uinput devices are virtual.
	n.AddNode("/sys/devices/virtual/misc/uhid/0005:046D:B342.0001", fakehost.Node{Dir: "input/input9/event0", Name: "input/event0", Major: 13, Minor: 64})
	n.Sync()
	expectBroken(t, holder, ledger.WrongHardware)
}

func TestFilesThatGoOneByOneAreNoOtherHardware(t *testing.T) {
	n := fakenode.New(t, "p", `devices: [{usb: {serials: [A]}, expose: [video]}]`)
	camera := n.PlugUSB(fakehost.Camera("1-1", "A", 0))
	holder := n.Run("holder", "p", "usb:A")
	n.Unplug(camera + "/1-1:1.0/video4linux/video0") // The driver unbinds: video0 goes, and then video1.
	n.Sync()
	if user := holder.Users()[0]; user.Broken == ledger.WrongHardware {
		t.Errorf("the holder is evicted at once, for its own camera: %+v", user)
	}
	n.Unplug(camera)
	n.Sync()
	n.PlugUSB(fakehost.Camera("1-1", "A", 0))
	n.Sync()
	expectBroken(t, holder, "")
}

func TestADriverThatLoadsLateIsNoOtherHardware(t *testing.T) {
	n := fakenode.New(t, "p", fakenode.Glob("/dev/tpm0"))
	n.Char("/dev/tpm0", 10, 224)
	holder := n.Run("holder", "p", "/dev/tpm0")
	n.Remove("/dev/tpm0")
	n.AddNode("/sys/devices/platform/MSFT0101:00", fakehost.Node{Dir: "tpm/tpm0", Name: "tpm0", Major: 10, Minor: 224})
	n.After(0, "p: tpm0 = tpm0")
	expectBroken(t, holder, "")
}

func TestAContainerIsStaleWhileItsDeviceHasAnotherNumber(t *testing.T) {
	eachWay(t, func(t *testing.T, n *fakenode.Node) {
		n.Edit("p", fixed)
		stick := plug(n, "1-1", "A", 0)
		holder := n.Run("holder", "p", "usb:A")
		replug := func(tty uint32, want string) {
			t.Helper()
			n.Unplug(stick)
			n.Sync()
			plug(n, "1-1", "A", tty)
			n.Sync()
			expectBroken(t, holder, want)
		}
		replug(0, "")
		replug(1, ledger.Stale)
		replug(0, "")
		replug(1, ledger.Stale)
		holder.MustStart()
		n.Sync()
		expectBroken(t, holder, "")
		replug(0, ledger.Stale)
	})
}

func TestOnlyANewPodGetsANewPathFromAReplayedReply(t *testing.T) {
	eachWay(t, func(t *testing.T, n *fakenode.Node) {
		n.Edit("p", fakenode.AnyStick)
		stick := plug(n, "1-1", "A", 0)
		holder := n.Run("holder", "p", "usb:A")
		n.Unplug(stick)
		plug(n, "1-1", "A", 1)
		n.Sync()
		holder.MustStart()
		n.Sync()
		if n.CDI {
			holder.Has("ttyUSB0=188:1", "ttyUSB1=188:1")
			expectBroken(t, holder, "")
		} else {
			holder.Has("ttyUSB0=188:1")
			expectBroken(t, holder, ledger.Stale)
		}
	})
}

func TestAPodWhoseDeviceWentFirstHasNeverStarted(t *testing.T) {
	eachWay(t, func(t *testing.T, n *fakenode.Node) {
		n.Edit("p", fixed)
		stick := plug(n, "1-1", "A", 0)
		n.Sync()
		holder := n.Admit("holder", "p", "usb:A")
		n.Unplug(stick)
		n.Sync()
		cannotStart(t, holder)
		n.Sync()
		expectBroken(t, holder, ledger.NeverStarted)
		plug(n, "1-1", "A", 1)
		n.Sync()
		expectBroken(t, holder, "")
		holder.MustStart()
		holder.Has("z=188:1")
	})
}

func TestAShareThatTheKubeletGivesTwiceIsAConflict(t *testing.T) {
	n := fakenode.New(t, "p", "shares: 2\n"+fixed)
	plug(n, "1-1", "A", 0)
	n.Run("one", "p", "usb:A")
	n.Run("two", "p", "usb:A::1")
	if report := n.Outcome.Reports[fakenode.Ref("p", "usb:A")]; report.Conflict || len(report.Users) != 2 {
		t.Errorf("two shares are reported as %+v", report)
	}
	n.Run("three", "p", "usb:A::1")
	if report := n.Outcome.Reports[fakenode.Ref("p", "usb:A")]; !report.Conflict {
		t.Errorf("one share in two pods is reported as %+v", report)
	}
}
