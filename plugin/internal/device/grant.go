package device

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// Grant is what one container gets besides its devices' files.
type Grant struct {
	Mounts []policy.Mount
	Env    map[string]string
	// VendorCDI are qualified names in vendors' CDI specs.
	VendorCDI []string
}

// Grant returns what a container gets for holding some shares, which are IDs from the kubelet such as usb:0001 or usb:0001::1. It fails if
// a share cannot be handed out now, or if the devices' files would clash in the container.
func (r *Resource) Grant(shares []string) (Grant, error) {
	ids := make([]string, len(shares))
	for i, share := range shares {
		id, n := deviceid.Split(share)                  // n is the share's number, from 0. An unknown device is refused further down.
		if d := r.Find(id); d != nil && n >= d.Shares { // The kubelet's list can be a moment older than ours.
			return Grant{}, fmt.Errorf("device %s has only %d shares now", id, d.Shares)
		} else if d != nil && d.Withheld[n] != "" { // The share has a holder that the caller does not know of.
			return Grant{}, fmt.Errorf("device %s is still held by %s", id, d.Withheld[n])
		}
		ids[i] = id
	}
	slices.Sort(ids)

	grant, placed := Grant{Mounts: r.Mounts}, occupiedPaths{}
	var devices []*Device
	for _, id := range slices.Compact(ids) {
		d := r.Find(id)
		if d == nil {
			return Grant{}, fmt.Errorf("there is no device %q", id)
		} else if d.Unusable || d.Blocked { // A device that is unhealthy for any other reason is still handed over.
			return Grant{}, fmt.Errorf("device %s: %s", id, d.Reason)
		}
		devices = append(devices, d)
		if d.VendorCDI != "" {
			grant.VendorCDI = append(grant.VendorCDI, d.VendorCDI)
		}
		for _, file := range d.Files {
			if _, err := placed.put(file); err != nil {
				return Grant{}, err
			}
		}
	}
	grant.Env = r.env(devices)
	return grant, nil
}

// occupiedPaths maps each path in a container to the host path of the file there.
type occupiedPaths map[string]string

// put places a device file, and reports whether it is new. Two different device files at one path are an error, since the kubelet would
// silently drop one.
func (p occupiedPaths) put(file File) (isNew bool, err error) {
	other, taken := p[file.ContainerPath]
	if taken && other != file.Path {
		return false, fmt.Errorf("%s and %s would both be at %s in the container: end containerPath with a slash, or ask for fewer device files",
			other, file.Path, file.ContainerPath)
	}
	p[file.ContainerPath] = file.Path
	return !taken, nil
}
