package host

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

const blockDir = "/sys/block"

// Disk is a whole block device: one entry of /sys/block.
type Disk struct {
	Volume
	// WWID is from wwid or device/wwid; for a dm or md device it is the UUID.
	WWID string
	// Serial is from serial, device/serial or device/vpd_pg80.
	Serial string
	Model  string // device/model, or device/name for a card
	// Bytes is from size; -1 if that cannot be read.
	Bytes      int64
	Rotational bool // queue/rotational

	Partitions []Volume
	// Controllers are the sysfs directories that the disk is reached through. That is the one
	// above it, unless it is an NVMe namespace with several paths.
	Controllers []string
}

// Volume is a disk or one of its partitions.
type Volume struct {
	// Name is the kernel's, such as sda1.
	Name    string
	SysPath string
	Number  string // dev, as major:minor
	// Partition is from partition. It is "" for a whole disk.
	Partition string
	// Holder is the first entry of holders/: a dm, md or bcache device that is built on it.
	Holder string
}

// File returns the path of the volume's device file. In sysfs, a slash in its name is written as "!".
func (v *Volume) File() string { return "/dev/" + strings.ReplaceAll(v.Name, "!", "/") }

// Volumes returns the whole disk, and then its partitions.
func (d *Disk) Volumes() []Volume { return append([]Volume{d.Volume}, d.Partitions...) }

// Transport returns how the disk is attached, or "" for one with no hardware, such as a loop device.
func (d *Disk) Transport() policy.Transport {
	parts := strings.Split(d.Controllers[0], "/")
	has := func(prefix string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(part, prefix) })
	}
	if slices.ContainsFunc(parts, IsRootHub) {
		return policy.TransportUSB
	}
	for _, sign := range []struct {
		prefix    string
		transport policy.Transport
	}{
		{"nvme", policy.TransportNVMe}, {"ata", policy.TransportSATA}, {"end_device-", policy.TransportSAS}, {"rport-", policy.TransportFC},
		{"session", policy.TransportISCSI}, {"target", policy.TransportSCSI}, {"virtio", policy.TransportVirtio}, {"mmc_host", policy.TransportMMC},
	} {
		if has(sign.prefix) {
			return sign.transport
		}
	}
	return ""
}

// cloudModels are those of the volumes that clouds attach over their networks, and show as local disks.
var cloudModels = []string{
	"Amazon Elastic Block Store", "PersistentDisk", "nvme_card-pd", "MSFT NVMe Accelerator v1.0", "Alibaba Cloud Elastic Block Storage", "BlockVolume", "Volume",
}

// networkStems are the names, without numbers, of the disks of network block drivers.
var networkStems = []string{"rbd", "nbd", "drbd", "rnbd", "ublkb", "etherd!e."}

// Network returns the kind of network volume that the disk is, or "". Such a disk is usually somebody's PersistentVolume.
func (d *Disk) Network() policy.Transport {
	if transport := d.Transport(); transport == policy.TransportISCSI || transport == policy.TransportFC {
		return transport
	}
	attached := d.Bytes != 0 && slices.Contains(networkStems, Stem(d.Name))
	if attached || strings.Contains(d.Controllers[0], "/nvme-fabrics/") || strings.HasPrefix(d.WWID, "mpath-") || slices.Contains(cloudModels, d.Model) {
		return policy.TransportNetwork
	}
	return ""
}

// IsOptical reports whether it is a drive for CDs and the like.
func (d *Disk) IsOptical() bool { return Stem(d.Name) == "sr" }

// IsVirtual reports whether the kernel has made the disk from memory, a file or other disks.
func (d *Disk) IsVirtual() bool { return d.Controllers[0] == "/sys/devices/virtual" }

func (i *Inventory) readDisks(last bus[Disk]) (bus[Disk], error) {
	r := i.root.Reader()
	names, _ := r.entries(blockDir)
	return readEach(i, blockDir, names, last, func(r Reader, name string, _ *Disk) (Disk, bool) { return r.readDisk(name) }), r.Err()
}

func (r Reader) readDisk(name string) (Disk, bool) {
	sysPath := r.Root.deviceDir(path.Join(blockDir, name))
	dir, found := r.Open(sysPath)
	if !found {
		return Disk{}, false
	}
	defer dir.Close()
	if area, found := strings.CutPrefix(name, path.Base(path.Dir(sysPath))); found && isCardArea(area) {
		return Disk{}, false
	}
	// A failed read of an identifier is a failure of the disk, which must not get another name for it.
	first := func(names ...string) string {
		for _, name := range names {
			if value, _ := dir.Text(name); value != "" {
				return value
			}
		}
		return ""
	}
	d := Disk{
		WWID:   first("wwid", "device/wwid", "dm/uuid", "md/uuid"),
		Serial: cmp.Or(first("serial", "device/serial"), dir.unitSerial()),
		Model:  cmp.Or(dir.Optional("device/model"), dir.Optional("device/name")), Controllers: r.controllersOf(sysPath),
		Bytes: -1, Rotational: dir.Optional("queue/rotational") == "1",
	}
	if sectors, err := strconv.ParseInt(dir.Optional("size"), 10, 54); err == nil {
		d.Bytes = 512 * sectors
	}
	entries, _ := dir.List(".")
	for _, entry := range entries {
		if strings.HasPrefix(entry, name) {
			partition := r.readVolume(path.Join(sysPath, entry))
			partition.Partition = cmp.Or(partition.Partition, strings.TrimPrefix(entry, name))
			d.Partitions = append(d.Partitions, partition)
		}
	}
	d.Volume = r.readVolume(sysPath) // It comes last, so that a disk that is being removed is left out.
	return d, d.Number != ""
}

// isCardArea reports whether what follows a disk's name is that of an area which every eMMC has. It is read as one of the partitions.
func isCardArea(suffix string) bool { return strings.HasPrefix(suffix, "boot") || suffix == "rpmb" }

// IsCardArea reports whether the file is that of an eMMC's boot area or RPMB. What is kept there has no signature.
func (f File) IsCardArea() bool {
	numbered, isCard := strings.CutPrefix(path.Base(f.SysPath), "mmcblk")
	return isCard && isCardArea(strings.TrimLeft(numbered, "0123456789"))
}

func (r Reader) readVolume(sysPath string) Volume {
	v := Volume{Name: path.Base(sysPath), SysPath: sysPath, Partition: r.Optional(sysPath + "/partition")}
	if holders, _ := r.List(sysPath + "/holders"); len(holders) > 0 {
		v.Holder = holders[0]
	}
	v.Number, _ = r.Word(sysPath + "/dev")
	return v
}

// unitSerial returns the serial number in a SCSI disk's VPD page 0x80, which follows a header of four bytes.
func (r Reader) unitSerial() string {
	page, _, _ := readAt(r.fd, "device/vpd_pg80", maxAttribute, true) // Many disks have no such page.
	return strings.Trim(strings.ToValidUTF8(string(page[min(4, len(page)):]), "\ufffd"), " \x00\n")
}

func (r Reader) controllersOf(sysPath string) (dirs []string) {
	parent := path.Dir(sysPath)
	if path.Base(parent) == "block" {
		parent = path.Dir(parent)
	}
	if Stem(parent) == "nvme-subsys" {
		entries, _ := r.List(parent)
		for _, entry := range entries {
			if controller := r.Root.Link(path.Join(parent, entry)); Stem(entry) == "nvme" && controller != "" {
				dirs = append(dirs, controller)
			}
		}
	}
	if len(dirs) == 0 {
		return []string{parent}
	}
	return dirs
}
