package host

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// This file finds the volumes (disks and partitions) that the host uses, so that they are not handed to a pod. A "use" is the reason, as
// text for a message: "is mounted at /var" or "is swap".

const (
	hostMounts = "/proc/1/mountinfo"
	// ownMounts shows the volumes of pods when the kubelet has a mount namespace of its own, as under OpenShift's
	// kubens.service. Those mounts propagate into the container of this process.
	ownMounts = "/proc/self/mountinfo"
	swaps     = "/proc/swaps"
	// maxMounts is room for the kernel's default limit of 100,000 mounts.
	maxMounts = 64 << 20
)

// MountTables returns the files that can be polled for [ChangeMounts].
func (r Root) MountTables() []string {
	return []string{r.Local(hostMounts), r.proc().Local(ownMounts), r.proc().Local(swaps)}
}

// mounts is what the host's file systems and swap are on.
type mounts struct {
	// uses maps a volume's device number, such as 8:1, or its name, such as sda1, to what the host uses it for.
	uses map[string]string
	// open lists, by name, the volumes that a file system has open in any mount namespace. It is apart from uses, since such a mount may be
	// a pod's own.
	open map[string]bool
	// zfs is true if a ZFS file system is mounted.
	zfs bool
}

// DiskUse says what the host uses a disk or one of its partitions for, or returns "".
// A disk counts as used while the mount table cannot be read.
func (v *View) DiskUse(d *Disk) string {
	m, err := v.watchMounts()
	if err != nil {
		return fmt.Sprintf("the host may use %s, and its mounts cannot be read: %v", d.Name, err)
	}
	for _, volume := range d.Volumes() {
		var use string
		switch {
		case volume.Holder != "": // This is the kernel's term for a dm, md or bcache device on the volume. It is no pod.
			use = "is part of " + volume.Holder
		case m.uses[volume.Number] != "":
			use = m.uses[volume.Number]
		case m.uses[volume.Name] != "":
			use = m.uses[volume.Name]
		case m.zfs && v.Content(d, volume).Kind == "zfs_member": // ZFS shows its disks neither in sysfs nor in the mount table.
			use = "is in a ZFS pool"
		default:
			continue
		}
		return "the host uses it: " + volume.Name + " " + use
	}
	return ""
}

// MountedElsewhere says which of a disk's volumes is mounted in any mount namespace, or returns "". Ask [View.DiskUse] first, which finds
// the host's own mounts. A mount that only MountedElsewhere finds may have been made by a pod that holds the disk.
func (v *View) MountedElsewhere(d *Disk) string {
	v.usesMounts = true
	m, _ := v.mounts.get(v.readMounts) // DiskUse reports a failure.
	for _, volume := range d.Volumes() {
		if m.open[volume.Name] {
			return "the host uses it: " + volume.Name + " is mounted in another mount namespace, or is a journal"
		}
	}
	return ""
}

// watchMounts returns the mounts, and records that an answer depends on them.
func (v *View) watchMounts() (mounts, error) {
	v.usesMounts = true
	// The kernel signals changes of a real mount table. In tests the table is an ordinary file, which must be watched instead.
	v.watch(path.Dir(hostMounts), path.Base(hostMounts))
	return v.mounts.get(v.readMounts)
}

// MountsError says why the mount table cannot be read, or returns nil.
func (v *View) MountsError() error {
	_, err := v.mounts.get(v.readMounts)
	return err
}

// UsesMounts reports whether any answer so far depends on [ChangeMounts].
func (v *View) UsesMounts() bool { return v.usesMounts }

// readMounts finds the volumes (disks and partitions) that the host uses. It reads the host's mount table and our own, and then adds
// what those tables do not show. The argument, the previous result, is not needed.
func (i *Inventory) readMounts(mounts) (mounts, error) {
	return TimedRead(i, "the table", hostMounts, func(r Reader) mounts {
		table, err := r.Root.readRegular(hostMounts, maxMounts)
		// r.Fail ignores an absent file, but a real host with no table would seem to use no disk. So make an error that counts.
		if IsAbsent(err) && r.Root.hasRealSysfs() {
			err = fmt.Errorf("%s of the host is missing", hostMounts)
		}
		r.Fail(err)
		own, _ := r.File(maxMounts, ownMounts)
		m := mounts{uses: map[string]string{}, open: map[string]bool{}}
		for _, lines := range []string{string(table), own} {
			for line := range strings.Lines(lines) {
				if mount, ok := parseMountLine(line); ok {
					m.addMount(r.Root, &mount)
				}
			}
		}
		m.addBtrfsMembers(r)
		m.addOpenVolumes(r)
		m.addTalosDisk(r)
		m.addSwap(r)
		return m
	})
}

// mountLine is one line of a mount table, such as "36 35 8:1 / /mnt rw - ext4 /dev/sda1 rw,discard".
type mountLine struct {
	number  string // 8:1
	subtree string // /
	point   string // /mnt
	kind    string // ext4
	source  string // /dev/sda1
	options string // rw,discard
}

func parseMountLine(line string) (mountLine, bool) {
	before, after, _ := strings.Cut(line, " - ")
	mount, filesystem := strings.Fields(before), strings.Fields(after)
	if len(mount) < 5 || len(filesystem) < 2 {
		return mountLine{}, false
	}
	return mountLine{
		number: mount[2], subtree: mount[3], point: mount[4],
		kind: filesystem[0], source: filesystem[1], options: filesystem[len(filesystem)-1],
	}, true
}

// hasVolumeNumber is false if the number is one that the kernel has made up, as for tmpfs, Btrfs and FUSE.
func (l *mountLine) hasVolumeNumber() bool { return !strings.HasPrefix(l.number, "0:") }

// values returns the values of the named mount options.
func (l *mountLine) values(names ...string) (values []string) {
	for option := range strings.SplitSeq(l.options, ",") {
		if name, value, _ := strings.Cut(option, "="); slices.Contains(names, name) {
			values = append(values, value)
		}
	}
	return values
}

// deviceFiles returns the paths of the volumes that the mount's device number does not reveal, such as the source of a Btrfs mount or the
// separate log of XFS.
func (l *mountLine) deviceFiles() (files []string) {
	if l.kind == "bcachefs" { // Its source lists every member, as in /dev/sda:/dev/sdb. A path may contain colons too.
		return strings.Split(strings.ReplaceAll(l.source, ":/", " /"), " ")
	}
	if !l.hasVolumeNumber() && strings.HasPrefix(l.source, "/dev/") {
		files = append(files, l.source)
	}
	if l.kind == "xfs" {
		files = append(files, l.values("logdev", "rtdev")...)
	}
	return files
}

// addMount records the volumes that a mount uses.
func (m *mounts) addMount(root Root, mount *mountLine) {
	switch mount.kind {
	case "devtmpfs": // The kubelet bind-mounts the device file of each raw block volume that a pod has.
		file := File{Path: path.Join("/dev", mount.subtree)} // The subtree is then a file, such as /sdb.
		if root.statFile(&file) == nil && file.Type == Block {
			m.add(file.Number().String(), "is bind-mounted at "+mount.point)
		}
		return
	case "zfs":
		m.zfs = true
	case "ubifs": // Its source may be a name or a path, but its options have the UBI device's number.
		for _, index := range mount.values("ubi") {
			m.add("ubi"+index, "is mounted at "+mount.point)
		}
	}
	if mount.hasVolumeNumber() {
		m.add(mount.number, "is mounted at "+mount.point)
	}
	// A file system on raw flash, such as JFFS2, has the number 31:3 if it is on mtd3.
	if index, found := strings.CutPrefix(mount.number, mtdMajor); found {
		m.add("mtd"+index, "is mounted at "+mount.point)
	}
	for _, file := range mount.deviceFiles() {
		resolved, _ := root.Resolve(file)
		m.add(path.Base(resolved), "is mounted at "+mount.point)
	}
}

// add records a use of a volume, unless it has one already.
func (m *mounts) add(volume, use string) {
	if m.uses[volume] == "" {
		m.uses[volume] = use
	}
}

// addBtrfsMembers adds the other volumes of a Btrfs file system that spans several. The mount table names only one.
func (m *mounts) addBtrfsMembers(r Reader) {
	const dir = "/sys/fs/btrfs"
	filesystems, _ := r.List(dir)
	for _, uuid := range filesystems {
		members, _ := r.List(path.Join(dir, uuid, "devices"))
		var use string
		for _, name := range members { // Find the use of the one member that the mount table names.
			m.open[name] = true
			if use == "" {
				use = m.uses[name]
			}
		}
		if use != "" {
			for _, name := range members {
				m.uses[name] = use
			}
		}
	}
}

// addOpenVolumes fills in m.open. For some types of file system, and for ext4's external journals, the kernel has a directory that lists
// each volume in use.
func (m *mounts) addOpenVolumes(r Reader) {
	for _, dir := range []string{"/sys/fs/ext4", "/sys/fs/xfs", "/sys/fs/f2fs", "/sys/fs/erofs", "/proc/fs/jbd2"} {
		names, _ := r.Root.proc().Reader().List(dir) // On failure, only the mount tables count.
		for _, name := range names {
			m.open[name] = true
		}
	}
}

// addTalosDisk adds the disk that Talos boots from, since Talos may have nothing mounted from that disk.
func (m *mounts) addTalosDisk(r Reader) {
	for _, label := range []string{"META", "STATE"} {
		partition := r.Root.Link("/dev/disk/by-partlabel/" + label)
		if partition == "" {
			continue
		}
		if release, _ := r.File(maxAttribute, "/etc/os-release"); strings.Trim(ueventValue(release, "ID"), `"`) == "talos" {
			m.add(path.Base(partition), "is Talos's "+label+" partition")
		}
	}
}

func (m *mounts) addSwap(r Reader) {
	areas, _ := r.File(1<<20, swaps)
	for line := range strings.Lines(areas) {
		// A line starts like "/dev/sda2 partition". The path is as seen from this process, so only its last element can be relied on.
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == "partition" {
			m.uses[path.Base(fields[0])] = "is swap"
		}
	}
}
