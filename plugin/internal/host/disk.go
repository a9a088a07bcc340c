package host

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
)

const blockDir = "/sys/block"

// Disk is a whole block device: one entry of /sys/block. The fields' comments name the sysfs attributes that they are read from.
type Disk struct {
	Volume
	// WWID is from wwid or device/wwid; for a dm or md device it is the UUID.
	WWID string
	// Serial is from serial, device/serial or device/vpd_pg80.
	Serial string
	Model  string // device/model, or device/name for an SD card or eMMC
	// Bytes is from size; -1 if that cannot be read.
	Bytes      int64
	Rotational bool // queue/rotational

	Partitions []Volume
	// Controllers are the sysfs directories that the disk is reached through. There is just one, the disk's parent, unless the disk is an
	// NVMe namespace with several paths.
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
	// Holder is the first entry of holders/: a dm, md or bcache device that is built on the volume. This is the kernel's term, and not a pod.
	Holder string
}

// File returns the path of the volume's device file. In sysfs, a slash in its name is written as "!".
func (v *Volume) File() string { return "/dev/" + strings.ReplaceAll(v.Name, "!", "/") }

// Volumes returns the whole disk, and then its partitions.
func (d *Disk) Volumes() []Volume { return append([]Volume{d.Volume}, d.Partitions...) }

// transportSigns identify a disk's transport by the name of a sysfs directory above the disk. The first match in this list wins.
var transportSigns = []struct {
	prefix    string
	transport policy.Transport
}{
	{"nvme", policy.TransportNVMe},
	{"ata", policy.TransportSATA},
	{"end_device-", policy.TransportSAS},
	{"rport-", policy.TransportFC},
	{"session", policy.TransportISCSI},
	{"target", policy.TransportSCSI},
	{"virtio", policy.TransportVirtio},
	{"mmc_host", policy.TransportMMC},
}

// Transport returns how the disk is attached, or "" for one with no hardware, such as a loop device.
func (d *Disk) Transport() policy.Transport {
	names := strings.Split(d.Controllers[0], "/")
	if slices.ContainsFunc(names, IsRootHub) {
		return policy.TransportUSB
	}
	for _, sign := range transportSigns {
		for _, name := range names {
			if strings.HasPrefix(name, sign.prefix) {
				return sign.transport
			}
		}
	}
	return ""
}

// cloudModels are the model names of the volumes that clouds attach over their networks, and show as local disks.
var cloudModels = []string{
	"Amazon Elastic Block Store", "PersistentDisk", "nvme_card-pd", "MSFT NVMe Accelerator v1.0",
	"Alibaba Cloud Elastic Block Storage", "BlockVolume", "Volume",
}

// networkStems are the names, without numbers, of the disks of network block drivers.
var networkStems = []string{"rbd", "nbd", "drbd", "rnbd", "ublkb", "etherd!e."}

// Network returns the kind of network volume that the disk is, or "". Such a disk is usually somebody's PersistentVolume.
func (d *Disk) Network() policy.Transport {
	if transport := d.Transport(); transport == policy.TransportISCSI || transport == policy.TransportFC {
		return transport
	}
	// A size of 0 means unattached. An unreadable size is -1, and so counts as attached.
	hasNetworkDriver := d.Bytes != 0 && slices.Contains(networkStems, Stem(d.Name))
	isOnFabric := strings.Contains(d.Controllers[0], "/nvme-fabrics/")
	isMultipath := strings.HasPrefix(d.WWID, "mpath-")
	if hasNetworkDriver || isOnFabric || isMultipath || slices.Contains(cloudModels, d.Model) {
		return policy.TransportNetwork
	}
	return ""
}

// IsOptical reports whether it is a drive for CDs and the like.
func (d *Disk) IsOptical() bool { return Stem(d.Name) == "sr" }

// IsVirtual reports whether the kernel has made the disk from memory, a file or other disks.
func (d *Disk) IsVirtual() bool { return d.Controllers[0] == "/sys/devices/virtual" }

// readDisks reads all disks. last is the previous result, from which a disk that cannot be read now keeps its value.
func (i *Inventory) readDisks(last bus[Disk]) (bus[Disk], error) {
	r := i.root.Reader()
	names, _ := r.entries(blockDir)
	disks := readEach(i, blockDir, names, last, func(r Reader, name string, _ *Disk) (Disk, bool) { return r.readDisk(name) })
	return disks, r.Err()
}

// readDisk reads one entry of /sys/block, and reports whether it is a disk that is still there.
func (r Reader) readDisk(name string) (Disk, bool) {
	sysPath := r.Root.deviceDir(path.Join(blockDir, name))
	dir, found := r.Open(sysPath)
	if !found {
		return Disk{}, false
	}
	defer dir.Close()
	// Skip an eMMC's boot areas. The kernel lists them as disks, but they lie below the card's disk and are read as its partitions.
	parent := path.Base(path.Dir(sysPath)) // mmcblk0 for mmcblk0boot0
	if suffix, found := strings.CutPrefix(name, parent); found && isCardArea(suffix) {
		return Disk{}, false
	}
	entries, _ := dir.List(".")
	d := Disk{
		WWID:        dir.firstText(entries, "wwid", "device/wwid", "dm/uuid", "md/uuid"),
		Serial:      dir.firstText(entries, "serial", "device/serial"),
		Model:       dir.lenient().firstText(entries, "device/model", "device/name"), // lenient ignores a failed read.
		Bytes:       -1,
		Rotational:  dir.Optional("queue/rotational") == "1",
		Controllers: r.controllersOf(sysPath),
	}
	if d.Serial == "" && slices.Contains(entries, "device") {
		d.Serial = dir.unitSerial()
	}
	// The size is in sectors. ParseInt refuses a count that does not fit in sectorBits bits, so that the size in bytes cannot overflow.
	const sectorSize, sectorBits = 512, 64 - 10
	if sectors, err := strconv.ParseInt(dir.Optional("size"), 10, sectorBits); err == nil {
		d.Bytes = sectorSize * sectors
	}
	for _, entry := range entries {
		if suffix, isPartition := strings.CutPrefix(entry, name); isPartition { // as sda1 is in the directory of sda
			partition := r.readVolume(path.Join(sysPath, entry))
			if partition.Partition == "" { // An eMMC's special area has no partition number.
				partition.Partition = suffix
			}
			d.Partitions = append(d.Partitions, partition)
		}
	}
	d.Volume = r.readVolume(sysPath) // Read this last, so that a disk that is removed meanwhile is left out.
	return d, d.Number != ""
}

// firstText returns the value of the first of the named attributes that has one. It records a failed read in r, so that the failure does
// not silently give a disk another identifier. entries lists the disk's directory. Most disks lack most attributes, so firstText tries
// device/wwid, for example, only if entries has "device".
func (r Reader) firstText(entries []string, names ...string) string {
	for _, name := range names {
		if entry, _, _ := strings.Cut(name, "/"); !slices.Contains(entries, entry) {
			continue
		}
		if value, _ := r.Text(name); value != "" {
			return value
		}
	}
	return ""
}

// isCardArea reports whether a suffix to a disk's name, such as boot0 in mmcblk0boot0, denotes one of an eMMC's special areas: a boot area
// or the replay-protected memory block (RPMB). Such an area is read as a partition.
func isCardArea(suffix string) bool { return strings.HasPrefix(suffix, "boot") || suffix == "rpmb" }

// IsCardArea reports whether the file is that of an eMMC's boot area or RPMB. Data in those areas has no signature that udev could find.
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
	page, _, _ := readAt(r.fd, "device/vpd_pg80", maxAttribute, true /* shortReadEnds */) // Many disks have no such page.
	if len(page) <= 4 {
		return ""
	}
	return strings.Trim(strings.ToValidUTF8(string(page[4:]), "\ufffd"), " \x00\n")
}

// controllersOf returns [Disk.Controllers] for the disk at a sysfs directory.
func (r Reader) controllersOf(sysPath string) (dirs []string) {
	parent := path.Dir(sysPath)
	if path.Base(parent) == "block" { // Skip the class directory, as in .../0:0:0:0/block/sda.
		parent = path.Dir(parent)
	}
	if Stem(parent) == "nvme-subsys" { // A multipath namespace lies below its subsystem, which links to the controllers.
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
