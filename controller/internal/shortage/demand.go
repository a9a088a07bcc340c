package shortage

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodefit/nodefit/api/policy"
)

// This file works out which devices a pod needs from a node, as a demand such as "2 of nodefit.io/gpu and 1 of nodefit.io/vf". A
// ResourceClaim can offer alternatives, with firstAvailable, so a pod may have several demands, of which a node must meet any one.

// maxDemands bounds the combinations of alternatives in one pod's claims.
const maxDemands = 16

// Claim lists the requests of a ResourceClaim that still need devices. Each request is a list of alternatives.
type Claim [][]request

// request asks for a number of devices of one DeviceClass.
type request struct {
	class string
	count int64
}

// NewClaim summarizes a ResourceClaim. It returns nil for a claim that is already allocated. A request for all matching devices counts as
// a request for one: its Count is 0.
func NewClaim(object *resourcev1.ResourceClaim) (claim Claim) {
	if object.Status.Allocation != nil {
		return nil
	}
	for _, r := range object.Spec.Devices.Requests {
		var alternatives []request
		for _, sub := range r.FirstAvailable {
			alternatives = append(alternatives, request{sub.DeviceClassName, max(1, sub.Count)})
		}
		// A request with admin access uses up no device.
		if e := r.Exactly; e != nil && (e.AdminAccess == nil || !*e.AdminAccess) {
			alternatives = append(alternatives, request{e.DeviceClassName, max(1, e.Count)})
		}
		if len(alternatives) > 0 {
			claim = append(claim, alternatives)
		}
	}
	return claim
}

// A demand lists the shares that one node must give to a pod, ordered by resource.
type demand []amount

type amount struct {
	resource string
	shares   int64
}

func (d demand) String() string {
	var parts []string
	for _, a := range d {
		parts = append(parts, fmt.Sprintf("%d of %s", a.shares, a.resource))
	}
	return strings.Join(parts, " and ")
}

// demands returns a demand for each combination of the alternatives in the requests of all a pod's claims. Each demand also has the pod's
// extended resources. Only nodefit's resources count. It returns nil if there would be more than maxDemands.
func (s *Survey) demands(pod *Pod, requests Claim) (all []demand) {
	extended := map[string]int64{}
	for name, shares := range pod.resources {
		// A name counts if a DevicePolicy or a node offers it. One in nodefit's domain also counts if it is mistyped, or has no policy yet.
		if s.served[name] || strings.HasPrefix(name, policy.Domain+"/") {
			extended[name] = shares
		}
	}
	combinations := []map[string]int64{extended}
	for _, alternatives := range requests {
		if len(combinations)*len(alternatives) > maxDemands {
			return nil
		}
		combinations = s.combine(combinations, alternatives)
	}
	for _, shares := range combinations {
		var d demand
		for _, resource := range slices.Sorted(maps.Keys(shares)) {
			d = append(d, amount{resource, shares[resource]})
		}
		all = append(all, d)
	}
	return all
}

// combine extends each combination, which maps resources to shares, with each of a request's alternatives. For example, {a: 1} and the
// alternatives "1 of b" and "2 of c" give {a: 1, b: 1} and {a: 1, c: 2}.
func (s *Survey) combine(combinations []map[string]int64, alternatives []request) (combined []map[string]int64) {
	for _, shares := range combinations {
		for _, r := range alternatives {
			more := maps.Clone(shares)
			if resource, ours := s.classes[r.class]; ours { // Another driver's DeviceClass adds nothing to the demand.
				more[resource] += r.count
			}
			combined = append(combined, more)
		}
	}
	return combined
}
