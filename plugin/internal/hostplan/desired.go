package hostplan

import (
	"fmt"
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/pciname"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/hardware"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// An entry is an element of a HostSetup's spec.virtualFunctions or spec.drivers.
type entry struct {
	// setup is the HostSetup's name, and field is where the entry is in it.
	setup, field string
	// selects reports whether it selects a function. For a VF, index is its number within its parent.
	selects func(f *host.PCIFunction, index int) bool
	// namesLink is true if the selector names a link that could not be resolved to a function.
	namesLink bool

	// An entry of spec.virtualFunctions sets count, mtu and allowUplink. An entry of spec.drivers sets driver.
	count, mtu  int
	allowUplink bool
	driver      string
}

func (e *entry) String() string {
	goal := e.driver
	if goal == "" {
		goal = fmt.Sprint(e.count, " VFs")
	}
	return fmt.Sprintf("%s of %s asks for %s", e.field, e.setup, goal)
}

// entries is a list of entries, such as all of one kind that select a function.
type entries []*entry

func (list entries) setups() (names []string) {
	for _, e := range list {
		names = append(names, e.setup)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// allowUplink reports whether the list is not empty, and every entry sets allowUplink.
func (list entries) allowUplink() bool {
	for _, e := range list {
		if !e.allowUplink {
			return false
		}
	}
	return len(list) > 0
}

// wantVFs reports whether any entry asks for at least one VF.
func (list entries) wantVFs() bool {
	return slices.ContainsFunc(list, func(e *entry) bool { return e.count > 0 })
}

// disagreement describes two entries that ask for different things, or returns "".
func (list entries) disagreement() string {
	for _, e := range list {
		if e.count != list[0].count || e.driver != list[0].driver {
			return fmt.Sprintf("%v, but %v", list[0], e)
		}
	}
	return ""
}

// desired says what the HostSetups ask of each function, by address.
type desired struct {
	// counts has the entries of spec.virtualFunctions that select each function, and drivers those of spec.drivers.
	counts, drivers map[string]entries
	// all lists every entry, and driverEntries only the entries of spec.drivers.
	all, driverEntries entries
}

// conflict says why the entries that select a function cannot all be applied, or returns "". asked is either the function's entries
// in d.counts, or those in d.drivers.
func (d *desired) conflict(asked entries, address string) string {
	if disagreement := asked.disagreement(); disagreement != "" {
		return disagreement
	}
	return d.vfsOrVFIO(address)
}

// vfsOrVFIO describes a HostSetup that asks for VFs on a function which another gives to VFIO, or returns "".
func (d *desired) vfsOrVFIO(address string) string {
	setsCount := d.counts[address].setups()
	for _, countEntry := range d.counts[address] {
		for _, driverEntry := range d.drivers[address] {
			// A HostSetup that sets a function's count does not give it to VFIO, so its spec.drivers need not exclude the VFs' parent.
			if slices.Contains(setsCount, driverEntry.setup) {
				continue
			}
			if countEntry.count > 0 && isVFIO(driverEntry.driver) {
				return fmt.Sprintf("%v, but %v", countEntry, driverEntry)
			}
		}
	}
	return ""
}

// desiredOf matches the HostSetups' entries against the functions on the bus.
func desiredOf(bus *hardware.PCIIndex, setups []Setup, names *namer) desired {
	want := desired{counts: map[string]entries{}, drivers: map[string]entries{}}
	var countEntries entries
	for _, s := range slices.SortedFunc(slices.Values(setups), byName) {
		for i, vfs := range s.Spec.VirtualFunctions {
			selector := names.byAddress(vfs.PCI)
			countEntries = append(countEntries, &entry{
				setup:       s.Name,
				field:       fmt.Sprintf("spec.virtualFunctions[%d]", i),
				selects:     device.Selects(bus, selector),
				namesLink:   namesLink(selector),
				count:       int(vfs.Count),
				mtu:         int(vfs.MTU),
				allowUplink: vfs.AllowUplink,
			})
		}
		for i, d := range s.Spec.Drivers {
			selector := names.byAddress(d.PCI)
			want.driverEntries = append(want.driverEntries, &entry{
				setup:     s.Name,
				field:     fmt.Sprintf("spec.drivers[%d]", i),
				selects:   device.Selects(bus, selector),
				namesLink: namesLink(selector),
				driver:    d.Driver,
			})
		}
	}
	want.all = slices.Concat(countEntries, want.driverEntries)
	for _, f := range bus.Functions {
		if selected := want.driverEntries.selecting(&f, bus.VFIndex[f.Address]); len(selected) > 0 {
			want.drivers[f.Address] = selected
		}
		// In spec.virtualFunctions, the selector's physicalFunctions names the function itself. So match this copy as its own parent.
		f.PF = f.Address
		if selected := countEntries.selecting(&f, 0); len(selected) > 0 && f.TotalVFs != "" {
			want.counts[f.Address] = selected
		}
	}
	return want
}

// namesLink reports whether a selector names a parent by its link, rather than by its address.
func namesLink(selector *policy.PCI) bool {
	for _, text := range slices.Concat(selector.PhysicalFunctions, selector.RootDevices) {
		parent, _ := pciname.ParsePhysicalFunction(text) // The selector is valid.
		if !host.IsPCIAddress(parent.Name) {
			return true
		}
	}
	return false
}

func (list entries) selecting(f *host.PCIFunction, index int) (selected entries) {
	for _, e := range list {
		if e.selects(f, index) {
			selected = append(selected, e)
		}
	}
	return selected
}
