package guest

import (
	"fmt"
	"strings"
)

// The hardware that the guest boots with. It also has a keyboard, a speaker, and a USB hub for sticks.
const (
	// SystemDisk has the root file system.
	SystemDisk = "/dev/vda"
	// SystemDiskController is the PCI address of that disk.
	SystemDiskController = "0000:00:08.0"
	// Uplink is the PCI address of the NIC that has the default route.
	Uplink = "0000:00:09.0"
	// GPU is the PCI address of a GPU with a render node.
	GPU = "0000:00:0a.0"
	// NVMeSerial is the serial number of an empty NVMe disk on NUMA node 0.
	NVMeSerial = "NVME0001"
	// USBDiskSerial is the serial number of an empty USB disk.
	USBDiskSerial = "DISK0001"
)

// A NIC is an Intel 82576 with SR-IOV. Its value is its NUMA node.
type NIC int

// NICs are the guest's two NICs, which are cabled to each other.
var NICs = []NIC{0, 1}

// Address returns the PCI address of the physical function. It is on the bus after its NUMA node's root bus.
func (n NIC) Address() string { return fmt.Sprintf("0000:%02x:00.0", n.rootBus()+1) }

// SysPath returns the physical function's directory in the guest.
func (n NIC) SysPath() string { return "/sys/bus/pci/devices/" + n.Address() }

// rootBus returns the first PCI bus of the NIC's NUMA node. Buses 0 to 63 belong to the main root complex, and each NUMA node gets the next
// 64.
func (n NIC) rootBus() int { return 64 * (int(n) + 1) }

func (n NIC) id() string { return fmt.Sprint("nic", int(n)) }

var kernelArgs = []string{
	"console=ttyS0", "quiet", "intel_iommu=on", "iommu=pt",
	// These save time.
	"mitigations=off", "audit=0", "init_on_alloc=0", "cryptomgr.notests", "drm_kms_helper.fbdev_emulation=0",
	"numa_balancing=disable", "transparent_hugepage=never", "psi=0", "preempt=none", "nokaslr", "nowatchdog",
	// Under emulation, the second CPU's timers otherwise sometimes never fire, and the boot stalls.
	"nohz=off", "no_timer_check",
	"systemd.unit=guest.target", "systemd.firstboot=off", "systemd.getty_auto=no",
	// These are slow, and no test needs them.
	"systemd.mask=getty.target", "systemd.mask=ldconfig.service", "systemd.mask=systemd-hwdb-update.service",
	"systemd.mask=systemd-journal-catalog-update.service", "systemd.mask=systemd-logind.service", "systemd.mask=timers.target",
}

// machineArgs returns QEMU's arguments. emulator is the directory that QEMU is unpacked in. File names such as initrd and system.img are
// relative, since QEMU runs in the directory with the guest's files.
func machineArgs(emulator tree, kernel string) []string {
	args := []string{
		"-L", emulator.path("usr/share/qemu"), "-L", emulator.path("usr/share/seabios"),
		"-kernel", kernel, "-initrd", "initrd", "-append", strings.Join(kernelArgs, " "),
	}
	add := func(format string, values ...any) {
		args = append(args, strings.Fields(fmt.Sprintf(format, values...))...)
	}

	add("-nodefaults -display none -serial file:%s -qmp unix:%s,server=on,wait=off", consoleFile, monitorSocket)
	add("-machine q35,kernel-irqchip=split,sata=off,smbus=off,i8042=off -accel tcg -cpu Nehalem -smp 2,sockets=2 -m 4G")
	add("-device intel-iommu,intremap=on,caching-mode=on")
	for _, disk := range []string{"system", "nvme", "usb"} {
		add("-drive id=%[1]s-image,file=%[1]s.img,format=raw,if=none,cache=unsafe", disk)
	}
	// The slots 8, 9 and a give the addresses in SystemDiskController, Uplink and GPU.
	add("-device virtio-blk-pci,bus=pcie.0,addr=8,drive=system-image")
	add("-netdev tap,id=tap,ifname=%s,script=no,downscript=no", tap)
	add("-device virtio-net-pci,bus=pcie.0,addr=9,netdev=tap,romfile=")
	add("-device virtio-gpu-pci,bus=pcie.0,addr=a")

	// Each NUMA node has a CPU, memory, and a root complex with two ports. slot<n> has the NIC. port0 gets the NVMe disk below, and
	// port1 is free for hot-plug.
	for n, nic := range NICs {
		add("-object memory-backend-ram,id=memory%[1]d,size=2G -numa node,nodeid=%[1]d,cpus=%[1]d,memdev=memory%[1]d", n)
		add("-device pxb-pcie,id=root%[1]d,bus=pcie.0,addr=1%[1]d,numa_node=%[1]d,bus_nr=%d", n, nic.rootBus())
		add("-device pcie-root-port,id=slot%[1]d,bus=root%[1]d,chassis=1%[1]d", n)
		add("-device pcie-root-port,id=port%[1]d,bus=root%[1]d,chassis=2%[1]d", n)
		// Both NICs are on one QEMU hub, which acts as the cable between them.
		add("-netdev hubport,id=cable%[1]d,hubid=0 -device igb,bus=slot%[1]d,netdev=cable%[1]d,romfile=,id=%s", n, nic.id())
	}
	add("-device nvme,bus=port0,drive=nvme-image,serial=%s", NVMeSerial)

	// The USB controller has the hub for sticks on port 1, and then a keyboard, a speaker and a disk.
	add("-device qemu-xhci,id=usb,bus=pcie.0,addr=b,p2=8,p3=8 -device usb-hub,bus=usb.0,port=1")
	add("-device usb-kbd,id=keyboard,bus=usb.0,port=2")
	add("-audiodev none,id=sound -device usb-audio,id=speaker,bus=usb.0,port=3,audiodev=sound")
	add("-device usb-storage,id=disk,bus=usb.0,port=4,drive=usb-image,serial=%s", USBDiskSerial)
	return args
}
