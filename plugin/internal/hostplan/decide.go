package hostplan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file is the outline of planning: it compares a snapshot of the host with the HostSetups. It uses these words:
//   - A function is a PCI function, a VF is an SR-IOV virtual function, and a link is a network interface.
//   - An entry is one item of a HostSetup's spec.virtualFunctions or spec.drivers.
//   - The record lists what nodefit has changed on the host, so that it can be undone.

// planner builds one plan, from a snapshot of the host (facts) and from the HostSetups and earlier changes (input).
type planner struct {
	facts *facts
	input Input
	plan  Plan
	// moduleIsPending is true if the plan loads a module, which may bring drivers.
	moduleIsPending bool
	// countChanges maps a physical function's address to the planned change of its number of VFs.
	countChanges map[string]Change
	// driverWillChange has the addresses of the functions with a planned Bind or Restore.
	driverWillChange map[string]bool
	// matched lists the entries that select something, now or once VFs are made.
	matched map[*entry]bool
}

// decide works out the plan from a snapshot of the host. It reads nothing itself.
func decide(h *facts, in Input) Plan {
	p := planner{
		facts:            h,
		input:            in,
		countChanges:     map[string]Change{},
		driverWillChange: map[string]bool{},
		matched:          map[*entry]bool{},
	}
	// The caller keeps Loans, Record, Used and Names, and passes them in again for the next plan.
	p.plan.Loans = p.nextLoans() // the disks that have gone to pods along with their controller
	p.plan.Record = in.Record.Clone()
	p.plan.Used.Links = p.mergeUses(h.used.Links, in.Used.Links)
	p.plan.Used.Disks = p.mergeUses(h.used.Disks, in.Used.Disks)
	p.plan.Names = h.names // the function that each link name in a selector stands for

	p.planModules()
	if h.busProblem == "" {
		p.planFunctions()
	} else {
		affected := append(in.Record.Setups(), h.desired.all.setups()...)
		slices.Sort(affected)
		p.addFinding(Protected, slices.Compact(affected), "no function is changed, since the PCI bus cannot be read: "+h.busProblem)
	}
	slices.SortStableFunc(p.plan.Findings, func(a, b Finding) int { return cmp.Compare(a.Kind, b.Kind) })
	return p.plan
}

// mergeUses returns the functions that no change may touch because the host uses them. Each map says, by PCI address, what the host uses a
// function for. A use that an earlier plan saw still counts after it has ended, since a link may be without its IP address for a while.
// The caller forgets the earlier uses when a HostSetup is edited.
func (p *planner) mergeUses(now, earlier map[string]string) map[string]string {
	const lapsed = "; it no longer does, but that counts until a HostSetup is edited"
	uses := map[string]string{}
	for address, use := range earlier {
		uses[address] = strings.TrimSuffix(use, lapsed) + lapsed
	}
	for address, use := range now {
		// A new use matters only if a plan may change the function: details has those that a HostSetup selects or has changed, and their
		// VFs. An earlier use that still goes on is always renewed, so that it is not described as lapsed.
		if _, mayBeChanged := p.facts.details[address]; mayBeChanged || earlier[address] != "" {
			uses[address] = use
		}
	}
	return uses
}

// planFunctions plans every change to the PCI functions. It makes one pass for each kind of change, since a pass depends on what the
// passes before it have planned.
func (p *planner) planFunctions() {
	p.dropStaleRecords()
	p.dropStaleLinks()
	for i := range p.facts.bus.Functions {
		p.planCount(&p.facts.bus.Functions[i])
	}
	for i := range p.facts.bus.Functions {
		p.planDriver(&p.facts.bus.Functions[i])
	}
	for i := range p.facts.bus.Functions {
		p.planFinish(&p.facts.bus.Functions[i]) // This gives new VFs their usual driver, unless they are meant for another.
	}
	// The links are planned last, but their changes go first: some drivers make no VFs while the link is down, and a new MTU would
	// reset the new VFs.
	otherChanges := p.plan.Changes
	p.plan.Changes = nil
	for i := range p.facts.bus.Functions {
		p.planLinks(&p.facts.bus.Functions[i])
	}
	p.plan.Changes = append(p.plan.Changes, otherChanges...)
	for i := range p.plan.Changes {
		// Only a function's driver can make VFs. So if that driver is about to change, the first VFs wait for the next plan.
		c := &p.plan.Changes[i]
		makesFirstVFs := c.Action == SetCount && c.FromCount == 0
		if makesFirstVFs && p.driverWillChange[c.Target] {
			c.Later = true
		}
	}
	if len(p.input.Busy) == 0 { // Busy lists the changes that are under way. One of them may yet bring what an entry selects.
		p.noteUnmatched()
	}
}

// dropStaleRecords takes out of the record the functions that are gone, and those that somebody else has changed since nodefit did. No plan
// will then try to undo nodefit's change.
func (p *planner) dropStaleRecords() {
	for address, made := range p.plan.Record.VFs {
		f := p.facts.bus.ByAddress[address]
		if p.canCompare(address) && (f == nil || made.isStaleFor(f)) {
			delete(p.plan.Record.VFs, address)
		}
	}
	for address, binding := range p.plan.Record.Bindings {
		isGone := p.facts.bus.ByAddress[address] == nil
		// nodefit binds a driver by setting driver_override in sysfs. While its change is unfinished, that may have either value.
		isChangedByOthers := !binding.Unfinished && p.facts.details[address].override != binding.Override
		if p.canCompare(address) && (isGone || isChangedByOthers) {
			delete(p.plan.Record.Bindings, address)
		}
	}
}

// isStaleFor reports whether the record of a function's VFs no longer applies: nodefit has removed the VFs again (a Count of 0), or
// somebody else has changed their number. While nodefit's own change is unfinished, the numbers are expected to differ.
func (made MadeVFs) isStaleFor(f *host.PCIFunction) bool {
	return !made.Unfinished && (made.Count == 0 || len(f.VFs) != made.Count)
}

// canCompare reports whether a function's present state can be compared with the record of what nodefit did to it. The answer is no while
// the function is unreadable, or while the function or its parent is being changed.
func (p *planner) canCompare(address string) bool {
	if p.input.Busy[address] != "" || p.facts.unreadable[address] != nil {
		return false
	}
	f := p.facts.bus.ByAddress[address]
	return f == nil || p.input.Busy[f.PF] == ""
}

// noteUnmatched adds a finding for each entry that selects nothing. desired.counts and desired.drivers list, for each function, the entries
// that select it.
func (p *planner) noteUnmatched() {
	for _, asked := range p.facts.desired.counts {
		p.markMatched(asked)
	}
	for _, asked := range p.facts.desired.drivers {
		p.markMatched(asked)
	}
	for _, e := range p.facts.desired.all {
		if p.matched[e] {
			continue
		}
		switch {
		case len(p.facts.unreadable) > 0:
			address := slices.Sorted(maps.Keys(p.facts.unreadable))[0]
			r := refuseIfUnknown(e.field+" may select "+address+", which cannot be read: ", p.facts.unreadable[address])
			p.addFinding(r.kind, []string{e.setup}, r.reason)
		case e.driver == "": // The entry is from spec.virtualFunctions.
			p.addFinding(Note, []string{e.setup}, e.field+" selects no function that can have VFs")
		default:
			p.addFinding(Note, []string{e.setup}, e.field+" selects no function")
		}
	}
}

func (p *planner) markMatched(list entries) {
	for _, e := range list {
		p.matched[e] = true
	}
}

// addFinding tells each of the named HostSetups why a part of it leads to no change.
func (p *planner) addFinding(kind Kind, setups []string, text string) {
	for _, name := range setups {
		p.plan.Findings = append(p.plan.Findings, Finding{kind, name, text})
	}
}

// add puts a change in the plan, and notes it for the later passes. A change that may not be tried now, as after repeated failures, becomes
// a finding instead.
func (p *planner) add(c Change) {
	if reason := p.input.Suspended[c.Key()]; reason != "" {
		p.addFinding(Suspended, c.Setups, reason)
		return
	}
	// Disrupts has the functions that the change destroys or resets. Absent gets those of them whose link a pod uses, and the change waits
	// for these. A pod uses a link in one of two ways:
	//   - The link itself is in the pod's network namespace (linkAbsent). Any disruption harms that pod.
	//   - The pod has a link of its own, such as a macvlan, stacked on it. That survives a reset, but not the loss of the link below.
	for _, address := range c.Disrupts {
		onlyResets := address == c.Target && (c.Action == SetCount || c.Action == SetMTU)
		breaksStackedLink := p.facts.stacked[address] && !onlyResets
		if p.facts.details[address].linkAbsent || breaksStackedLink {
			c.Absent = append(c.Absent, address)
		}
	}
	switch c.Action {
	case Load:
		p.moduleIsPending = true
	case SetCount:
		p.countChanges[c.Target] = c
	case Bind, Restore:
		p.driverWillChange[c.Target] = true
	case Finish, SetUp, SetDown, SetMTU:
	}
	p.plan.Changes = append(p.plan.Changes, c)
}
