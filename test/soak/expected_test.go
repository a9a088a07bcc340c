package soak

import (
	"maps"
	"slices"

	"github.com/nodefit/nodefit/internal/deviceid"
)

// healthy returns the IDs that each resource should be able to hand out.
func (v *view) healthy() map[string][]string {
	ids := map[string][]string{resourcePrefix + v.sharedPolicy(): {sharedFile}, resourcePrefix + "hub": nil}
	for _, p := range v.pools {
		ids[resourcePrefix+p.resource()] = nil
	}
	for which := range stick(sticks) {
		p := v.poolOf(which)
		if p == nil || v.plugged[which] == nil {
			continue
		}
		offered := grant{resourcePrefix + p.resource(), p.idOf(which)}
		heldOtherwise := func(g holding) bool { return g.stick() == which && g.grant != offered }
		if !slices.ContainsFunc(slices.Collect(maps.Values(v.grants)), heldOtherwise) {
			ids[offered.Resource] = append(ids[offered.Resource], offered.ID)
		}
	}
	return ids
}

// available returns the shares that one API should be offering, for each resource that it serves. A healthy one is withheld
// while it is held through the other, or by a container that the kubelet has forgotten.
func (v *view) available(dra bool) map[string][]string {
	ids, shared := v.healthy(), resourcePrefix+v.sharedPolicy()
	for n := 1; n < v.shares; n++ {
		ids[shared] = append(ids[shared], deviceid.Share(sharedFile, n))
	}
	maps.DeleteFunc(ids, func(resource string, _ []string) bool {
		return dra != slices.ContainsFunc(v.pools[:], func(p pool) bool { return p.dra && resourcePrefix+p.resource() == resource })
	})
	for _, g := range v.grants {
		if all, served := ids[g.Resource]; served && (g.byClaim != dra || g.forgotten) {
			ids[g.Resource] = slices.DeleteFunc(all, func(id string) bool { return id == g.ID })
		}
	}
	return ids
}

// keptForHolders returns the resources that stay registered as device plugins, with no devices, because a pod holds one of theirs.
func (v *view) keptForHolders() map[string]bool {
	served, kept := v.available(false), map[string]bool{}
	for _, g := range v.grants {
		if _, isServed := served[g.Resource]; !isServed && !g.byClaim {
			kept[g.Resource] = true
		}
	}
	return kept
}

// withdrawn returns the resources that no policy serves, and that are still reported because a pod holds one of their devices.
func (v *view) withdrawn() []string {
	served, held := v.healthy(), map[string]bool{}
	for _, g := range v.grants {
		if _, isServed := served[g.Resource]; !isServed {
			held[g.Resource] = true
		}
	}
	return slices.Collect(maps.Keys(held))
}
