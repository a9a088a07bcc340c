package fakehost

import (
	"errors"
	"fmt"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// The kernel's numbers for SCSI disks.
const (
	genericMajor  = 21 // of /dev/sg*
	minorsPerDisk = 16 // one for the disk, and the rest for its partitions
	sectorSize    = 512
)

// Disk is a SCSI disk, as SATA, SAS and USB disks all are to the kernel.
type Disk struct {
	// Index determines the disk's names and numbers. The disk with index 0 is sda, 8:0 and sg0.
	Index               uint32
	WWID, Serial, Model string
	// Partitions is how many it has.
	Partitions int
	// Bytes is its size.
	Bytes      int64
	Rotational bool
}

// Name returns the kernel's name for the disk, such as sda or sdab.
func (d Disk) Name() string {
	letters := "" // They count as a spreadsheet's columns do: a to z, then aa.
	for n := d.Index + 1; n > 0; n = (n - 1) / 26 {
		letters = string(rune('a'+(n-1)%26)) + letters
	}
	return "sd" + letters
}

// AddDisk adds a SCSI host with one disk below a sysfs directory, such as that of a SATA port or
// a USB interface. It returns the host's directory for [Host.Unplug].
func (h *Host) AddDisk(parent string, d Disk) (sysPath string) {
	sysPath = fmt.Sprintf("%s/host%d", parent, d.Index)
	unit := fmt.Sprintf("%s/target%d:0:0/%[2]d:0:0:0", sysPath, d.Index) // SCSI's logical unit, such as host2/target2:0:0/2:0:0:0
	const typeDisk = "0"                                                 // as opposed to a tape or a CD drive
	h.Attributes(unit, map[string]string{"wwid": d.WWID, "model": d.Model, "type": typeDisk})
	if d.Serial != "" {
		header := []byte{0, 0x80, 0, byte(len(d.Serial))} // of SCSI's page of vital product data with the serial number
		h.File(unit+"/vpd_pg80", string(header)+d.Serial)
	}
	generic := fmt.Sprint("sg", d.Index)
	h.AddNode(unit, Node{Dir: "scsi_generic/" + generic, Name: generic, Major: genericMajor, Minor: d.Index})

	dir := h.disk(unit, d.Name(), d.Rotational) // This makes <unit>/block/sda, and lists it in /sys/block.
	h.Link(dir+"/device", unit)
	h.Attributes(dir, map[string]string{"size": strconv.FormatInt(d.Bytes/sectorSize, 10)})
	h.addBlockFile(dir, minorsPerDisk*d.Index)
	for n := 1; n <= d.Partitions; n++ {
		partition := fmt.Sprintf("%s/%s%d", dir, d.Name(), n)
		h.Attributes(partition, map[string]string{"partition": strconv.Itoa(n)})
		h.addBlockFile(partition, minorsPerDisk*d.Index+uint32(n))
	}
	return sysPath
}

// addBlockFile makes the device file, with the major number 8, for the sysfs directory of a disk or partition. It also makes the link in
// /sys/dev/block and the entry in udev's database. Without the right to call mknod, the device file is a FIFO.
func (h *Host) addBlockFile(dir string, minor uint32) {
	name, number := path.Base(dir), fmt.Sprint("8:", minor)
	h.Attributes(dir, map[string]string{"dev": number, "uevent": fmt.Sprintf("MAJOR=8\nMINOR=%d\nDEVNAME=%s", minor, name)})
	h.Dir(dir + "/holders")
	h.Link("/sys/dev/block/"+number, dir)
	err := unix.Mknod(h.Path("/dev/"+name), unix.S_IFBLK|0o660, int(unix.Mkdev(8, minor)))
	if errors.Is(err, unix.EPERM) {
		err = unix.Mkfifo(h.Path("/dev/"+name), 0o660)
	}
	h.must(err)
	h.nodes[dir] = []string{"/dev/" + name, "/sys/dev/block/" + number, udevEntry(number)} // Unplug removes these.
	h.Probe(number)
}

func udevEntry(number string) string { return "/run/udev/data/b" + number }

// Probe writes what udev would find on the disk or partition with a number such as 8:0, as properties such as ID_FS_TYPE=ext4. A new disk
// or partition has an entry with no properties.
func (h *Host) Probe(number string, properties ...string) {
	var entry strings.Builder
	for _, property := range properties {
		entry.WriteString("E:" + property + "\n")
	}
	// In udev's database, I is when the device was initialised, E a property, and V the format's version.
	// The entry is renamed into place, so that no reader sees half of it.
	h.File(udevEntry(".new"), "I:1000000\n"+entry.String()+"V:1\n")
	h.must(unix.Rename(h.Path(udevEntry(".new")), h.Path(udevEntry(number))))
}

// Mount is a mounted file system.
type Mount struct {
	// Number is the major and minor number of its device, such as 8:1. For Btrfs and ZFS the major number is 0.
	Number              string
	Point, Type, Source string
}

// Mounts replaces the host's mount table in one step.
func (h *Host) Mounts(mounts ...Mount) {
	var table strings.Builder
	for i, m := range mounts {
		// Such as: 20 1 8:1 / /boot rw,relatime shared:20 - ext4 /dev/sda1 rw. The first number is an arbitrary mount ID.
		fmt.Fprintf(&table, "%d 1 %s / %s rw,relatime shared:%[1]d - %[4]s %[5]s rw\n", 20+i, m.Number, m.Point, m.Type, m.Source)
	}
	h.File("/proc/1/.mountinfo", table.String())
	h.must(unix.Rename(h.Path("/proc/1/.mountinfo"), h.Path("/proc/1/mountinfo")))
}
