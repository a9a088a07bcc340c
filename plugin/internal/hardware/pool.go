package hardware

import (
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A pool is a policy entry that takes disks without naming them, such as the glob /dev/sd*. It must not give somebody's data to a pod. A
// volume is a disk or a partition, and its [Mark] records that the data on it was written by a pod.

// PoolRefusal says why a pool may not offer a disk, or the part of the disk that key names. It returns "" if the pool may. A pool gets only
// volumes that are blank or were last written by a holder. It gets a network volume only if transports lists that kind.
func (r *Resolver) PoolRefusal(d *host.Disk, key Key, transports []policy.Transport) string {
	if kind := d.Network(); kind != "" && !slices.Contains(transports, kind) {
		return "it is a network volume, which a pool has only with block.transports: [" + string(kind) + "]"
	}
	if d.IsOptical() { // A pod gets a CD or DVD drive in order to read what is in it.
		return ""
	}
	reason := r.dataOn(d, d.Volume) // d.Volume is the whole disk. A partition table counts as data on it.
	whole, _ := r.DiskKey(d)
	isPartition := key.isVolume() && !key.Is(whole)
	if reason == "" || !isPartition {
		return reason
	}
	// key names a partition, so the disk's data may be just the partition table. Check every partition, and not only that one: a boot
	// loader's partition looks blank, and only the data beside it shows that the disk is somebody's.
	for _, partition := range d.Partitions {
		if reason := r.dataOn(d, partition); reason != "" {
			return reason
		}
	}
	return ""
}

// dataOn says why a volume may have data that no holder wrote, or returns "".
func (r *Resolver) dataOn(d *host.Disk, volume host.Volume) string {
	content := r.view.Content(d, volume)
	key, _ := r.volumeKey(volume.SysPath)
	mark, marked := r.marks[key.Name]
	// A disk that was swapped in may have the key of the one that was marked.
	hasOwnMark := marked && !r.isOfAnotherDisk(mark, d, volume)
	// Trust the mark while a holder has the volume, or while udev can tell what is on the volume. Otherwise Unknown says why it cannot.
	if hasOwnMark && (mark.Held || content.Unknown == "") {
		return ""
	}
	return content.Refusal(volume.Name) // This is "" if the volume is known to be blank.
}
