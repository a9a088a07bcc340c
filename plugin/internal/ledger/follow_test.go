package ledger_test

import (
	"fmt"
	"path"
	"slices"
	"testing"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

// eachAPI runs a test with live devices, for each way of getting a device. Run starts a pod with a device of the policy p.
func eachAPI(t *testing.T, spec string, test func(t *testing.T, n *fakenode.Node, run func(name, id string) *fakenode.Pod)) {
	t.Helper()
	for name, prefix := range map[string]string{"links": "cdi: false\n", "CDI": "cdi: true\n", "DRA": dra} {
		t.Run(name, func(t *testing.T) {
			n := fakenode.New(t, "p", prefix+spec)
			n.Live = true
			test(t, n, func(pod, id string) *fakenode.Pod {
				if prefix == dra {
					return n.RunClaim(pod, claimOf(pod, id))
				}
				return n.Run(pod, "p", id)
			})
		})
	}
}

type runner = func(name, id string) *fakenode.Pod

func TestAContainerLosesItsDeviceAndGetsItBack(t *testing.T) {
	for spec, want := range map[string]string{fixed: "z=188:1", fakenode.AnyStick: "ttyUSB1=188:1"} {
		eachAPI(t, spec, func(t *testing.T, n *fakenode.Node, run runner) {
			stick := plug(n, "1-1", "A", 0)
			holder := run("holder", "usb:A")
			n.Unplug(stick)
			plug(n, "1-1", "B", 0)
			n.After(0, "p: usb:A = ! is gone", "p: usb:B = ttyUSB0...")
			holder.Has()
			if !n.Offers("p", "usb:B") {
				t.Error("the number has been denied, yet its new hardware is not offered")
			}
			plug(n, "1-2", "A", 1)
			n.Sync()
			holder.Has(want)
			expectBroken(t, holder, "")
		})
	}
}

func TestAContainerGainsAndLosesFilesWithItsDevice(t *testing.T) {
	eachAPI(t, `devices: [{usb: {serials: [A]}}]`, func(_ *testing.T, n *fakenode.Node, run runner) {
		bare := fakehost.SerialStick("1-1", "A", 0)
		bare.Interfaces = nil
		stick := n.PlugUSB(bare)
		holder := run("holder", "usb:A")
		holder.Has("bus/usb/001/010=189:9")
		n.Unplug(stick)
		plug(n, "1-1", "A", 1)
		n.Sync()
		holder.Has("bus/usb/001/011=189:10", "ttyUSB1=188:1")
		n.Unplug(stick)
		n.PlugUSB(bare)
		n.Sync()
		holder.Has("bus/usb/001/010=189:9")
		holder.MustStart()
		holder.Has("bus/usb/001/010=189:9")
	})
}

func TestAnEditGivesARunningContainerNothingNew(t *testing.T) {
	n := fakenode.New(t, "p", stickA)
	n.Live = true
	plug(n, "1-1", "A", 0)
	holder := n.Run("holder", "p", "usb:A")
	n.Edit("p", `devices: [{usb: {serials: [A]}, containerPath: /new/}]`)
	n.Sync()
	holder.Has("ttyUSB0=188:0")
}

func TestAnotherProductIsTheSameHardwareOnlyWithItsVendorSerialAndPort(t *testing.T) {
	for name, c := range map[string]struct {
		vendor, serial, port string
		want                 []string
	}{
		"all the same":   {"10c4", "A", "1-1", []string{"z=188:1"}},
		"another vendor": {"1a86", "A", "1-1", nil},
		"another serial": {"10c4", "B", "1-1", nil},
		"another port":   {"10c4", "A", "1-2", nil},
	} {
		t.Run(name, func(t *testing.T) {
			const spec = `devices: [{usb: {products: [ea60]}, expose: [tty], containerPath: /dev/z}]`
			eachAPI(t, spec, func(t *testing.T, n *fakenode.Node, run runner) {
				stick := plug(n, "1-1", "A", 0)
				holder := run("holder", "usb:A")
				n.Unplug(stick)
				n.Sync()
				bootloader := fakehost.SerialStick(c.port, c.serial, 1)
				bootloader.Vendor, bootloader.Product = c.vendor, "b007"
				n.PlugUSB(bootloader)
				n.Sync()
				n.Sync()
				holder.Has(c.want...)

				holder.Delete()
				holder.Forget()
				if resources := n.Sync(); n.Offers("p", "usb:A") {
					t.Errorf("a product that no selector names is offered: %q", fakenode.Describe(resources))
				}
			})
		})
	}
}

const byPort = `devices: [{usb: {vendors: [10c4], identity: Port}, expose: [tty], containerPath: /dev/z}]`

func TestAPortIsWhateverMatchesThereOnEitherBus(t *testing.T) {
	eachAPI(t, byPort, func(t *testing.T, n *fakenode.Node, run runner) {
		plugAt := func(bus, peer int, serial string, tty uint32) string {
			stick := plug(n, fmt.Sprint(bus, "-1"), serial, tty)
			port := func(bus int) string {
				return fmt.Sprintf("%s/usb%d/%[2]d-0:1.0/usb%[2]d-port1", path.Dir(path.Dir(stick)), bus)
			}
			n.Dir(port(peer))
			n.Link(port(bus)+"/peer", port(peer))
			n.Link(stick+"/port", port(bus))
			return stick
		}
		stick := plugAt(1, 2, "A", 0)
		holder := run("holder", "usb@1-1")
		n.Unplug(stick)
		plugAt(2, 1, "B", 1)
		n.After(0, "p: usb@1-1 = ttyUSB1>z")
		holder.Has("z=188:1")
		expectBroken(t, holder, "")
	})
}

func TestTheHolderOfAPortDoesNotFollowItsStickToAnother(t *testing.T) {
	eachAPI(t, byPort, func(t *testing.T, n *fakenode.Node, run runner) {
		a, b := plug(n, "1-1", "A", 0), plug(n, "1-2", "B", 1)
		first, second := run("first", "usb@1-1"), run("second", "usb@1-2")
		n.Unplug(a) // They swap ports between two syncs.
		n.Unplug(b)
		a, _ = plug(n, "1-2", "A", 0), plug(n, "1-1", "B", 1)
		n.After(0, "p: usb@1-1 = ttyUSB1>z", "p: usb@1-2 = ttyUSB0>z")
		first.Has("z=188:1")
		second.Has("z=188:0")

		n.Unplug(a)
		plug(n, "1-3", "A", 0)
		n.After(0, "p: usb@1-1 = ttyUSB1>z", "p: usb@1-2 = ! is gone", "p: usb@1-3 = ttyUSB0>z")
		second.Has()
		cannotStart(t, second)
	})
}

func TestTheHolderOfAPortDoesNotGetAStickThatAnotherHolds(t *testing.T) {
	const atOnePort = `devices: [{usb: {ports: [1-1], identity: Port}, expose: [tty], containerPath: /dev/z}]`
	for name, hadIt := range map[string]bool{"that it has had": true, "that is new to it": false} {
		t.Run(name, func(t *testing.T) {
			eachAPI(t, atOnePort, func(t *testing.T, n *fakenode.Node, run runner) {
				n.Policies = append(n.Policies, fakenode.Policies(t, "q", stickA)...)
				stick := plug(n, "1-1", map[bool]string{true: "A", false: "B"}[hadIt], 0)
				holder := run("holder", "usb@1-1")
				n.Unplug(stick)
				n.Sync()
				stick = plug(n, "1-2", "A", 0)
				other := n.Run("other", "q", "usb:A")
				n.Unplug(stick)
				plug(n, "1-1", "A", 0)
				n.Sync()
				other.Has("ttyUSB0=188:0")
				holder.Has()
				cannotStart(t, holder)

				other.Delete()
				n.Sync()
				holder.MustStart()
				holder.Has("z=188:0")
			})
		})
	}
}

func TestAllStandsForEveryMatchNowOrLater(t *testing.T) {
	eachAPI(t, "allocation: All\n"+fakenode.AnyStick, func(t *testing.T, n *fakenode.Node, run runner) {
		n.Policies = append(n.Policies, fakenode.Policies(t, "q", `devices: [{usb: {serials: [C]}, expose: [tty]}]`)...)
		holder := run("holder", deviceid.All)
		holder.Has()
		a := plug(n, "1-1", "A", 0)
		plug(n, "1-2", "B", 1)
		plug(n, "1-3", "C", 2)
		n.After(0, "p: all = ttyUSB0 ttyUSB1", "q: usb:C = ttyUSB2")
		holder.Has("ttyUSB0=188:0", "ttyUSB1=188:1")
		n.Unplug(a)
		n.After(0, "p: all = ttyUSB1", "q: usb:C = ttyUSB2")
		holder.Has("ttyUSB1=188:1")
		holder.MustStart()
		n.Sync()
		holder.Has("ttyUSB1=188:1")
		expectBroken(t, holder, "")
	})
}

func TestANewPolicyWaitsForWhatTheHolderOfAllHas(t *testing.T) {
	eachAPI(t, "allocation: All\n"+fakenode.AnyStick, func(t *testing.T, n *fakenode.Node, run runner) {
		stick := plug(n, "1-1", "A", 0)
		holder := run("holder", deviceid.All)
		n.Policies = append(n.Policies, fakenode.Policies(t, "q", stickA)...)
		n.After(0, "p: all =", "q: usb:A = ttyUSB0 ! is still held as nodefit.io/p...")
		holder.Has("ttyUSB0=188:0")
		n.Unplug(stick)
		n.Sync()
		plug(n, "1-1", "A", 0)
		n.After(0, "p: all =", "q: usb:A = ttyUSB0")
		holder.Has()
	})
}

func TestWithUdevAContainerAlsoHasTheKernelsNameAndLinks(t *testing.T) {
	eachAPI(t, "udev: true\n"+fixed, func(t *testing.T, n *fakenode.Node, run runner) {
		stick := plug(n, "1-1", "A", 0)
		holder := run("holder", "usb:A")
		n.Unplug(stick)
		plug(n, "1-1", "A", 1)
		n.File("/run/udev/data/c188:1", "S:serial/by-id/a\nE:ID_SERIAL=A\n")
		n.Sync()
		holder.Has("ttyUSB1=188:1", "z=188:1")
		want := n.Outcome.Targets[0].Want
		if !slices.Equal(want[0].Links, []string{"/dev/serial/by-id/a"}) || !slices.Contains(want[0].Event, "ID_SERIAL=A") || want[1].Event != nil {
			t.Errorf("the container should have %+v", want)
		}
	})
}

func TestAContainerIsToldWhatADeviceWasThatHasGone(t *testing.T) {
	eachAPI(t, "udev: true\n"+fixed, func(t *testing.T, n *fakenode.Node, run runner) {
		stick := plug(n, "1-1", "A", 0)
		n.File("/run/udev/data/c188:0", "E:ID_SERIAL=A\n")
		run("holder", "usb:A")
		n.Unplug(stick)
		n.Sync()
		if departed := n.Outcome.Targets[0].Departed; len(departed) == 0 || !slices.Contains(departed[0].Event, "ID_SERIAL=A") {
			t.Errorf("what has departed is %+v", departed)
		}
	})
}

func TestAFixedPathWinsOverAnotherDevicesKernelName(t *testing.T) {
	n := fakenode.New(t, "p", `{udev: true, devices: [{usb: {serials: [A]}, expose: [tty], containerPath: /dev/ttyUSB0}, {usb: {serials: [B]}, expose: [tty], containerPath: /dev/ttyUSB1}]}`)
	n.Live = true
	plug(n, "1-1", "A", 1)
	plug(n, "1-2", "B", 0)
	n.Run("holder", "p", "usb:A", "usb:B").Has("ttyUSB0=188:1", "ttyUSB1=188:0")
}

func TestAContainerKeepsTheFilesThatItHasFromElsewhere(t *testing.T) {
	n := fakenode.New(t, "p", stickA)
	n.Live = true
	stick := plug(n, "1-1", "A", 0)
	n.Char("/dev/other", 240, 1)
	n.Sync()
	holder := n.Admit("holder", "p", "usb:A")
	holder.HostPaths["/dev/ttyUSB1"] = "/dev/other"
	holder.MustStart()
	n.Unplug(stick)
	plug(n, "1-1", "A", 1)
	n.Sync()
	holder.Has("ttyUSB1=240:1")
}

func TestAHolderRestartsAfterAnEditWithoutACommonFileThatHasGone(t *testing.T) {
	for _, extra := range []string{"/dev/a", "/dev/z"} { // A holder's files are looked for in order of name.
		n := fakenode.New(t, "p", `devices: [{paths: [{path: /dev/own}], extraPaths: [{path: `+extra+`, optional: true}]}]`)
		n.CDI = true
		n.Char("/dev/own", 240, 0)
		n.Char(extra, 240, 1)
		holder := n.Run("holder", "p", "/dev/own")
		n.Remove(extra)
		n.Edit("p", `devices: [{paths: [{path: /dev/other}]}]`)
		n.Sync()
		holder.MustStart()
		holder.Has("own=240:0")
	}
}
