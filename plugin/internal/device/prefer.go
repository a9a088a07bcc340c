package device

import (
	"cmp"
	"maps"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/deviceid"
)

// Prefer answers the kubelet's GetPreferredAllocation: it picks size shares from those available, the required ones among them. If too few
// are available it returns what there is.
//
// It follows the policy's allocation: Pack uses as few devices as it can, and Spread as many. It stays on one NUMA node if that serves the
// allocation equally well.
func (r *Resource) Prefer(available, required []string, size int) []string {
	pools := r.pools(available, required) // Each pool has the free shares of one device.
	pack := r.Policy.Spec.Allocation == policy.Pack
	// Pick from all devices first. Then try each NUMA node alone, and compare.
	unconfined := pick(pools, size-len(required), pack)
	best := unconfined
	bestFree := -1 // The free shares on the NUMA node of best, or -1 while best is not confined to one.
	for _, node := range numaNodesOf(pools) {
		local, free, possible := onNode(pools, node)
		if !possible {
			continue
		}
		choice := pick(local, size-len(required), pack)
		// The NUMA node must supply as many shares as all devices together, from a number of devices that is no worse.
		isAsGood := len(choice.shares) == len(unconfined.shares) && !prefers(pack, unconfined.devices, choice.devices)
		// Among NUMA nodes that are as good, Pack takes the one with the fewest free shares, and Spread the one with the most.
		if isAsGood && (bestFree < 0 || prefers(pack, free, bestFree)) {
			best, bestFree = choice, free
		}
	}
	return append(slices.Clone(required), best.shares...)
}

// prefers reports whether a is better than b, as a number of devices or of free shares. Pack wants few, and Spread many.
func prefers(pack bool, a, b int) bool {
	if pack {
		return a < b
	}
	return a > b
}

func numaNodesOf(pools []pool) (nodes []int) {
	for _, p := range pools {
		nodes = append(nodes, p.device.NUMA...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

// A pool is the free shares of one device.
type pool struct {
	device *Device
	free   []int // The numbers of the free shares, ascending.
	taken  int   // How many shares this request has taken.
}

// pools groups the available shares by device, in order of ID. The required shares count as taken.
func (r *Resource) pools(available, required []string) []pool {
	byID := map[string]*pool{}
	poolOf := func(id string) *pool {
		if byID[id] == nil {
			d := r.Find(id)
			if d == nil { // The kubelet's list can be a moment older than ours.
				d = &Device{ID: id, Unusable: true}
			}
			byID[id] = &pool{device: d}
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
			// Skip a share that a container still runs with: the kubelet may offer it, but Allocate would wait and then refuse.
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

// onNode returns the pools on a NUMA node, and how many free shares they have. It returns false if a required share is on another NUMA
// node. A required share whose NUMA node is unknown rules out none.
func onNode(pools []pool, node int) (local []pool, free int, possible bool) {
	for _, p := range pools {
		if slices.Contains(p.device.NUMA, node) {
			local = append(local, p)
			free += len(p.free)
		} else if p.taken > 0 && len(p.device.NUMA) > 0 {
			return nil, 0, false
		}
	}
	return local, free, true
}

// A choice is the shares that have been picked besides the required ones.
type choice struct {
	shares  []string
	devices int // How many devices the shares are from, not counting the devices of required shares.
}

func (c *choice) take(p *pool) {
	if p.taken == 0 {
		c.devices++
	}
	c.shares = append(c.shares, deviceid.Share(p.device.ID, p.free[0]))
	p.free = p.free[1:]
	p.taken++
}

// pick takes up to count shares. It works on a copy of the pools, so that the caller can try another choice.
func pick(pools []pool, count int, pack bool) choice {
	pools = slices.Clone(pools)
	count = max(count, 0)
	if pack {
		return packed(pools, count)
	}
	return spread(pools, count)
}

// spread takes each share from the device that has given this request the fewest shares so far. In a tie, it takes from the device that is
// least in use.
func spread(pools []pool, count int) (c choice) {
	// A turn is one free share, with the counts that its pool would have just before giving that share: the shares taken by this request,
	// and those in use by anyone. Sorting the turns by those counts gives the order in which to take the shares.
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

// packed prefers the devices of which this request has a share already. It empties the largest pools until one pool can supply all the
// remaining shares, and then picks the tightest fit.
func packed(pools []pool, count int) (c choice) {
	// Put the pools that this request has touched first, and within each group the largest first.
	slices.SortStableFunc(pools, func(a, b pool) int {
		if a.isUntouched() == b.isUntouched() {
			return len(b.free) - len(a.free)
		}
		return b.taken - a.taken
	})
	for i := 0; i < len(pools) && len(c.shares) < count; i++ {
		rest := count - len(c.shares)
		best := tightestFit(pools[i:], rest) // This is pools[i], or else a later pool that ends the loop by supplying all the rest.
		for range min(len(best.free), rest) {
			c.take(best)
		}
	}
	return c
}

func (p *pool) isUntouched() bool { return p.taken == 0 }

// tightestFit returns the smallest pool that has enough shares, or else the first pool. The pools must be in the order of [packed]. If this
// request has already taken from the first pool, only pools from which it has taken are considered.
func tightestFit(pools []pool, shares int) *pool {
	best := &pools[0]
	for i := 1; i < len(pools); i++ {
		p := &pools[i]
		if p.isUntouched() != best.isUntouched() || len(p.free) < shares {
			break
		}
		if len(p.free) < len(best.free) {
			best = p
		}
	}
	return best
}
