package hostplan

import (
	"slices"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// A HostSetup may select a physical function by the name of its network interface ("link"), such as eth0. But a link can be renamed or
// moved into a pod. The function would then seem to be no longer selected, and its virtual functions (VFs) would be destroyed. So each plan
// remembers which function a name stood for, and selectors are rewritten to use PCI addresses.

// Names maps each link name in a selector to its function. An entry outlasts a renaming of the link.
type Names map[string]Named

// Named identifies the physical function that a link name stands for.
type Named struct {
	Address string `json:"address"`
	// Product is the function's vendor and device ID, such as 8086:1572. After a reboot, another card may have the address.
	Product string `json:"product"`
}

// linkResolver works out the [Names] of one plan.
type linkResolver struct {
	bus *hardware.PCIIndex
	// unreadable has an error for each function that cannot be read, by address.
	unreadable map[string]error
	// record is what nodefit has done to the host in this boot.
	record Record
	// previous has the names of the plan before, and current collects those of this one.
	previous, current Names
}

// withAddresses returns a copy of a selector with a PCI address in place of each link name that can be looked up.
func (n *linkResolver) withAddresses(selector policy.PCI) *policy.PCI {
	selector.PhysicalFunctions = n.replace(selector.PhysicalFunctions)
	selector.RootDevices = n.replace(selector.RootDevices)
	return &selector
}

// replace rewrites entries such as eth0#0-3 to 0000:3b:00.0#0-3, and notes each name in n.current.
func (n *linkResolver) replace(parents []string) []string {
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

// lookUp returns the function that a link's name stands for. If another function has taken over the name, the earlier function still wins
// as long as it has VFs that nodefit made.
func (n *linkResolver) lookUp(name string) (Named, bool) {
	earlier, hadName := n.previous[name]
	earlierRemains := hadName && n.mayBeThere(earlier)
	if earlierRemains && n.record.VFs[earlier.Address].Count > 0 {
		return earlier, true
	}
	for i := range n.bus.Functions {
		f := &n.bus.Functions[i]
		// f.PF is a VF's parent, so it is empty for a physical function.
		if f.PF == "" && slices.ContainsFunc(f.Links, func(l host.Link) bool { return l.Name == name }) {
			return namedAs(f), true
		}
	}
	return earlier, earlierRemains // No link has the name now, as after a renaming.
}

// mayBeThere reports whether a function is still on the bus, or whether that cannot be told.
func (n *linkResolver) mayBeThere(named Named) bool {
	if f := n.bus.ByAddress[named.Address]; f != nil {
		return namedAs(f) == named
	}
	// The function is not listed. That proves nothing if this function could not be read, or if the bus could not and so seems empty.
	return len(n.bus.Functions) == 0 || n.unreadable[named.Address] != nil
}

func namedAs(f *host.PCIFunction) Named { return Named{f.Address, f.Vendor + ":" + f.Device} }
