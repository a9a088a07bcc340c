package ledger

import (
	"slices"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

// Allocate makes a holder of some of a resource's shares, for the device-plugin API.
func Allocate(r *device.Resource, shares []string, now time.Time) (Delivery, device.Grant, error) {
	delivery := Delivery{Holder: &Holder{Token: newToken(now), Since: now.UTC()}}
	grant, err := delivery.grant(r, shares)
	mayGainFiles := slices.ContainsFunc(delivery.Holder.Devices, func(h Holding) bool { return h.FollowsMatches })
	// Use CDI only if there are files, or may be later. A device with no file must not come to depend on CDI.
	delivery.Holder.CDI = r.CDI && (len(delivery.Files) > 0 || mayGainFiles)
	return delivery, grant, err
}

// grant adds some shares to a new holder.
func (d *Delivery) grant(r *device.Resource, shares []string) (device.Grant, error) {
	grant, err := r.Grant(shares)
	if err != nil {
		return grant, err
	}
	for _, held := range holdingsOf(r.Name, shares) {
		given := r.Find(held.ID)
		held.Record = r.Record(given)
		for i := range given.Files {
			file := &given.Files[i]
			held.addPaths(file)
			d.Files = append(d.Files, File{*file, held.Ref, file.ContainerPath})
		}
		d.Holder.Devices = append(d.Holder.Devices, held)
	}
	return grant, nil
}
