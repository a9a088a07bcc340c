package hardware

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A volume is a disk or a partition. A pool is a policy entry that takes volumes without naming them, so it must not give away somebody's
// data. A mark records that the data on a volume is a holder's, which lets a pool hand that volume out again although it is not blank.

// maxMarks bounds the marks. The marks of disks that are away are dropped first.
const maxMarks = 8192

// Marks lists the disks and partitions that were last written by holders, by the names of their keys. It is stored as JSON.
type Marks map[string]Mark

// Mark is how a holder left a volume. It lapses when somebody else uses the volume or changes it.
type Mark struct {
	// Held is true until the volume has been seen after its holder ended. While it is true, only Boot and Disk are set.
	Held bool `json:"held,omitempty"`
	// Sectors counts the sectors that had been written to the volume during the boot with the ID Boot.
	Boot    string `json:"boot,omitempty"`
	Sectors uint64 `json:"sectors,omitempty"`
	// Disk tells the disk from another that takes its key, as in a dock that has a WWID of its own.
	Disk string `json:"disk,omitempty"`
	// Kind and ID say what udev found on the volume, such as a file system, and its identifier.
	Kind string `json:"kind,omitempty"`
	ID   string `json:"id,omitempty"`
	// Unseen is true if udev may not know yet what the holder wrote. Udev does not hear of writes through a container's own device file,
	// and may find them only at the next boot.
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

// ReviewMarks brings the marks of the previous sync up to date.
func (r *Resolver) ReviewMarks(previous Marks, holdings []Holding) {
	r.held = heldVolumes(holdings)
	if len(previous)+len(r.held) == 0 {
		return
	}
	boot := r.view.Root().BootID()
	away := Marks{} // The marks whose volumes have not been found on the host.
	maps.Copy(away, previous)
	r.marks = Marks{}
	for d := range r.diskIndex().keys {
		for _, volume := range d.Volumes() {
			key, _ := r.volumeKey(volume.SysPath)
			mark, marked := previous[key.Name]
			fromPool, held := r.held[key.Name]
			isHeldBlank := held && r.view.Content(d, volume).IsBlank()
			if r.isOfAnotherDisk(mark, d, volume) && !isHeldBlank {
				continue // The mark stays in away, where it waits for its own disk.
			}
			delete(away, key.Name)
			hasNoForeignData := marked || fromPool || isHeldBlank
			switch {
			case held && hasNoForeignData:
				r.marks[key.Name] = Mark{Held: true, Boot: boot, Disk: traitsOf(d)}
			case marked:
				if next, stillValid := r.review(mark, d, volume, boot); stillValid {
					next.Disk = traitsOf(d)
					r.marks[key.Name] = next
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(away)) {
		if len(r.marks) < maxMarks {
			r.marks[name] = away[name]
		}
	}
}

// heldVolumes maps the name of each held disk or partition to whether any of its holdings came from a pool.
func heldVolumes(holdings []Holding) map[string]bool {
	fromPool := map[string]bool{}
	for _, h := range holdings {
		for k := range h.Key.Lineage() {
			if k.isVolume() {
				fromPool[k.Name] = fromPool[k.Name] || h.FromPool
				break
			}
		}
	}
	return fromPool
}

// traitsOf returns what sysfs shows of a disk, besides its WWID, that stays the same from boot to boot.
func traitsOf(d *host.Disk) string { return fmt.Sprintf("%s/%s/%d", d.Model, d.Serial, d.Bytes) }

// isOfAnotherDisk reports whether a mark was left in an earlier boot on another disk that had the same key. A disk that has been
// resized is still known by the ID of its content.
func (r *Resolver) isOfAnotherDisk(mark Mark, d *host.Disk, volume host.Volume) bool {
	if mark.Disk == "" || mark.Disk == traitsOf(d) || mark.Boot == r.view.Root().BootID() {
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
	// A disk that is known only by its place may have been swapped for another, unless it is built into a virtual machine.
	identified := d.WWID != "" || d.Serial != "" || d.Transport() == policy.TransportVirtio
	if was.Held { // The holder has just ended, so record how it left the volume.
		now.Unseen = identified && (sectors > 0 || content.Unknown != "")
		return now, identified || was.Boot == boot
	}
	return nextMark(was, now, content.Unknown == "")
}

// nextMark returns the next mark of a volume that no holder has had since the mark was made, and false if it has lapsed.
// now is how the volume is found. Its Kind and ID count only if contentKnown.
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
	now.Unseen = was.Unseen && sameBoot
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
