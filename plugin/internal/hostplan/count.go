package hostplan

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file plans how many SR-IOV virtual functions (VFs) a PCI function has. The function gets its VFs in three changes:
//  1. SetCount makes the VFs with autoprobe off. Autoprobe (sriov_drivers_autoprobe) has the kernel give each new VF its usual driver.
//  2. Bind gives another driver, such as vfio-pci, to the VFs that are meant for one. driver.go plans that.
//  3. Finish puts the host's own autoprobe setting back and, if that is on, gives the other VFs their usual driver.

// autoprobeOff is the value of sriov_drivers_autoprobe that leaves new VFs without a driver.
const autoprobeOff = "0"

// planCount plans the number of a function's VFs, from the entries of spec.virtualFunctions that select the function. If there is no such
// entry, it plans to remove the VFs that nodefit made.
func (p *planner) planCount(f *host.PCIFunction) {
	requests := p.facts.desired.counts[f.Address]
	made, weMadeThem := p.plan.Record.VFs[f.Address]
	if len(requests) == 0 && !weMadeThem {
		return
	}
	c := p.countChange(f, requests, made)
	leftAlone := "the VFs of " + f.Address + " are left alone: "
	if conflict := p.facts.desired.conflict(requests, f.Address); conflict != "" {
		p.addFinding(Refused, c.Setups, leftAlone+conflict)
		return
	}
	if weMadeThem {
		p.recordWhoWantsVFs(made, &c)
	}

	// The present number proves nothing while a change is under way on the function itself, since that change may yet alter it.
	countIsSettled := p.input.Busy[f.Address] == ""
	if countIsSettled && c.Count == c.FromCount {
		return
	}
	if busy := p.busyIn(f); busy != "" { // A new number destroys the VFs, so it waits for changes to them as well as to the function.
		p.addFinding(Deferred, c.Setups, busy)
		return
	}
	if r := p.refuseCount(f, &c, weMadeThem); r.applies() {
		p.addFinding(r.kind, c.Setups, leftAlone+r.reason)
		return
	}
	p.add(c)
}

// countChange returns the change to the number of VFs that the requests ask for. With no requests, the change removes the VFs that nodefit
// made. made is the record of those VFs, and is zero if nodefit has made none.
func (p *planner) countChange(f *host.PCIFunction, requests entries, made MadeVFs) Change {
	c := Change{
		Action:      SetCount,
		Setups:      made.Setups,
		Target:      f.Address,
		FromCount:   len(f.VFs),
		Autoprobe:   p.facts.details[f.Address].autoprobe,
		AllowUplink: made.AllowUplink,
		Disrupts:    append(vfsOf(f), f.Address),
	}
	if made.Unfinished { // Autoprobe is still off from an earlier SetCount, so only the record knows the host's own setting.
		c.Autoprobe = made.Autoprobe
	}
	if len(requests) > 0 {
		c.Setups = requests.setups()
		c.Count = requests[0].count // planCount refuses requests that disagree.
		c.AllowUplink = requests.allowUplink()
	}
	return c
}

// recordWhoWantsVFs notes in the record which HostSetups want the VFs now. Another HostSetup may take them over with the same number, and
// then no SetCount updates the record. AllowUplink stays true once it is set, so that VFs which were allowed can also be removed.
func (p *planner) recordWhoWantsVFs(made MadeVFs, c *Change) {
	made.Setups = c.Setups
	made.AllowUplink = made.AllowUplink || c.AllowUplink
	p.plan.Record.VFs[c.Target] = made
}

// refuseCount says why a function's number of VFs may not be changed. weMadeThem is true if nodefit made the present VFs.
func (p *planner) refuseCount(f *host.PCIFunction, c *Change, weMadeThem bool) refusal {
	// Used.Links says why the host depends on a function's network link.
	if whyInUse := p.plan.Used.Links[f.Address]; whyInUse != "" && !c.AllowUplink {
		return refuseAsProtected(whyInUse + "; a change may reset that link, so it needs allowUplink")
	}
	if isUndo := len(p.facts.desired.counts[f.Address]) == 0; isUndo {
		// A HostSetup that selects by a link's name may still want the VFs, and miss the function only because that link is away.
		if r := p.refuseUndo(f, c.Setups); r.applies() {
			return r
		}
	}
	total, _ := strconv.Atoi(f.TotalVFs) // A value that is not a number allows no VFs.
	return firstRefusal(
		p.refuseIfIndispensable(f.Address),
		refuseIf(c.FromCount > 0 && !weMadeThem, fmt.Sprintf("it has %d that somebody else made", c.FromCount)),
		refuseIf(c.Count > total, fmt.Sprintf("it can have at most %d; that limit may be a setting of its firmware", total)),
		p.refuseForDriver(f, c.Count),
		p.refuseToDestroyVFs(f),
	)
}

// refuseForDriver refuses to make VFs on a function with no driver or a VFIO driver, since only an ordinary driver can make them. It makes
// two exceptions for a driver that is about to change: a HostSetup asks for an ordinary one, or nodefit's own VFIO binding is being undone.
func (p *planner) refuseForDriver(f *host.PCIFunction, count int) refusal {
	requests := p.facts.desired.drivers[f.Address]
	getsOrdinaryDriver := len(requests) > 0 && !isVFIO(requests[0].driver)
	if count == 0 || getsOrdinaryDriver {
		return refusal{}
	}
	if f.Driver == "" {
		return refusal{Refused, "it has no driver"}
	}
	_, isOurBinding := p.plan.Record.Bindings[f.Address]
	willBeRestored := isOurBinding && len(requests) == 0 // nodefit bound it, nothing asks for that now, and so its old driver returns.
	return refuseIf(f.VFIO && !willBeRestored, "it is bound to "+f.Driver)
}

// refuseToDestroyVFs refuses a new number of VFs if one of the present VFs may not lose its driver.
func (p *planner) refuseToDestroyVFs(f *host.PCIFunction) refusal {
	for _, vf := range vfsOf(f) {
		if r := p.refuseUnbind(vf); r.applies() {
			return refusal{r.kind, vf + " would be destroyed, and " + r.reason}
		}
	}
	return refusal{}
}

// planFinish plans the Finish that follows a SetCount. It must run after planCount and planDriver, since it gives way to their changes.
// If another SetCount is planned, the present VFs are about to go, and get no Finish. If a driver is about to change, the Finish is marked
// Later: the plan lists it, but only a later plan starts it.
func (p *planner) planFinish(f *host.PCIFunction) {
	made := p.plan.Record.VFs[f.Address]
	_, countWillChange := p.countChanges[f.Address]
	awaitsFinish := made.Unfinished && !countWillChange
	if !awaitsFinish || p.input.Busy[f.Address] != "" {
		return
	}
	// Wait until the function and all its VFs can be read. Finish is made only once, and would otherwise record a wrong count or leave an
	// unreadable VF without a driver.
	for _, address := range withVFs(f) {
		if r := refuseIfUnknown(address+" cannot be read: ", p.facts.unreadable[address]); r.applies() {
			p.addFinding(r.kind, made.Setups, "the VFs of "+f.Address+" do not get their drivers yet: "+r.reason)
			return
		}
	}
	finish := Change{Action: Finish, Setups: made.Setups, Target: f.Address, Count: len(f.VFs), Autoprobe: made.Autoprobe}
	hostProbesVFs := made.Autoprobe != autoprobeOff                   // The host would have given each new VF its usual driver.
	finish.Later = p.busyIn(f) != "" || p.driverWillChange[f.Address] // A function takes one change at a time.
	for _, address := range vfsOf(f) {
		if vf := p.facts.bus.ByAddress[address]; vf == nil || vf.Driver != "" {
			continue
		}
		if p.driverWillChange[address] { // The VF's Bind or Restore goes first.
			finish.Later = true
		} else if hostProbesVFs {
			finish.Probe = append(finish.Probe, address)
		}
	}
	p.add(finish)
}

// busyIn describes a change that is under way on a function or on one of its VFs, or returns "".
func (p *planner) busyIn(f *host.PCIFunction) string {
	for _, address := range withVFs(f) {
		if busy := p.input.Busy[address]; busy != "" {
			return busy
		}
	}
	return ""
}

// vfsOf returns the addresses of a function's VFs, in order.
func vfsOf(f *host.PCIFunction) []string { return slices.Sorted(maps.Values(f.VFs)) }

// withVFs returns the address of a function, and then those of its VFs.
func withVFs(f *host.PCIFunction) []string { return append([]string{f.Address}, vfsOf(f)...) }
