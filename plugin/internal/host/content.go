package host

import (
	"path"
	"slices"
	"strconv"
	"strings"
)

// This file finds out whether a volume (a disk or a partition) is blank, so that nobody's data is handed to a pod. It relies on udev, which
// probes each volume for the signature of a file system or the like, and stores what it finds in a file such as /run/udev/data/b8:0.

// Content is what is on a disk or partition, as far as the kernel and udev know. No disk is opened for it.
type Content struct {
	// Kind is a signature such as ext4 or ceph_bluestore, or "partitions". It is "" if there is none.
	Kind string
	// ID is made of the UUIDs of the file system and the partition table. It tells one ext4 from another, and may be empty.
	ID string
	// Unknown says why udev gives no answer, or is "". Partitions are detected even without udev.
	Unknown string
}

// IsBlank reports whether there is known to be no signature and no partition.
func (c Content) IsBlank() bool { return c == Content{} }

// Refusal says why the named volume with this content may hold data, or returns "".
func (c Content) Refusal(name string) string {
	switch {
	case c.Kind != "":
		return name + " is not blank: it has " + c.Kind
	case c.Unknown != "":
		return name + " is not known to be blank: " + c.Unknown
	}
	return ""
}

const partitions = "partitions"

// Content returns what is on one of a disk's volumes. A View reads that once for each volume.
func (v *View) Content(d *Disk, volume Volume) Content {
	if d.IsVirtual() && d.Bytes == 0 { // It has no room for data, like a loop device that nothing is attached to.
		return Content{}
	}
	c, known := v.contents[volume.SysPath]
	if !known {
		c = v.readContent(d, volume)
		v.contents[volume.SysPath] = c
	}
	return c
}

func (v *View) readContent(d *Disk, volume Volume) Content {
	properties, unknown := v.udevFindings(volume)
	c := Content{Kind: properties["ID_FS_TYPE"], ID: properties["ID_FS_UUID"], Unknown: unknown}
	if properties["ID_FS_AMBIVALENT"] != "" {
		c.Kind = "several signatures"
	}
	if volume.Partition != "" { // The volume is a partition, so ignore ID_PART_TABLE_*, which it inherits from its disk.
		return c
	}
	hasTable := properties["ID_PART_TABLE_TYPE"] != ""
	for _, partition := range d.Partitions {
		hasTable = hasTable || !isCardArea(partition.Partition) // An eMMC's boot areas are listed as partitions, but need no table.
	}
	if hasTable {
		c.ID += properties["ID_PART_TABLE_UUID"] // Append, since a disk can have a file system's UUID too, as a hybrid ISO image has.
		if c.Kind == "" {
			c.Kind = partitions
		}
	}
	return c
}

// udevFindings returns the properties in udev's entry for a volume. An entry with no signature proves that the volume is blank only if udev
// has really looked for one, on this very disk. If that is in doubt, unknown says why.
func (v *View) udevFindings(volume Volume) (properties map[string]string, unknown string) {
	const pending = "udev has not examined it"
	v.watch(UdevData, "b*") // A change to the entry of any block device now starts a sync.
	reader := v.root.Reader()
	entry, _ := reader.Text(path.Join(UdevData, "b"+volume.Number))
	switch {
	case reader.Err() != nil:
		return nil, reader.Err().Error()
	case entry == "" && !v.root.Exists(UdevData):
		return nil, "the host has no udev"
	case entry == "":
		return nil, pending
	}
	properties, sequences := parseDiskEntry(entry)
	// A new disk or medium can get the device number of an old one, and with it the old entry. The kernel gives each a new sequence number
	// (diskseq), which tells them apart. Sysfs shows that number only for a whole disk.
	if volume.Partition == "" && isOfEarlierDisk(reader, volume, sequences) {
		return nil, pending
	}
	// udev makes entries for disks that it never examines. Either of two signs shows that it does examine this one: a by-diskseq link, which
	// is made by the rules that look for signatures, or a name that is in examinedKinds.
	if len(sequences) == 0 && !isExaminedKind(volume.Name) {
		return properties, "udev does not examine its kind of disk"
	}
	for _, flag := range unexaminedFlags {
		if properties[flag] == "1" {
			return properties, pending
		}
	}
	return properties, ""
}

// isOfEarlierDisk reports whether udev's entry, which has the given sequence numbers, is left from an earlier disk or medium with
// the same device number.
func isOfEarlierDisk(reader Reader, disk Volume, sequences []string) bool {
	for _, sequence := range sequences {
		if now := reader.Optional(disk.SysPath + "/diskseq"); now != "" && now != sequence {
			return true
		}
	}
	return false
}

// parseDiskEntry returns the properties in udev's entry for a volume, and the sequence numbers in its by-diskseq links. It reads lines such
// as "E:ID_FS_TYPE=ext4" and "S:disk/by-diskseq/9".
func parseDiskEntry(entry string) (properties map[string]string, sequences []string) {
	properties = map[string]string{}
	for line := range strings.SplitSeq(entry, "\n") {
		if property, found := strings.CutPrefix(line, "E:"); found {
			key, value, _ := strings.Cut(property, "=")
			properties[key] = value
		}
		if sequence, found := strings.CutPrefix(line, "S:disk/by-diskseq/"); found {
			sequences = append(sequences, sequence)
		}
	}
	return properties, sequences
}

func isExaminedKind(name string) bool {
	return slices.ContainsFunc(examinedKinds, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// examinedKinds are the prefixes of the names of the disks on which udev's rules have long looked for signatures. Others, such as a
// board's boot flash, get an entry in udev's database without being examined.
var examinedKinds = []string{
	"sd", "sr", "vd", "xvd", "nvme", "mmcblk", "msblk", "mspblk", "pmem", "scm", "dasd", "cciss", "ubd",
	"loop", "nbd", "zd", "bcache", "dm-", "md",
}

// unexaminedFlags are the properties by which udev shows that it has not looked for signatures, or not yet.
var unexaminedFlags = []string{
	"ID_PROCESSING", "UDEV_DISABLE_PERSISTENT_STORAGE_RULES_FLAG", "UDEV_DISABLE_PERSISTENT_STORAGE_BLKID_FLAG",
	"DM_UDEV_DISABLE_DISK_RULES_FLAG", "DM_NOSCAN",
}

// SectorsWritten returns how much has been written to a volume since it appeared, or 0 if that cannot be read.
func (r Root) SectorsWritten(volume Volume) uint64 {
	const field = 6 // "write sectors" in the kernel's Documentation/block/stat.rst
	stat := strings.Fields(r.Reader().Optional(volume.SysPath + "/stat"))
	if len(stat) <= field {
		return 0
	}
	sectors, _ := strconv.ParseUint(stat[field], 10, 64)
	return sectors
}
