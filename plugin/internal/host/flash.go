package host

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
)

// This file keeps pods away from raw flash that the host has mounted, such as a board's boot flash. Linux shows the partitions of a flash
// chip as MTD devices (mtd3), and UBI devices (ubi0) are built on those. If one partition is mounted, the whole chip counts as in use.

const (
	mtdClass = "/sys/class/mtd"
	ubiClass = "/sys/class/ubi"
	// mtdMajor starts the device number, such as 31:3, that the mount table shows for a file system directly on an MTD device, such as
	// JFFS2. That is so even where the kernel has no mtdblock.
	mtdMajor = "31:"
)

// flashName matches mtd3, mtd3ro and mtdblock3, which are all mtd3, and ubi0, ubi0_1 and ubiblock0_1, which are all on ubi0.
var flashName = regexp.MustCompile(`^(mtd|ubi)(?:block)?(\d+)(?:ro|_\d+)?$`)

// chips maps the name of each MTD and UBI device to the sysfs directory that contains all the partitions of its flash chip.
type chips map[string]string

// readChips finds the chip of each MTD and UBI device. It ignores its argument, the last result, which [cached.get] passes to every read
// function.
func (r Root) readChips(chips) (chips, error) {
	reader, chipOf := r.Reader(), chips{}
	names, _ := reader.List(mtdClass)
	for _, name := range names {
		// The link leads to a directory such as /sys/devices/.../spi0.0/mtd/mtd3, whose chip is /sys/devices/.../spi0.0/mtd.
		parent, below, found := strings.Cut(r.Link(path.Join(mtdClass, name)), "/mtd/")
		if !found {
			continue
		}
		chipOf[name] = parent + "/mtd"
		if parent == "/sys/devices/virtual" { // Virtual devices share this parent but no chip, so keep them apart.
			outermost, _, _ := strings.Cut(below, "/") // mtd0 for mtd0/mtd3
			chipOf[name] += "/" + outermost
		}
	}
	names, _ = reader.List(ubiClass)
	for _, name := range names {
		// Find the chip through mtd_num: before Linux 6.2, a UBI device is not below its MTD device.
		if chip := chipOf["mtd"+reader.Optional(path.Join(ubiClass, name, "mtd_num"))]; chip != "" {
			chipOf[name] = chip
		}
	}
	return chipOf, reader.Err()
}

// FlashChip returns the sysfs directory of the raw flash behind a device file or disk, given the kernel's name for it, or "".
func (i *Inventory) FlashChip(name string) string {
	if !strings.HasPrefix(name, "mtd") && !strings.HasPrefix(name, "ubi") {
		return ""
	}
	parts := flashName.FindStringSubmatch(name)
	if parts == nil {
		return ""
	}
	chipOf, _ := i.chips.get(i.root.readChips) // On an error these are the last known.
	return chipOf[parts[1]+parts[2]]           // mtd3 for mtdblock3
}

// FlashUse says which raw flash at or below a sysfs directory has a mounted file system, or returns "". It reads the mounts
// only if there is such flash.
func (v *View) FlashUse(dir string) string {
	chipOf, _ := v.chips.get(v.root.readChips) // On an error these are the last known.
	for _, name := range slices.Sorted(maps.Keys(chipOf)) {
		if !within(chipOf[name], dir) {
			continue
		}
		m, err := v.watchMounts()
		if err != nil {
			return fmt.Sprintf("the host may use %s, and its mounts cannot be read: %v", name, err)
		}
		if use := m.uses[name]; use != "" { // such as "is mounted at /boot"
			return "the host uses it: " + name + " " + use
		}
	}
	return ""
}
