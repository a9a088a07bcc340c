package device

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// Prefer picks size shares from those available, the required ones among them.
// It follows the policy's allocation, and stays on one NUMA node where that
// costs nothing. If too few are available it returns what there is.
func (r *Resource) Prefer(available, required []string, size int) []string {
	pools := r.pools(available, required)
	pack := r.Policy.Spec.Allocation == policy.Pack
	best := pick(pools, size-len(required), pack)

	nodes := map[int]bool{}
	for _, p := range pools {
		for _, node := range p.device.NUMA {
			nodes[node] = true
		}
	}
	unconfined, bestFree := best, -1
	for _, node := range slices.Sorted(maps.Keys(nodes)) {
		local, free, possible := onNode(pools, node)
		if !possible {
			continue
		}
		choice := pick(local, size-len(required), pack)
		asGood := len(choice.shares) == len(unconfined.shares) &&
			(choice.devices == unconfined.devices || choice.devices < unconfined.devices == pack)
		if asGood && (bestFree < 0 || free != bestFree && free < bestFree == pack) {
			best, bestFree = choice, free
		}
	}
	return append(slices.Clone(required), best.shares...)
}

// A pool is the free shares of one device.
type pool struct {
	device *Device
	free   []int // ascending
	taken  int   // by this request
}

func (r *Resource) pools(available, required []string) []pool {
	byID := map[string]*pool{}
	poolOf := func(id string) *pool {
		if byID[id] == nil {
			// The kubelet's list can be a moment older than ours.
			byID[id] = &pool{device: cmp.Or(r.Find(id), &Device{ID: id, Unusable: true})}
		}
		return byID[id]
	}
	isRequired := make(map[string]bool, len(required))
	for _, share := range required {
		id, _ := deviceid.Split(share)
		poolOf(id).taken++
		isRequired[share] = true
	}
	for _, share := range available {
		if id, n := deviceid.Split(share); !isRequired[share] {
			// The kubelet may offer a share that a container still runs with, which Allocate would wait for and then refuse.
			if p := poolOf(id); !p.device.Unusable && !p.device.Blocked && p.device.Running[n] == "" {
				p.free = append(p.free, n)
			}
		}
	}
	pools := make([]pool, 0, len(byID))
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		slices.Sort(byID[id].free)
		pools = append(pools, *byID[id])
	}
	return pools
}

// onNode returns the pools on a NUMA node and their free shares. It reports
// false if a required share is on another.
func onNode(pools []pool, node int) (local []pool, free int, possible bool) {
	for _, p := range pools {
		if slices.Contains(p.device.NUMA, node) {
			local, free = append(local, p), free+len(p.free)
		} else if p.taken > 0 && len(p.device.NUMA) > 0 {
			return nil, 0, false
		}
	}
	return local, free, true
}

type choice struct {
	shares  []string
	devices int // how many the request then touches, not counting required ones
}

func (c *choice) take(p *pool) {
	if p.taken == 0 {
		c.devices++
	}
	c.shares = append(c.shares, deviceid.Share(p.device.ID, p.free[0]))
	p.free, p.taken = p.free[1:], p.taken+1
}

func pick(pools []pool, count int, pack bool) choice {
	pools, count = slices.Clone(pools), max(count, 0)
	if pack {
		return packed(pools, count)
	}
	return spread(pools, count)
}

// spread takes each share from the device that has given this request the fewest,
// and of those from the one that is least in use.
func spread(pools []pool, count int) (c choice) {
	type turn struct{ taken, inUse, pool int }
	var turns []turn
	for i, p := range pools {
		for n := range min(len(p.free), count) {
			turns = append(turns, turn{p.taken + n, p.device.Shares - len(p.free) + n, i})
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Or(a.taken-b.taken, a.inUse-b.inUse, a.pool-b.pool) })
	for _, t := range turns[:min(len(turns), count)] {
		c.take(&pools[t.pool])
	}
	return c
}

// packed starts on the devices that this request has already. It empties the
// largest until one can take all the rest, and then picks the tightest fit.
func packed(pools []pool, count int) (c choice) {
	fresh := func(p *pool) int { return 1 - min(p.taken, 1) }
	slices.SortStableFunc(pools, func(a, b pool) int { return cmp.Or(fresh(&a)-fresh(&b), len(b.free)-len(a.free)) })
	for i := 0; i < len(pools) && len(c.shares) < count; i++ {
		best, rest := &pools[i], count-len(c.shares)
		for j := i + 1; j < len(pools) && fresh(&pools[j]) == fresh(best) && len(pools[j].free) >= rest; j++ {
			if len(pools[j].free) < len(best.free) {
				best = &pools[j]
			}
		}
		for range min(len(best.free), rest) {
			c.take(best)
		}
	}
	return c
}
