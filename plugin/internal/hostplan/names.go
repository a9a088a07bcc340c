package hostplan

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Names maps each link name in a selector to its function. An entry outlasts a renaming of the link.
type Names map[string]Named

// Named is a physical function.
type Named struct {
	Address string `json:"address"`
	// Product is its vendor and device. After a reboot, another card may have the address.
	Product string `json:"product"`
}

func namedAs(f *host.PCIFunction) Named { return Named{f.Address, f.Vendor + ":" + f.Device} }

// namer works out the [Names] of one plan.
type namer struct {
	bus        *hardware.PCIIndex
	unreadable map[string]error
	record     Record
	// previous has the names of the plan before, and current collects those of this one.
	previous, current Names
}

// byAddress returns a copy of a selector with a PCI address in place of each link name that can be looked up.
func (n *namer) byAddress(selector policy.PCI) *policy.PCI {
	selector.PhysicalFunctions = n.replace(selector.PhysicalFunctions)
	selector.RootDevices = n.replace(selector.RootDevices)
	return &selector
}

// replace rewrites entries such as eth0#0-3 to 0000:3b:00.0#0-3, and notes each name in n.current.
func (n *namer) replace(parents []string) []string {
	parents = slices.Clone(parents)
	for i, text := range parents {
		name, _, _ := strings.Cut(text, "#")
		if named, found := n.lookUp(name); found {
			n.current[name] = named
			parents[i] = named.Address + strings.TrimPrefix(text, name)
		}
	}
	return parents
}

// mayBeThere reports whether a function is still on the bus, or whether that cannot be told.
func (n *namer) mayBeThere(named Named) bool {
	if f := n.bus.ByAddress[named.Address]; f != nil {
		return namedAs(f) == named
	}
	return len(n.bus.Functions) == 0 || n.unreadable[named.Address] != nil
}

// lookUp returns the function that a link's name stands for. If another function has taken over the name, the earlier function still
// wins as long as it carries our VFs.
func (n *namer) lookUp(name string) (Named, bool) {
	earlier, hadName := n.previous[name]
	earlierRemains := hadName && n.mayBeThere(earlier)
	if earlierRemains && n.record.VFs[earlier.Address].Count > 0 {
		return earlier, true
	}
	for i := range n.bus.Functions {
		f := &n.bus.Functions[i]
		if f.PF == "" && slices.ContainsFunc(f.Links, func(l host.Link) bool { return l.Name == name }) {
			return namedAs(f), true
		}
	}
	return earlier, earlierRemains // No link has the name now, as after a renaming.
}
