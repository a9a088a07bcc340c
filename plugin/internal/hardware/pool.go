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
	if d.IsOptical() {
		return ""
	}
	reason := r.dataOn(d, d.Volume)
	whole, _ := r.DiskKey(d)
	isPartition := key.isVolume() && !key.Is(whole)
	if reason == "" || !isPartition {
		return reason
	}
	// The disk has data, but key is one partition. Offer it only if no partition has data: a boot loader's partition looks blank.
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
	hasOwnMark := marked && !r.isOfAnotherDisk(mark, d, volume)
	// Trust the mark while a holder has the volume, or while the volume's content can be read.
	if hasOwnMark && (mark.Held || content.Unknown == "") {
		return ""
	}
	return content.Refusal(volume.Name)
}
