// Command holdvfio opens a PCI function through VFIO, as QEMU or DPDK would, prints a line, and keeps the function open.
//
//	holdvfio /dev/vfio/GROUP ADDRESS
package main

import (
	"fmt"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// These are three ioctl requests and an IOMMU type, from linux/vfio.h.
const (
	setIOMMU          = 0x3b66
	groupSetContainer = 0x3b68
	groupGetDeviceFD  = 0x3b6a
	type1v2IOMMU      = 3
)

func main() {
	if len(os.Args) != 3 {
		fmt.Fprintln(os.Stderr, "usage: holdvfio /dev/vfio/GROUP ADDRESS")
		os.Exit(2)
	}
	if err := open(os.Args[1], os.Args[2]); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_, _ = fmt.Fprintln(os.Stdout, "opened", os.Args[2])
	time.Sleep(time.Hour)
}

// open follows the steps in the kernel's VFIO documentation, where a container is a set of IOMMU groups that share an address space. It
// closes nothing, so the function stays in use until the process ends.
func open(groupFile, address string) error {
	container, err := unix.Open("/dev/vfio/vfio", unix.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("open the container: %w", err)
	}
	group, err := unix.Open(groupFile, unix.O_RDWR, 0)
	if err != nil {
		return fmt.Errorf("open %s: %w", groupFile, err)
	}
	if err := unix.IoctlSetPointerInt(group, groupSetContainer, container); err != nil {
		return fmt.Errorf("add the group to the container: %w", err)
	}
	if err := unix.IoctlSetInt(container, setIOMMU, type1v2IOMMU); err != nil {
		return fmt.Errorf("set the IOMMU type: %w", err)
	}
	name, err := unix.BytePtrFromString(address)
	if err != nil {
		return err
	}
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(group), groupGetDeviceFD, uintptr(unsafe.Pointer(name))); errno != 0 {
		return fmt.Errorf("open %s: %w", address, errno)
	}
	return nil
}
