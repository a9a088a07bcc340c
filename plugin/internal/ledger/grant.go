package ledger

import (
	"slices"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Allocate makes a new holder for the kubelet's Allocate call. shares are the IDs from the kubelet's list that one container was given. The
// Delivery has the holder and its device files. The Grant has what the container gets besides: mounts, variables and vendors' CDI names.
func Allocate(r *device.Resource, shares []string, now time.Time) (Delivery, device.Grant, error) {
	delivery := Delivery{Holder: &Holder{Token: newToken(now), Since: now.UTC()}}
	grant, err := delivery.grant(r, shares)
	// A device that stands for whatever hardware matches, as under allocation: All, gains files when more hardware is plugged in.
	mayGainFiles := slices.ContainsFunc(delivery.Holder.Devices, func(h Holding) bool { return h.FollowsMatches })
	// Use CDI only if there are files, or may be later. A device with no file must not come to depend on CDI.
	delivery.Holder.CDI = r.CDI && (len(delivery.Files) > 0 || mayGainFiles)
	return delivery, grant, err
}

// grant records the devices of some shares in the delivery's new holder, and adds their files to the delivery.
func (d *Delivery) grant(r *device.Resource, shares []string) (device.Grant, error) {
	grant, err := r.Grant(shares)
	if err != nil {
		return grant, err
	}
	for _, held := range holdingsOf(r.Name, shares) {
		given := r.Find(held.ID) // The device exists, or Grant would have failed.
		held.Record = r.Record(given)
		for i := range given.Files {
			file := &given.Files[i]
			held.addPaths(file) // The holder remembers at which paths its container starts with the file.
			// The last field is AdmittedPath, where a restarted container gets the file even if the kernel has renamed it.
			d.Files = append(d.Files, File{*file, held.Ref, file.ContainerPath})
		}
		d.Holder.Devices = append(d.Holder.Devices, held)
	}
	return grant, nil
}
