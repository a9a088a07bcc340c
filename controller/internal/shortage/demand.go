package shortage

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	resourcev1 "k8s.io/api/resource/v1"

	"github.com/nodefit/nodefit/api/policy"
)

// maxDemands bounds the combinations of alternatives in one pod's claims.
const maxDemands = 16

// Claim lists the requests of a ResourceClaim that still need devices. Each request is a list of alternatives.
type Claim [][]request

type request struct {
	class string
	count int64
}

// NewClaim returns nil for a claim that is already allocated. A request for all matching devices counts as a request for one.
func NewClaim(object *resourcev1.ResourceClaim) (claim Claim) {
	if object.Status.Allocation != nil {
		return nil
	}
	for _, r := range object.Spec.Devices.Requests {
		var alternatives []request
		for _, sub := range r.FirstAvailable {
			alternatives = append(alternatives, request{sub.DeviceClassName, max(1, sub.Count)})
		}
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

// demands returns what a pod needs of nodefit's resources. Meeting any one demand is enough. It returns nil if there would be more than
// maxDemands.
func (s *Survey) demands(pod *Pod, claims Claim) (all []demand) {
	byName := map[string]int64{}
	for name, shares := range pod.resources {
		// A name in nodefit's domain counts even if it is mistyped, or its policy is not there yet.
		if s.served[name] || strings.HasPrefix(name, policy.Domain+"/") {
			byName[name] = shares
		}
	}
	combinations := []map[string]int64{byName}
	for _, alternatives := range claims {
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

// combine returns each set of shares by resource with each of a request's alternatives added to it.
func (s *Survey) combine(sets []map[string]int64, alternatives []request) (combined []map[string]int64) {
	for _, shares := range sets {
		for _, r := range alternatives {
			more := maps.Clone(shares)
			if resource, ours := s.classes[r.class]; ours {
				more[resource] += r.count
			}
			combined = append(combined, more)
		}
	}
	return combined
}
