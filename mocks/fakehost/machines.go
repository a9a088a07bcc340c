package fakehost

import (
	"fmt"
	"strconv"
	"testing"
)

// This file has ready-made machines for tests. Each is a [Host], a directory with the /sys, /proc and /dev of such a machine.

// These name the last argument of [Host.disk].
const solidState, spinning = false, true

// noNUMA is the numa_node of a PCI function on a machine with only one NUMA node.
const noNUMA = -1

// RaspberryPi returns a board with no PCI bus. It has two serial sticks with the
// same serial number, on ports 1-1.1 and 1-1.2, and a camera.
func RaspberryPi(tb testing.TB) *Host {
	tb.Helper()
	h := ordinary(tb)
	h.CPUs(1, 4, 1) // 1 socket, 4 cores, 1 thread per core
	h.Swap("/var/swap")
	h.boot(kernel{
		Release: "6.6.31+rpt-rpi-v8", Config: []string{"NO_HZ=y", "PREEMPT=y"},
		Loaded: []string{"cp210x", "uvcvideo"}, BuiltIn: []string{"ext4"},
	})
	h.OSRelease("debian", "12")
	h.disk("/sys/devices/platform/emmc2bus/fe340000.mmc/mmc_host/mmc0/mmc0:aaaa", "mmcblk0", solidState)
	h.AddLink("/sys/devices/platform/scb/fd580000.ethernet", Link{Name: "eth0"})
	h.DefaultRoute("eth0")
	// This is the hub (class 09) into which the other three are plugged.
	h.PlugUSB(USBDevice{Port: "1-1", Number: 2, Vendor: "2109", Product: "3431", Class: "09", Interfaces: []USBInterface{{Class: "09"}}})
	h.PlugUSB(SerialStick("1-1.1", "0001", 0)) // /dev/ttyUSB0
	h.PlugUSB(SerialStick("1-1.2", "0001", 1)) // /dev/ttyUSB1
	h.PlugUSB(Camera("1-1.3", "C0FFEE", 0))    // /dev/video0
	return h
}

// Coral returns Google's USB accelerator of that name, before or after its firmware is loaded. Loading the firmware changes its vendor,
// product and number. It has no serial number.
func Coral(port string, firmware bool) USBDevice {
	if firmware {
		return USBDevice{Port: port, Number: 3, Vendor: "18d1", Product: "9302", Interfaces: []USBInterface{{Class: "ff"}}}
	}
	return USBDevice{Port: port, Number: 2, Vendor: "1a6e", Product: "089a", Interfaces: []USBInterface{{Class: "fe"}}}
}

// MiniPC returns a machine with an integrated GPU, one NIC, and on port 2-1 a
// Coral with no firmware yet.
func MiniPC(tb testing.TB) *Host {
	tb.Helper()
	h := ordinary(tb)
	h.CPUs(1, 4, 1)
	h.IntelPower("powersave", "powersave", "powersave", "powersave")
	h.NUMANodes(0)
	h.HugePages(2048, 0) // The kernel has the size 2048 KiB, but no such pages.
	h.Swap()             // There is no swap file.
	h.boot(kernel{
		Release: "6.8.0-45-generic", Config: []string{"NO_HZ_FULL=y"},
		Loaded: []string{"i915", "kvm_intel", "r8169"}, BuiltIn: []string{"tun"}, KVM: true,
	})
	h.OSRelease("ubuntu", "24.04")
	h.dmi(map[string]string{"sys_vendor": "AZW", "product_name": "MINI S"})
	h.disk("/sys/devices/virtual/nvme-subsystem/nvme-subsys0", "nvme0n1", solidState)
	h.Char("/dev/kvm", 10, 232)
	h.AddPCI(PCIFunction{Address: "0000:00:00.0", Class: "060000", Vendor: "8086", Device: "461c", NUMA: noNUMA})
	h.AddPCI(PCIFunction{
		Address: "0000:00:02.0", Class: "030000", Vendor: "8086", Device: "46d1", NUMA: noNUMA,
		Binding: Binding{Driver: "i915", Nodes: drm(0)}, // /dev/dri/card0 and renderD128
	})
	h.AddPCI(PCIFunction{
		Address: "0000:01:00.0", Class: "020000", Vendor: "10ec", Device: "8168", NUMA: noNUMA,
		Binding: Binding{Driver: "r8169", Link: Link{Name: "enp1s0"}},
	})
	h.DefaultRoute("enp1s0")
	const hasFirmware = false
	h.PlugUSB(Coral("2-1", hasFirmware))
	return h
}

// Server returns a machine with two sockets, whose NUMA nodes are 0 and 8. Each
// has a GPU. The default route is through eno1. Each of its SR-IOV ports, which
// alternate between the sockets, has 128 VFs: the first 64 on iavf, the rest on vfio-pci.
func Server(tb testing.TB, ports int) *Host {
	tb.Helper()
	h := ordinary(tb)
	h.CPUs(2, 16, 2) // 2 sockets, 16 cores per socket, 2 threads per core
	h.NUMANodes(0, 8)
	h.HugePages(2048, 0)
	h.HugePages(1<<20, 16)
	h.Swap()
	h.nvdimm("dax0.0", "nd_dax", "")
	h.boot(kernel{
		Release: "5.14.0-427.13.1.el9_4.x86_64", Config: []string{"NO_HZ=y", "VFIO=m", `DEFAULT_HOSTNAME="(none)"`}, ConfigInProc: true,
		Loaded: []string{"amdgpu", "iavf", "ib_uverbs", "ice", "rdma_ucm", "vfio_pci"}, BuiltIn: []string{"xhci-hcd"}, KVM: true, SELinux: true,
	})
	h.OSRelease("rhel", "9.4")
	h.dmi(map[string]string{"sys_vendor": "Dell Inc.", "product_name": "PowerEdge R750"})
	h.disk("/sys/devices/pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0", "sda", spinning)
	h.Char("/dev/kvm", 10, 232)
	h.Char("/dev/vhost-net", 10, 238)
	h.AddPCI(PCIFunction{
		Address: "0000:01:00.0", Class: "020000", Vendor: "8086", Device: "1521", IOMMUGroup: "1",
		Binding: Binding{Driver: "igb", Link: Link{Name: "eno1"}},
	})
	h.DefaultRoute("eno1")
	for socket := range 2 {
		h.AddPCI(PCIFunction{
			Address: fmt.Sprintf("0000:0%d:00.0", 2+socket), Class: "038000", Vendor: "1002", Device: "740f", NUMA: 8 * socket,
			IOMMUGroup: strconv.Itoa(2 + socket), Binding: Binding{Driver: "amdgpu", Nodes: drm(uint32(socket))},
		})
	}
	for n := range ports {
		port := Port(n)
		h.AddPCI(port)
		for index := range port.TotalVFs {
			vf := VF(port, index)
			if index >= port.TotalVFs/2 {
				vf.Binding = Binding{Driver: "vfio-pci"}
			}
			h.AddPCI(vf)
		}
	}
	return h
}

// Addresses of the functions of an [Unprepared] machine.
const (
	UplinkAddress  = "0000:01:00.0"
	DiskAddress    = "0000:00:17.0"
	DisplayAddress = "0000:02:00.0"
	GPUAddress     = "0000:03:00.0"
	AudioAddress   = "0000:03:00.1"
)

// UnpreparedFunctions returns the functions of an [Unprepared] machine.
func UnpreparedFunctions() []PCIFunction {
	return []PCIFunction{
		{Address: "0000:00:00.0", Class: "060000", Vendor: "8086", Device: "09a2", IOMMUGroup: "0"},
		{Address: DiskAddress, Class: "010601", Vendor: "8086", Device: "a182", IOMMUGroup: "4", Binding: Binding{Driver: "ahci"}},
		{
			Address: UplinkAddress, Class: "020000", Vendor: "8086", Device: "1521", IOMMUGroup: "1", TotalVFs: 7,
			Binding: Binding{Driver: "igb", Link: Link{Name: "eno1"}},
		},
		{Address: DisplayAddress, Class: "030000", Vendor: "1a03", Device: "2000", IOMMUGroup: "2", Binding: Binding{Driver: "ast"}},
		{
			Address: GPUAddress, Class: "030000", Vendor: "1002", Device: "73bf", IOMMUGroup: "3",
			Binding: Binding{Driver: "amdgpu", Nodes: drm(0)},
		},
		{Address: AudioAddress, Class: "040300", Vendor: "1002", Device: "ab28", IOMMUGroup: "3", Binding: Binding{Driver: "snd_hda_intel"}},
		Port(0), Port(1),
	}
}

// Unprepared returns a server for tests of HostSetups. It has just booted, so it has no VFs and nothing is bound to vfio-pci. The host
// itself needs three PCI functions: its uplink, its disk and its boot display. Free for pods are two SR-IOV ports made by [Port], and a
// GPU, which shares an IOMMU group with its audio function.
func Unprepared(tb testing.TB) *Host {
	tb.Helper()
	h := ordinary(tb)
	for _, f := range UnpreparedFunctions() {
		h.AddPCI(f)
	}
	h.DefaultRoute("eno1")
	h.AddDisk(PCIPath(DiskAddress)+"/ata1", Disk{WWID: "naa.5000", Partitions: 1})
	h.Mounts(Mount{Number: "8:1", Point: "/", Type: "ext4", Source: "/dev/sda1"})
	h.Attributes(PCIPath(DisplayAddress), map[string]string{"boot_vga": "1"})
	h.File("/proc/sys/kernel/random/boot_id", "first\n")
	return h
}

// Port returns the nth SR-IOV port of a [Server]: ens<n>f0, on bus 0x10 + n.
func Port(n int) PCIFunction {
	return PCIFunction{
		Address: fmt.Sprintf("0000:%02x:00.0", 0x10+n), Class: "020000", Vendor: "8086", Device: "1592", NUMA: 8 * (n % 2),
		IOMMUGroup: strconv.Itoa(1000 * (n + 1)), TotalVFs: 128, Binding: Binding{Driver: "ice", Link: Link{Name: fmt.Sprintf("ens%df0", n)}},
	}
}

// VF returns a virtual function of a [Port], bound to iavf. The first is at 01.0 on the port's bus.
func VF(port PCIFunction, index int) PCIFunction {
	group, _ := strconv.Atoi(port.IOMMUGroup)
	domainAndBus := port.Address[:len("0000:00:")]
	slot, function := 1+index/8, index%8
	return PCIFunction{
		Address: fmt.Sprintf("%s%02x.%d", domainAndBus, slot, function), Class: port.Class, Vendor: port.Vendor, Device: "1889",
		NUMA: port.NUMA, IOMMUGroup: strconv.Itoa(group + 1 + index), PF: port.Address, VFIndex: index,
		Binding: Binding{Driver: "iavf", Link: Link{Name: fmt.Sprintf("%sv%d", port.Link.Name, index)}},
	}
}

// ordinary returns a machine with the files that nearly every machine has.
func ordinary(tb testing.TB) *Host {
	tb.Helper()
	h := New(tb)
	h.Char("/dev/fuse", 10, 229)
	h.Char("/dev/net/tun", 10, 200)
	h.AddLink("", Link{Name: "lo"})
	return h
}
