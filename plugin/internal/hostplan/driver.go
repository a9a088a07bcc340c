package hostplan

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file plans which driver each PCI function has. A Bind gives the function the driver that a HostSetup asks for, through
// driver_override in sysfs. The plan's record then has a Binding for the function. Once no HostSetup asks for a driver, a Restore uses that
// Binding to put the earlier driver back. A VF is an SR-IOV virtual function, and f.PF is the address of its parent.
//
// Throughout, asked are the entries of spec.drivers that select the function. p.countChanges has the planned changes to the number of VFs,
// by the parent's address. A change with Later is only listed: it waits for an earlier change, and a later plan carries it out.

// planDriver plans a function's driver, and those of the VFs that it is about to get.
func (p *planner) planDriver(f *host.PCIFunction) {
	if countChange, found := p.countChanges[f.Address]; found {
		p.planFutureVFs(f, countChange.Count)
	}
	if _, willBeDestroyed := p.countChanges[f.PF]; willBeDestroyed { // f is a VF, and its parent gets a new number of VFs.
		return
	}
	asked := p.facts.desired.drivers[f.Address]
	binding, weBoundIt := p.plan.Record.Bindings[f.Address]
	if len(asked) == 0 && !weBoundIt {
		return
	}
	c := p.driverChange(f, asked)
	for _, address := range []string{f.Address, f.PF} {
		if busy := p.input.Busy[address]; busy != "" { // A change to the function or its parent is under way.
			p.addFinding(Deferred, c.Setups, busy)
			return
		}
	}
	p.addDriverChange(f, c)
	// A Bind that was cut short, as by a crash, may have left the function with no driver. Planning it again normally finishes it. If that
	// has not happened, as when the Bind is now refused, go back to the earlier driver rather than stay halfway.
	wasPlanned := p.driverWillChange[f.Address]
	bindIsStuck := binding.Unfinished && c.Action == Bind && !wasPlanned
	if bindIsStuck {
		p.takeBackIfHarmless(f, binding)
	}
}

// driverChange returns a Bind to the driver that is asked for, or a Restore if no entry asks for one. The Bind is built on the Restore,
// because it needs the same way back in case it fails.
func (p *planner) driverChange(f *host.PCIFunction, asked entries) Change {
	binding, weBoundIt := p.plan.Record.Bindings[f.Address]
	c := restoreChange(f, binding)
	if len(asked) > 0 {
		c.Action = Bind
		c.Setups = asked.setups()
		c.Driver = asked[0].driver // addDriverChange refuses entries that disagree.
	}
	if !weBoundIt {
		c.Original = p.originalDriver(f)
	}
	if f.Driver != "" && f.Driver != c.Driver { // Unbinding the present driver destroys the function's devices.
		c.Disrupts = []string{f.Address}
	}
	return c
}

// restoreChange returns the Restore that gives a function its original driver back. binding is zero if nodefit has not bound the function.
func restoreChange(f *host.PCIFunction, binding Binding) Change {
	c := Change{
		Action:   Restore,
		Setups:   binding.Setups,
		Target:   f.Address,
		Parent:   f.PF,
		Driver:   binding.Original,
		Original: binding.Original,
	}
	// The present driver is nodefit's if the last Bind asked for it (Override), or an earlier Bind did and is not yet undone (Replaced).
	hasOurDriver := f.Driver == binding.Override || slices.Contains(binding.Replaced, f.Driver)
	if hasOurDriver {
		c.FromOverride = f.Driver // Only a Bind uses this: if it fails, it goes back to this driver.
	} else if c.Driver == UsualDriver && f.Driver != "" {
		// UsualDriver asks for whichever driver the kernel picks. The function has one that nodefit did not give, so keep that.
		c.Driver = f.Driver
	}
	return c
}

// originalDriver returns the driver that a function would have without any HostSetup. That is its present driver, except for a new VF.
// nodefit turns autoprobe off while it makes VFs, so a new VF has no driver even on a host that would have given it the usual one.
func (p *planner) originalDriver(f *host.PCIFunction) string {
	made := p.plan.Record.VFs[f.PF]
	// made.Autoprobe is the host's own setting, and made.Unfinished is true until nodefit has put it back.
	wouldHaveBeenProbed := made.Unfinished && made.Autoprobe != autoprobeOff
	if f.Driver == "" && wouldHaveBeenProbed {
		return UsualDriver
	}
	return f.Driver
}

// addDriverChange plans a change of driver, unless it has been made already or is refused.
func (p *planner) addDriverChange(f *host.PCIFunction, c Change) {
	leftAlone := f.Address + " is left alone: "
	if conflict := p.facts.desired.conflict(p.facts.desired.drivers[f.Address], f.Address); conflict != "" {
		p.addFinding(Refused, c.Setups, leftAlone+conflict)
		return
	}
	binding, weBoundIt := p.plan.Record.Bindings[f.Address]
	if weBoundIt { // The HostSetups that want the driver may have changed.
		binding.Setups = c.Setups
		p.plan.Record.Bindings[f.Address] = binding
	}
	isBoundAlready := c.Action == Bind && f.Driver == c.Driver && !binding.Unfinished
	if isBoundAlready {
		return
	}
	if r := p.refuseDriver(f, &c); r.applies() {
		p.addFinding(r.kind, c.Setups, leftAlone+r.reason)
		return
	}
	// The Bind or Restore has passed refuseDriver, so this plan removes any VFs in its way, and a missing driver may come with a module.
	vfsMustGoFirst := f.HasVFs && len(c.Disrupts) > 0
	moduleMustLoadFirst := c.Action == Bind && !slices.Contains(p.facts.drivers, c.Driver)
	c.Later = vfsMustGoFirst || moduleMustLoadFirst
	p.add(c)
}

// takeBackIfHarmless plans to undo a Bind that was cut short and cannot go on, unless the undoing would unbind a driver.
func (p *planner) takeBackIfHarmless(f *host.PCIFunction, binding Binding) {
	restore := restoreChange(f, binding)
	isHarmless := p.facts.unreadable[f.Address] == nil && (f.Driver == "" || f.Driver == restore.Driver)
	if isHarmless {
		p.add(restore)
	}
}

// refuseDriver says why a Bind or a Restore may not be made.
func (p *planner) refuseDriver(f *host.PCIFunction, c *Change) refusal {
	switch {
	case c.Action == Bind:
		return firstRefusal(p.refuseBind(f, c.Driver), p.refuseGroup(f, c.Driver))
	case len(c.Disrupts) > 0: // This Restore unbinds the present driver. refuseUndo checks that the HostSetups really no longer want it.
		return firstRefusal(p.refuseUnbind(f.Address), p.refuseForVFs(f), p.refuseUndo(p.facts.bus.ByAddress[f.PF], c.Setups))
	}
	return p.refuseUnreadable(f.Address)
}

// refuseForVFs refuses to unbind a function that has VFs, unless this plan removes them.
func (p *planner) refuseForVFs(f *host.PCIFunction) refusal {
	countChange, found := p.countChanges[f.Address]
	areRemoved := found && countChange.Count == 0
	return refuseIf(f.HasVFs && !areRemoved, "it has virtual functions")
}

// refuseBind says why a function may not be bound to a driver. It does not look at the rest of the IOMMU group, which refuseGroup does.
func (p *planner) refuseBind(f *host.PCIFunction, driver string) refusal {
	const bridgeClass, iommuClass = "06", "0806"
	_, weBoundIt := p.plan.Record.Bindings[f.Address]
	wantsVFs := p.facts.desired.counts[f.Address].wantVFs()
	return firstRefusal(
		refuseIf(strings.HasPrefix(f.Class, bridgeClass) || strings.HasPrefix(f.Class, iommuClass), "it is a bridge or an IOMMU"),
		p.refuseUnbind(f.Address),
		p.refuseForVFs(f),
		refuseIf(wantsVFs && isVFIO(driver), "it is to have virtual functions"),
		refuseIf(!weBoundIt && f.VFIO, "somebody else has bound it to "+f.Driver),
		// A missing driver is no reason to refuse while a module has yet to be loaded, since the module may bring it.
		refuseIf(!p.moduleIsPending && !slices.Contains(p.facts.drivers, driver),
			"the kernel has no driver "+driver+"; name its module in spec.modules"),
		refuseIf(isVFIO(driver) && f.IOMMUGroup == "",
			"it is in no IOMMU group: turn the IOMMU on in the firmware, and boot with intel_iommu=on on Intel"),
	)
}

// refuseGroup refuses to bind a function to VFIO if another member of its IOMMU group keeps an ordinary driver. VFIO could not use the
// group then.
func (p *planner) refuseGroup(f *host.PCIFunction, driver string) refusal {
	if !isVFIO(driver) {
		return refusal{}
	}
	for _, other := range p.facts.bus.Groups[f.IOMMUGroup] {
		if other == f {
			continue
		}
		if !leavesGroupUsable(other) && !p.willGoToVFIO(other) {
			return refusal{Refused, fmt.Sprintf("it shares IOMMU group %s with %s, which stays bound to %s",
				f.IOMMUGroup, other.Address, other.Driver)}
		}
	}
	return refusal{}
}

// leavesGroupUsable reports whether VFIO can use an IOMMU group while a member has its present driver.
func leavesGroupUsable(member *host.PCIFunction) bool {
	return member.VFIO || slices.Contains([]string{"", "pci-stub", "pcieport"}, member.Driver)
}

func (p *planner) willGoToVFIO(f *host.PCIFunction) bool {
	asked := p.facts.desired.drivers[f.Address]
	if len(asked) == 0 || asked.disagreement() != "" {
		return false
	}
	driver := asked[0].driver
	return isVFIO(driver) && !p.refuseBind(f, driver).applies()
}

// planFutureVFs plans the drivers of VFs that have yet to be made, so that the plan shows them. Their addresses are not known until then,
// so each is matched as a stand-in with an address such as 0000:3b:00.0#2, and its Bind is left to a later plan.
func (p *planner) planFutureVFs(pf *host.PCIFunction, count int) {
	for index := range count {
		vf := host.PCIFunction{
			Address: fmt.Sprint(pf.Address, "#", index), PF: pf.Address, IOMMUGroup: pf.IOMMUGroup,
			Model: host.Model{Class: pf.Class, Vendor: pf.Vendor, Device: p.facts.details[pf.Address].vfDevice},
		}
		asked := p.facts.desired.driverEntries.selecting(&vf, index)
		if len(asked) == 0 {
			continue
		}
		p.markMatched(asked) // This keeps the entries from being reported as selecting nothing.
		disagreement := asked.disagreement()
		r := firstRefusal(refuseIf(disagreement != "", disagreement), p.refuseBind(&vf, asked[0].driver))
		if r.applies() {
			p.addFinding(r.kind, asked.setups(), vf.Address+" is left alone: "+r.reason)
		} else {
			p.add(Change{
				Action: Bind, Setups: asked.setups(), Target: vf.Address, Parent: pf.Address, Driver: asked[0].driver, Later: true,
			})
		}
	}
}

// isVFIO is true for vfio-pci and for its variants, such as mlx5_vfio_pci. It goes by the name, which is all that is known before a
// driver is bound. For a bound driver, use [host.PCIFunction.VFIO].
func isVFIO(driver string) bool { return strings.Contains(driver, "vfio") }
