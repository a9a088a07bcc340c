package device_test

import (
	"testing"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

func TestWhoWinsHardwareThatTwoPoliciesReach(t *testing.T) {
	h := fakehost.MiniPC(t)
	fakenode.NeedNumbers(t, h)
	h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	h.Link("/dev/serial/by-id/a", "/dev/ttyUSB0")
	h.Char("/dev/copy", 188, 0)
	h.AddPCI(fakehost.PCIFunction{Address: "0000:05:00.0", Class: "030000", Vendor: "10de", Device: "2204", IOMMUGroup: "7", Binding: vfio})
	const shared = "shares: 2\n"
	for name, c := range map[string]struct {
		a, b string
		want []string
	}{
		"a link to a stick's tty":    {fakenode.AnyStick, fakenode.Glob("/dev/serial/by-id/a"), []string{"a: usb:A = ttyUSB0", "b: # serial/by-id/a belongs to policy a..."}},
		"a copy of the device file":  {fakenode.Glob("/dev/copy"), fakenode.AnyStick, []string{"a: copy = copy", "b: # usb:A belongs to policy a..."}},
		"a file that is not exposed": {fakenode.AnyStick, shared + fakenode.Glob("/dev/bus/usb/001/*"), []string{"a: usb:A = ttyUSB0", "b: # usb:A/raw belongs to policy a..."}},
		"a directory":                {pci(`devices: [46d1]`), fakenode.Glob("/dev/dri"), []string{"a: 0000:00:02.0 = dri/card0 dri/renderD128", "b: dri = dri", "b: # dri/card0 is left out: it belongs to policy a", "b: # dri/renderD128 is left out..."}},
		"an IOMMU group":             {fakenode.Glob("/dev/vfio/7"), pci(`drivers: [vfio-pci]`), []string{"a: vfio/7 = vfio/7", "b: # 0000:05:00.0 belongs to policy a..."}},
		"priority":                   {fakenode.Glob("/dev/ttyUSB*"), "priority: 1\n" + fakenode.AnyStick, []string{"a: # usb:A/1.0-ttyUSB0 belongs to policy b...", "b: usb:A = ttyUSB0"}},
		"both shared": {shared + fakenode.AnyStick, shared + fakenode.Glob("/dev/ttyUSB0"), []string{
			"a: usb:A = ttyUSB0", "a: # ttyUSB0 is also served by policy b", "b: ttyUSB0 = ttyUSB0", "b: # ttyUSB0 is also served by policy a",
		}},
		"two paths policies": {fakenode.Glob("/dev/copy"), fakenode.Glob("/dev/ttyUSB0"), []string{"a: copy = copy", "b: # ttyUSB0 belongs to policy a..."}},
		"a helper file":      {fakenode.Glob("/dev/vfio/vfio"), pci(`drivers: [vfio-pci]`), []string{"a: vfio/vfio = vfio/vfio", "b: 0000:05:00.0 = vfio/vfio vfio/7"}},
	} {
		t.Run(name, func(t *testing.T) { fakenode.Expect(t, resolve(t, h, "a", c.a, "b", c.b), c.want...) })
	}
}

func TestTheOlderPolicyWinsUnlessTheOtherHasPriority(t *testing.T) {
	h := fakehost.New(t)
	h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	in := device.Input{Policies: fakenode.Policies(t, "a", fakenode.AnyStick, "b", fakenode.AnyStick), View: fakenode.View(h)}
	in.Policies[0].Created, in.Policies[1].Created = 2, 1
	resources, _ := device.Resolve(in)
	fakenode.Expect(t, resources, "a: # usb:A belongs to policy b...", "b: usb:A = ttyUSB0")
	in.Policies[0].Spec.Priority = 1
	resources, _ = device.Resolve(in)
	fakenode.Expect(t, resources, "a: usb:A = ttyUSB0", "b: # usb:A belongs to policy a...")
}

func TestAllIsWhatNoOtherPolicyServes(t *testing.T) {
	h := fakehost.New(t)
	const all, one = "allocation: All\npriority: 9\n" + fakenode.AnyStick, `devices: [{usb: {serials: [B]}, expose: [tty]}]`
	fakenode.Expect(t, resolve(t, h, "p", all), "p: all =", "p: # no USB device matches...")
	h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	h.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	fakenode.Expect(t, resolve(t, h, "p", all), "p: all = ttyUSB0 ttyUSB1")
	fakenode.Expect(t, resolve(t, h, "p", all, "q", one), "p: all = ttyUSB0", "q: usb:B = ttyUSB1")
	fakenode.Expect(t, resolve(t, h, "p", all, "q", "shares: 2\n"+one), "p: all = ttyUSB0", "q: usb:B = ttyUSB1")
}

func TestATTYIsOfferedThoughItsBoardsDriveIsMounted(t *testing.T) {
	h := fakehost.New(t)
	fakenode.NeedNumbers(t, h)
	board := fakehost.SerialStick("1-1", "A", 0) // ST-Link, micro:bit, CircuitPython, LTE modems
	board.Interfaces = append(board.Interfaces, fakehost.USBInterface{Class: "08"})
	h.AddDisk(h.PlugUSB(board)+"/1-1:1.1", fakehost.Disk{})
	h.Mounts(fakehost.Mount{Number: "8:0", Point: "/media/board", Type: "vfat", Source: "/dev/sda"})
	fakenode.Expect(t, resolve(t, h, "p", fakenode.AnyStick), "p: usb:A = ttyUSB0")
}

func TestAShareThatADeviceNoLongerHasIsNotGranted(t *testing.T) {
	h := fakehost.New(t)
	h.Char("/dev/tty1", 240, 1)
	r := resolve(t, h, "p", fakenode.TTYs)[0]
	if _, err := r.Grant([]string{"/dev/tty1"}); err != nil {
		t.Error(err)
	}
	if _, err := r.Grant([]string{"/dev/tty1::1"}); err == nil {
		t.Error("a second share of an exclusive device was granted")
	}
}
