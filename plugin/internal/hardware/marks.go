package hardware

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A pool is a policy entry that takes volumes (disks and partitions) without naming them, such as the glob /dev/sd*. It offers only blank
// volumes, so that it gives away nobody's data. But once a pod has formatted such a volume, the pool must still offer it. So the volume
// gets a mark, which records that its data was written by a pod. The mark lapses when anybody else uses or changes the volume.

// maxMarks bounds the number of marks. The marks of disks that are not on the host are dropped first.
const maxMarks = 8192

// Marks lists the disks and partitions that were last written by holders, by the names of their keys. It is stored as JSON.
type Marks map[string]Mark

// Mark records the state in which a holder left a volume, so that a later change by somebody else can be detected.
type Mark struct {
	// Held is true from when a pod holds the volume until a review finds the volume free. Such a mark has only Boot and Disk besides.
	Held bool `json:"held,omitempty"`
	// Sectors counts the sectors that had been written to the volume during the boot with the ID Boot.
	Boot    string `json:"boot,omitempty"`
	Sectors uint64 `json:"sectors,omitempty"`
	// Disk is the disk's model, serial number and size. It tells the disk from another with the same key, as when disks are swapped in a
	// dock that reports its own WWID.
	Disk string `json:"disk,omitempty"`
	// Kind and ID say what udev found on the volume, such as a file system, and its identifier.
	Kind string `json:"kind,omitempty"`
	ID   string `json:"id,omitempty"`
	// Unseen is true if udev may not have seen what the holder wrote, so that Kind and ID may yet change without anybody else's doing. Udev
	// does not hear of writes through a container's own device file, and may find them only at the next boot.
	Unseen bool `json:"unseen,omitempty"`
}

// Marks returns the marks as [Resolver.ReviewMarks] has left them.
func (r *Resolver) Marks() Marks { return r.marks }

// Holding is hardware that a holder may write to.
type Holding struct {
	Key Key
	// FromPool is true if the hardware came from a pool. Any other disk may have had data before, so holding it earns no mark.
	FromPool bool
}

// ReviewMarks works out the new marks from those of the previous sync, and from the hardware that pods hold now.
//   - A held volume gets a Held mark if it has nobody else's data: it was marked already, came from a pool, or is blank.
//   - A marked volume that is free keeps its mark until somebody else uses or changes it.
//   - A mark whose disk is away waits for that disk, even if another disk has its key now. But a key has only one mark, so if that other
//     disk is held and blank, its new mark takes the place.
func (r *Resolver) ReviewMarks(previous Marks, holdings []Holding) {
	r.held = heldVolumes(holdings) // Each held volume has an entry, which is true if the volume came from a pool.
	if len(previous)+len(r.held) == 0 {
		return
	}
	boot := r.view.Root().BootID()
	absent := Marks{} // The marks whose volumes have not been found on the host.
	maps.Copy(absent, previous)
	r.marks = Marks{}
	for d := range r.diskIndex().keys { // This maps each of the host's disks to its key.
		for _, volume := range d.Volumes() {
			key, _ := r.volumeKey(volume.SysPath)
			mark, marked := previous[key.Name]
			fromPool, held := r.held[key.Name]
			isHeldBlank := held && r.view.Content(d, volume).IsBlank()
			if r.isOfAnotherDisk(mark, d, volume) && !isHeldBlank {
				continue // The mark stays in absent.
			}
			delete(absent, key.Name)
			hasNoForeignData := marked || fromPool || isHeldBlank
			switch {
			case held && hasNoForeignData:
				r.marks[key.Name] = Mark{Held: true, Boot: boot, Disk: fingerprintOf(d)}
			case marked: // The volume is no longer held.
				if next, stillValid := r.review(mark, d, volume, boot); stillValid {
					next.Disk = fingerprintOf(d)
					r.marks[key.Name] = next
				}
			}
		}
	}
	// Keep the marks of the absent volumes too, since those may return.
	for _, name := range slices.Sorted(maps.Keys(absent)) {
		if len(r.marks) < maxMarks {
			r.marks[name] = absent[name]
		}
	}
}

// heldVolumes maps the name of each held disk or partition to whether any of its holdings came from a pool.
func heldVolumes(holdings []Holding) map[string]bool {
	fromPool := map[string]bool{}
	for _, h := range holdings {
		for k := range h.Key.Lineage() { // Go outwards from the key itself, to the nearest volume that contains it.
			if k.isVolume() {
				fromPool[k.Name] = fromPool[k.Name] || h.FromPool
				break
			}
		}
	}
	return fromPool
}

// fingerprintOf returns what sysfs shows of a disk, besides its WWID, that stays the same from boot to boot.
func fingerprintOf(d *host.Disk) string { return fmt.Sprintf("%s/%s/%d", d.Model, d.Serial, d.Bytes) }

// isOfAnotherDisk reports whether a mark was left on another disk that had the same key. It detects only a swap across a reboot: the mark
// is from an earlier boot, and has another fingerprint. Resizing changes a fingerprint too, so the same content ID means the same disk.
func (r *Resolver) isOfAnotherDisk(mark Mark, d *host.Disk, volume host.Volume) bool {
	if mark.Disk == "" || mark.Disk == fingerprintOf(d) || mark.Boot == r.view.Root().BootID() {
		return false
	}
	return mark.ID == "" || mark.ID != r.view.Content(d, volume).ID
}

// review returns the next mark of a volume that nobody holds, and false if it has lapsed.
func (r *Resolver) review(was Mark, d *host.Disk, volume host.Volume, boot string) (next Mark, stillValid bool) {
	if r.view.DiskUse(d) != "" {
		// The host's use of the disk ends the mark, unless that use is only assumed because the mounts cannot be read.
		return was, r.view.MountsError() != nil
	}
	content, sectors := r.view.Content(d, volume), r.view.Root().SectorsWritten(volume)
	now := Mark{Boot: boot, Sectors: sectors, Kind: content.Kind, ID: content.ID}
	// A disk with no WWID or serial number may be swapped unnoticed, unless it is built into a virtual machine. So such a disk gets no
	// benefit of the doubt: content that udev finds later does not count as the holder's, and its Held mark does not survive a reboot.
	identified := d.WWID != "" || d.Serial != "" || d.Transport() == policy.TransportVirtio
	if was.Held { // The holder has just ended, so record how it left the volume.
		// Udev may be behind if anything has been written, or if it gives no answer (content.Unknown).
		now.Unseen = identified && (sectors > 0 || content.Unknown != "")
		return now, identified || was.Boot == boot
	}
	return nextMark(was, now, content.Unknown == "")
}

// nextMark compares a volume's mark (was) with the volume's present state (now), when no holder has had the volume in between. It returns
// the next mark, and false if the mark has lapsed. now.Kind and now.ID count only if contentKnown.
func nextMark(was, now Mark, contentKnown bool) (next Mark, stillValid bool) {
	sameBoot := was.Boot == now.Boot
	if !sameBoot { // The kernel counts written sectors from each boot.
		was.Sectors = 0
	}
	if now.Sectors < was.Sectors { // The count has restarted, so the disk was unplugged, and new content may have been written elsewhere.
		was.Unseen = false
	}
	switch {
	case now.Sectors > was.Sectors: // Somebody other than a holder has written to the volume.
		return Mark{}, false
	case !contentKnown: // Keep the mark until the content can be read.
		was.Boot, was.Sectors = now.Boot, now.Sectors
		return was, true
	case now.Kind != was.Kind || now.ID != was.ID: // New content is the holder's only if udev had yet to see its writes.
		return now, was.Unseen
	}
	now.Unseen = was.Unseen && sameBoot // At a boot, udev reads the volume afresh.
	return now, true
}

// isHeld reports whether a holder may write to one of a disk's volumes.
func (r *Resolver) isHeld(d *host.Disk) bool {
	return slices.ContainsFunc(d.Volumes(), func(volume host.Volume) bool {
		key, _ := r.volumeKey(volume.SysPath)
		_, held := r.held[key.Name]
		return held
	})
}
