package host

import (
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/mocks/fakehost"
)

// spoilers make an attribute unreadable in each of the ways that it can be.
var spoilers = map[string]func(h *fakehost.Host, file string) error{
	"empty": func(h *fakehost.Host, file string) error { return os.WriteFile(h.Path(file), nil, 0o644) },
	"oversized": func(h *fakehost.Host, file string) error {
		return os.WriteFile(h.Path(file), make([]byte, 1<<20), 0o644)
	},
	"a FIFO":      func(h *fakehost.Host, file string) error { return unix.Mkfifo(h.Path(file), 0o644) },
	"a directory": func(h *fakehost.Host, file string) error { return os.Mkdir(h.Path(file), 0o755) },
	"vanished":    func(*fakehost.Host, string) error { return nil },
}

func names(t *testing.T, i *Inventory) (all []string) {
	t.Helper()
	i.Invalidate(ChangeAll)
	functions, pciErr := i.PCI()
	devices, usbErr := i.USB()
	if pciErr != nil || usbErr != nil {
		t.Fatal(pciErr, usbErr)
	}
	for _, f := range functions {
		all = append(all, f.Device)
	}
	for _, d := range devices {
		all = append(all, d.Product)
	}
	return all
}

func TestOnlyAFileThatMustBeOnUSBSparesTheOtherBuses(t *testing.T) {
	for _, root := range []Root{"/", "/host", "/a[b]"} {
		for want, files := range map[Change][]string{
			ChangeUSB:   {"/dev/ttyUSB0", "/dev/ttyACM12", "/dev/bus/usb/001/002"},
			ChangeBuses: {"/dev/ttyS4", "/dev/sda", "/dev/video0", "/dev/hidraw0", "/dev/vfio/7", "/dev/bus/usb/003", "/x/dev/ttyUSB0"},
		} {
			for _, file := range files {
				if got := root.BusesOf(root.Local(file)); got != want {
					t.Errorf("%s under %s changes %b, want %b", file, root, got, want)
				}
			}
		}
		if got := root.BusesOf(""); got != ChangeBuses {
			t.Errorf("an unknown file changes only %b", got)
		}
	}
}

func TestARenewedViewReadsAgainWhatUSBMayHaveChanged(t *testing.T) {
	h := fakehost.New(t)
	h.AddNode("/sys/devices/virtual", fakehost.Node{Dir: "misc/kvm", Name: "kvm", Major: 10, Minor: 232})
	h.Char("/dev/modem", 188, 1)
	stick := h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
	view := NewInventory(Root(h.Root)).View([]string{"/dev"})
	look := func() (present []string) {
		for _, name := range []string{"/dev/kvm", "/dev/ttyUSB0", "/dev/ttyUSB1"} {
			if !view.File(name).Missing {
				present = append(present, name)
			}
		}
		for _, file := range view.Glob("/dev/ttyUSB*") {
			present = append(present, file.Name)
		}
		return present
	}
	if got := look(); !slices.Equal(got, []string{"/dev/kvm", "/dev/ttyUSB0", "/dev/ttyUSB0"}) {
		t.Fatalf("at first there is %v", got)
	}
	if got := view.File("/dev/modem").SysPath; got != "" {
		t.Fatalf("at first the file that was made by hand leads to %s", got)
	}
	h.Unplug(stick)
	other := h.PlugUSB(fakehost.SerialStick("1-2", "B", 1))
	if err := os.Remove(h.Path("/dev/kvm")); err != nil { // This shows that it is not read again.
		t.Fatal(err)
	}
	view.Renew()
	if got := look(); !slices.Equal(got, []string{"/dev/kvm", "/dev/ttyUSB1", "/dev/ttyUSB1"}) {
		t.Errorf("after the replug there is %v", got)
	}
	if got := view.File("/dev/modem").SysPath; !within(got, other) {
		t.Errorf("the file that was made by hand leads to %q, not to the stick that has its number", got)
	}
}

func TestEachVirtualFunctionHasTheModelOfItsOwnPort(t *testing.T) {
	h := fakehost.New(t)
	want := map[string]string{}
	for n, device := range []string{"1889", "154c"} {
		port := fakehost.Port(n)
		h.AddPCI(port)
		want[port.Address] = port.Device
		for index := range 3 {
			vf := fakehost.VF(port, index)
			vf.Device, want[vf.Address] = device, device
			h.AddPCI(vf)
		}
	}
	functions, err := NewInventory(Root(h.Root)).PCI()
	got := map[string]string{}
	for _, f := range functions {
		got[f.Address] = f.Device
	}
	if err != nil || !maps.Equal(got, want) {
		t.Errorf("the functions are %v, %v, want %v", got, err, want)
	}
}

func TestABadAttributeCostsOnlyItsOwnDevice(t *testing.T) {
	for how, spoil := range spoilers {
		t.Run(how, func(t *testing.T) {
			h := fakehost.MiniPC(t)
			stick := h.PlugUSB(fakehost.SerialStick("1-1", "A", 0))
			running := NewInventory(Root(h.Root))
			before := names(t, running)
			for _, file := range []string{stick + "/idVendor", fakehost.PCIPath("0000:00:02.0") + "/class", fakehost.PCIPath("0000:01:00.0") + "/numa_node"} {
				h.Remove(file)
				if spoil(h, file) != nil {
					t.Fatal("cannot spoil", file)
				}
			}
			others := []string{"461c", "8168", "089a"}
			if got := names(t, NewInventory(Root(h.Root))); !slices.Equal(got, others) {
				t.Errorf("a first scan finds %v, want %v", got, others)
			}
			if how == "vanished" {
				before = others
			}
			if got := names(t, running); !slices.Equal(got, before) {
				t.Errorf("a later scan finds %v, want %v", got, before)
			}
		})
	}
}

func FuzzDefaultRoutes(f *testing.F) {
	f.Add("Iface\neth0\t00000000\t0100A8C0\t0003\t0\t0\t0\t00000000\n", "0 00 0 00 0 0 0 0 0 ../x\n")
	f.Fuzz(func(t *testing.T, v4, v6 string) {
		found, _ := parseRoutes(v4, v6)
		for name := range found {
			if name == "" || name == ".." || strings.Contains(name, "/") {
				t.Errorf("%q would lead out of /sys/class/net", name)
			}
		}
	})
}

func FuzzFileName(f *testing.F) {
	f.Add("MAJOR=188\nDEVNAME=ttyUSB0\n")
	f.Add("DEVNAME=../etc/shadow")
	f.Fuzz(func(t *testing.T, uevent string) {
		if name := parseFileName(uevent); name != "" && (!within(name, "/dev") || slices.Contains(strings.Split(name, "/"), "..")) {
			t.Errorf("%q is outside /dev", name)
		}
	})
}

func TestOnlyHardwareWithNoRouteIsASpareLink(t *testing.T) {
	h := fakehost.New(t)
	for name, parent := range map[string]string{"eno1": "/sys/devices/platform/a", "eno2": "/sys/devices/platform/b", "vlan2": "", "cali1": "", "kube-ipvs0": ""} {
		h.AddLink(parent, fakehost.Link{Name: name})
	}
	h.Link("/sys/devices/virtual/net/vlan2/lower_eno2", "/sys/class/net/eno2")
	h.File("/proc/net/route", "Iface\neno1 00000000 00000000 0001 0 0 0 00000000\n")
	inventory := NewInventory(Root(h.Root))
	if use := inventory.LinkUse("/sys/devices/platform/b"); use != "" {
		t.Fatal(use)
	}
	for name, want := range map[string]bool{"eno1": false, "eno2": true, "vlan2": true, "cali1": false, "kube-ipvs0": false, "gone": false} {
		if got := inventory.IsSpareLink(name); got != want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
