package device_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/mocks/fakehost"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

func TestACordonGoesByTheHardware(t *testing.T) {
	h := fakehost.New(t)
	h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	h.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	h.Char("/dev/a", 120, 0)
	h.Char("/dev/b", 120, 1)
	for _, f := range []struct{ address, group string }{{"0000:01:00.0", "1"}, {"0000:01:00.1", "1"}, {"0000:02:00.0", "2"}} {
		h.AddPCI(fakehost.PCIFunction{
			Address: f.address, Class: "030000", Vendor: "10de", Device: "0001", NUMA: -1, IOMMUGroup: f.group, Binding: fakehost.Binding{Driver: "vfio-pci"},
		})
	}
	for _, c := range []struct{ cordon, entry, want string }{
		{"usb:A", `usb: {vendors: ["10c4"]}`, "usb:A"},
		{"usb:A", `usb: {vendors: ["10c4"], identity: Port}`, "usb@1-1"},
		{"usb:A", `usb: {vendors: ["10c4"], interfaces: [0]}`, "usb:A/if0"},
		{"usb:B", `paths: [{path: /dev/ttyUSB*}]`, "usb:B/1.0-ttyUSB0"},
		{"usb:B", `paths: [{path: /dev/ttyUSB1}]`, "/dev/ttyUSB1"},
		{"usb:B", `paths: [{path: /dev/ttyUSB0}]`, ""},
		{"usb:C", `usb: {vendors: ["10c4"]}`, ""},
		{"/dev/b", `paths: [{path: "/dev/[ab]"}]`, "/dev/b"},
		{"0000:01:00.1", `pci: {vendors: ["10de"]}`, "0000:01:00.0"},
	} {
		resources, _ := device.Resolve(device.Input{
			Policies: fakenode.Policies(t, "p", "devices: [{"+c.entry+"}]"), View: fakenode.View(h), Cordons: []device.Cordon{{ID: c.cordon, Reason: "flaky"}},
		})
		var got []string
		for _, d := range resources[0].Devices {
			if d.Cordoned != (d.Reason == "is cordoned: flaky") || d.Unusable {
				t.Errorf("%s: %+v", c.entry, d)
			} else if d.Cordoned {
				got = append(got, d.ID)
			}
		}
		if strings.Join(got, " ") != c.want || len(resources[0].Devices) == 0 {
			t.Errorf("with %s cordoned, so are %q of %s, want %q", c.cordon, got, c.entry, c.want)
		}
	}

	resources, _ := device.Resolve(device.Input{
		Policies: fakenode.Policies(t, "p", `{allocation: All, devices: [{usb: {vendors: ["10c4"]}, expose: [tty]}]}`),
		View:     fakenode.View(h), Cordons: []device.Cordon{{ID: "usb:A", Reason: "flaky"}},
	})
	fakenode.Expect(t, resources, "p: all = ttyUSB1", "p: # usb:A is cordoned: flaky")
	if got := resources[0].Devices[0].Hardware; !slices.Equal(got, []string{"usb:B"}) {
		t.Errorf("all is made of %q", got)
	}

	resources, _ = device.Resolve(device.Input{
		Policies: fakenode.Policies(t,
			"p", `{allocation: All, devices: [{usb: {vendors: ["10c4"]}, expose: [tty]}]}`, "q", `devices: [{usb: {serials: [A]}, expose: [tty]}]`),
		View: fakenode.View(h), Cordons: []device.Cordon{{ID: "usb:A", Reason: "flaky"}},
	})
	if notes := resources[0].Notes; len(notes) > 0 {
		t.Errorf("the policy has the notes %q about another's device", notes)
	}
}

func TestACordonHoldsForFilesThatAPolicyDoesNotName(t *testing.T) {
	h := fakehost.MiniPC(t)
	h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	h.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	h.Link("/dev/serial/by-id/a", "/dev/ttyUSB0")
	h.Link("/dev/serial/by-id/b", "/dev/ttyUSB1")
	resolve := func(cordon, spec string) device.Device {
		resources, _ := device.Resolve(device.Input{
			Policies: fakenode.Policies(t, "p", spec), View: fakenode.View(h), Cordons: []device.Cordon{{ID: cordon, Reason: "flaky"}},
		})
		return resources[0].Devices[0]
	}
	for entry, cordon := range map[string]string{
		"paths: [{path: /dev/dri}]":                               "0000:00:02.0",
		"paths: [{path: /dev/serial/by-id}]":                      "usb:A",
		"usb: {serials: [B]}, extraPaths: [{path: /dev/ttyUSB0}]": "usb:A",
	} {
		spec := "devices: [{" + entry + "}]"
		if d := resolve(cordon, spec); !d.Cordoned || d.Reason != "is cordoned: flaky" || d.Unusable {
			t.Errorf("%s: with %s cordoned, the reason is %q", entry, cordon, d.Reason)
		}
		if d := resolve("0000:01:00.0", spec); !d.Healthy() {
			t.Errorf("%s: with other hardware cordoned, the reason is %q", entry, d.Reason)
		}
	}
	for _, dir := range []string{"/dev/serial/by-id", "/dev/bus/usb"} {
		d := resolve("usb:A", "{allocation: All, devices: [{paths: [{path: "+dir+"}]}]}")
		has := func(id string) bool {
			return slices.ContainsFunc(d.Uses(), func(u device.Use) bool { return u.Key.Unit().ID() == id })
		}
		if !d.Healthy() || has("usb:A") || !has("usb:B") {
			t.Errorf("all of %s has the reason %q, and %+v", dir, d.Reason, d.Uses())
		}
	}
}

func TestADeviceHasItsProductsName(t *testing.T) {
	h := fakehost.MiniPC(t)
	h.File(h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))+"/product", " Dongle\x1b[2J\n")
	h.Remove(h.PlugUSB(fakehost.SerialStick("1-2", "B", 1)) + "/product")
	h.File("/run/udev/data/c189:10", "E:ID_VENDOR_FROM_DATABASE=Silicon Labs\nE:ID_MODEL_FROM_DATABASE=CP210x\n")
	h.File("/run/udev/data/+pci:0000:00:02.0", "E:ID_PCI_SUBCLASS_FROM_DATABASE=VGA\nE:ID_VENDOR_FROM_DATABASE=Intel\nE:ID_MODEL_FROM_DATABASE=UHD\n")
	var got []string
	for _, d := range resolve(t, h, "p", `{api: DRA, devices: [{paths: [{path: /dev/ttyUSB*}]}, {pci: {classes: ["03"]}}, {virtual: {}}]}`)[0].Devices {
		got = append(got, d.Name)
		if name, has := d.Attributes.Texts["productName"]; name != d.Name || !has {
			t.Errorf("%s has the attributes %v", d.ID, d.Attributes)
		}
	}
	if want := []string{"Intel UHD", `Dongle\x1b[2J`, "Silicon Labs CP210x", ""}; !slices.Equal(got, want) {
		t.Errorf("the names are %q, want %q", got, want)
	}
}

// So no pod is Pending for these cordons.
func TestAllStaysHealthyWhenEveryMemberIsCordoned(t *testing.T) {
	h := fakehost.New(t)
	h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	resources, _ := device.Resolve(device.Input{
		Policies: fakenode.Policies(t, "p", `{allocation: All, devices: [{usb: {serials: [A]}}]}`),
		View:     fakenode.View(h), Cordons: []device.Cordon{{ID: "usb:A", Reason: "flaky"}},
	})
	if all := resources[0].Devices; len(all) != 1 || !all[0].Healthy() || len(all[0].Files) > 0 {
		t.Errorf("got %q", fakenode.Describe(resources))
	}
}
