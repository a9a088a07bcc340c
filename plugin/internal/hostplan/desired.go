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

// This file works out what the HostSetups ask of each PCI function: a number of SR-IOV virtual functions (VFs), or a driver. Several
// HostSetups may select the same function, so it also finds those that contradict each other.

// An entry is an element of a HostSetup's spec.virtualFunctions or spec.drivers.
type entry struct {
	// setup is the HostSetup's name, and field is where the entry is in it.
	setup, field string
	// selects reports whether the entry selects a function. For a VF, index is the VF's number within its parent.
	selects func(f *host.PCIFunction, index int) bool
	// namesLink is true if the selector names a network interface, such as eth0, whose PCI function could not be found.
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

// desired says what the HostSetups ask of each function, by address.
type desired struct {
	// counts has the entries of spec.virtualFunctions that select each function, and drivers those of spec.drivers.
	counts, drivers map[string]entries
	// all lists every entry, and driverEntries only the entries of spec.drivers.
	all, driverEntries entries
}

// desiredOf matches the HostSetups' entries against the functions on the bus. The resolver, names, turns the network interfaces that a
// selector names into the PCI addresses of their functions, where those are known.
func desiredOf(bus *hardware.PCIIndex, setups []Setup, names *linkResolver) desired {
	want := desired{counts: map[string]entries{}, drivers: map[string]entries{}}
	var countEntries entries
	for _, s := range slices.SortedFunc(slices.Values(setups), byName) {
		for i, vfs := range s.Spec.VirtualFunctions {
			selector := names.withAddresses(vfs.PCI)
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
			selector := names.withAddresses(d.PCI)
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
		// A selector's physicalFunctions normally selects the VFs of the named parent. In spec.virtualFunctions it selects the named
		// function itself. So make f, which is a copy, its own parent, with the VF index 0.
		f.PF = f.Address
		if selected := countEntries.selecting(&f, 0); len(selected) > 0 && f.TotalVFs != "" { // Only SR-IOV functions have TotalVFs.
			want.counts[f.Address] = selected
		}
	}
	return want
}

// namesLink reports whether a selector names a parent by its network interface, rather than by its PCI address.
func namesLink(selector *policy.PCI) bool {
	for _, text := range slices.Concat(selector.PhysicalFunctions, selector.RootDevices) {
		parent, _ := pciname.ParsePhysicalFunction(text) // The selector is valid.
		if !host.IsPCIAddress(parent.Name) {
			return true
		}
	}
	return false
}

// selecting returns the entries that select a function. For a VF, index is the VF's number within its parent.
func (list entries) selecting(f *host.PCIFunction, index int) (selected entries) {
	for _, e := range list {
		if e.selects(f, index) {
			selected = append(selected, e)
		}
	}
	return selected
}

// conflict says why the entries that select a function cannot all be applied, or returns "". requests is either d.counts[address] or
// d.drivers[address].
func (d *desired) conflict(requests entries, address string) string {
	if disagreement := requests.disagreement(); disagreement != "" {
		return disagreement
	}
	return d.vfioConflict(address)
}

// vfioConflict describes two HostSetups of which one asks for VFs on a function and the other binds that function to VFIO, or returns "". A
// function under VFIO cannot be given VFs.
func (d *desired) vfioConflict(address string) string {
	setupsWithCount := d.counts[address].setups()
	for _, countEntry := range d.counts[address] {
		for _, driverEntry := range d.drivers[address] {
			// Within one HostSetup this is no conflict: the function gets its VFs, and is not bound to VFIO. So a selector in spec.drivers
			// that is meant for the VFs need not exclude their parent.
			if slices.Contains(setupsWithCount, driverEntry.setup) {
				continue
			}
			if countEntry.count > 0 && isVFIO(driverEntry.driver) {
				return fmt.Sprintf("%v, but %v", countEntry, driverEntry)
			}
		}
	}
	return ""
}

// setups returns the sorted names of the HostSetups that the entries belong to.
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
