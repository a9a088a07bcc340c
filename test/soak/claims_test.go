package soak

import (
	"context"
	"encoding/json"
	"path"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodefit/nodefit/internal/deviceid"
)

// An allocation is what the scheduler has given to a claim.
type allocation struct {
	grant
	claimUID string
}

// allocations returns the allocation that each pod has a part in, by UID.
func (s *soak) allocations() (map[string]allocation, error) {
	var list resourcev1.ResourceClaimList
	err := s.request(func(ctx context.Context) error { return s.Client.List(ctx, &list) })
	all := map[string]allocation{}
	for _, claim := range list.Items {
		for _, pod := range claim.Status.ReservedFor {
			result := claim.Status.Allocation.Devices.Results[0]
			all[string(pod.UID)] = allocation{grantIn(result.Pool, result.Device), string(claim.UID)}
		}
	}
	return all, err
}

// A preparation is the kubelet's record of a claim. Its grant is out of date if the claim was allocated anew before its last pod had ended.
type preparation struct {
	grant
	podUIDs map[string]struct{}
}

// preparations returns the claims that the kubelet has had prepared, by UID.
func (s *soak) preparations() (map[string]preparation, error) {
	content, err := s.shell(`cat "$1"/dra_manager_state`, kubeletDir)
	if err != nil {
		return nil, err
	}
	var envelope struct{ Data string }
	if err := json.Unmarshal([]byte(content), &envelope); err != nil {
		return nil, err
	}
	var file struct {
		ClaimInfoStateList []struct {
			ClaimUID    string
			PodUIDs     map[string]struct{}
			DriverState map[string]struct {
				Devices []struct{ PoolName, DeviceName string }
			}
		}
	}
	err = json.Unmarshal([]byte(envelope.Data), &file)
	all := map[string]preparation{}
	for _, claim := range file.ClaimInfoStateList {
		for _, d := range claim.DriverState[deviceid.Driver].Devices {
			all[claim.ClaimUID] = preparation{grantIn(d.PoolName, d.DeviceName), claim.PodUIDs}
		}
	}
	return all, err
}

// grantIn returns the share that has a name in a ResourceSlice. Its ID is that name if it is none of a stick's.
func grantIn(pool, name string) grant {
	resource, domain, _ := strings.Cut(path.Base(pool), ".")
	g := grant{domain + "/" + resource, name}
	label, share := deviceid.SplitDRAName(name)
	for which := range stick(sticks) {
		for _, id := range []string{which.id(), which.id() + ttySuffix} {
			if deviceid.Label(id) == label {
				g.ID = deviceid.Share(id, share)
			}
		}
	}
	return g
}
