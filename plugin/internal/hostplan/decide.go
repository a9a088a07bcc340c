package hostplan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// planner builds one plan.
type planner struct {
	*facts
	Input
	plan Plan
	// loading is true if a module is yet to be loaded, which may bring drivers.
	loading bool
	// recounted maps a physical function's address to its planned SetCount.
	recounted map[string]Change
	// rebound lists the functions with a planned Bind or Restore.
	rebound map[string]bool
	// matched lists the entries that select something, now or once VFs are made.
	matched map[*entry]bool
}

// decide is the pure part of [For].
func decide(h *facts, in Input) Plan {
	p := planner{facts: h, Input: in, recounted: map[string]Change{}, rebound: map[string]bool{}, matched: map[*entry]bool{}}
	p.plan.Loans = p.nextLoans()
	p.plan.Record = in.Record.Clone()
	p.plan.Used.Links = p.stillUsed(h.used.Links, in.Used.Links)
	p.plan.Used.Disks = p.stillUsed(h.used.Disks, in.Used.Disks)
	p.plan.Names = h.names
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

// stillUsed merges what the host uses the selected functions for now with what it used them for in earlier plans. Each map gives the
// use by PCI address. An earlier use counts even if it has ended.
func (p *planner) stillUsed(now, earlier map[string]string) map[string]string {
	const lapsed = "; it no longer does, but that counts until a HostSetup is edited"
	uses := map[string]string{}
	for address, use := range earlier {
		uses[address] = strings.TrimSuffix(use, lapsed) + lapsed
	}
	for address, use := range now {
		if _, concerned := p.details[address]; concerned || earlier[address] != "" {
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
	for i := range p.bus.Functions {
		p.planCount(&p.bus.Functions[i])
	}
	for i := range p.bus.Functions {
		p.planDriver(&p.bus.Functions[i])
	}
	for i := range p.bus.Functions {
		p.planFinish(&p.bus.Functions[i])
	}
	// The links are planned last, but their changes go first: some drivers make no VFs while the link is down, and a new MTU would
	// reset the new VFs.
	others := p.plan.Changes
	p.plan.Changes = nil
	for i := range p.bus.Functions {
		p.planLinks(&p.bus.Functions[i])
	}
	p.plan.Changes = append(p.plan.Changes, others...)
	for i := range p.plan.Changes {
		// A function with no VFs gets its driver first, since only its driver can make them.
		c := &p.plan.Changes[i]
		makesFirstVFs := c.Action == SetCount && c.FromCount == 0
		if makesFirstVFs && p.rebound[c.Target] {
			c.Later = true
		}
	}
	if len(p.Busy) == 0 { // A change that is under way may yet bring what an entry selects.
		p.noteUnmatched()
	}
}

func (p *planner) markMatched(list entries) {
	for _, e := range list {
		p.matched[e] = true
	}
}

// noteUnmatched adds a finding for each entry that selects nothing.
func (p *planner) noteUnmatched() {
	for _, asked := range p.desired.counts {
		p.markMatched(asked)
	}
	for _, asked := range p.desired.drivers {
		p.markMatched(asked)
	}
	for _, e := range p.desired.all {
		if p.matched[e] {
			continue
		}
		switch {
		case len(p.unreadable) > 0:
			address := slices.Sorted(maps.Keys(p.unreadable))[0]
			r := cannotTell(e.field+" may select "+address+", which cannot be read: ", p.unreadable[address])
			p.addFinding(r.kind, []string{e.setup}, r.reason)
		case e.driver == "":
			p.addFinding(Note, []string{e.setup}, e.field+" selects no function that can have VFs")
		default:
			p.addFinding(Note, []string{e.setup}, e.field+" selects no function")
		}
	}
}

// canCompare reports whether a function can be compared with its record now. It cannot while it is unreadable, or while it
// or its parent is being changed.
func (p *planner) canCompare(address string) bool {
	if p.Busy[address] != "" || p.unreadable[address] != nil {
		return false
	}
	f := p.bus.ByAddress[address]
	return f == nil || p.Busy[f.PF] == ""
}

// dropStaleRecords forgets the functions that are gone, and those that somebody else has changed since.
func (p *planner) dropStaleRecords() {
	for address, made := range p.plan.Record.VFs {
		f := p.bus.ByAddress[address]
		if p.canCompare(address) && (f == nil || made.isOverFor(f)) {
			delete(p.plan.Record.VFs, address)
		}
	}
	for address, binding := range p.plan.Record.Bindings {
		isGone := p.bus.ByAddress[address] == nil
		isOverridden := !binding.Unfinished && p.details[address].override != binding.Override
		if p.canCompare(address) && (isGone || isOverridden) {
			delete(p.plan.Record.Bindings, address)
		}
	}
}

// isOverFor reports whether the VFs have been removed again, or somebody else has changed their number.
func (made MadeVFs) isOverFor(f *host.PCIFunction) bool {
	return !made.Unfinished && (made.Count == 0 || len(f.VFs) != made.Count)
}

// addFinding adds a finding for each of some HostSetups.
func (p *planner) addFinding(kind Kind, setups []string, text string) {
	for _, name := range setups {
		p.plan.Findings = append(p.plan.Findings, Finding{kind, name, text})
	}
}

// add plans a change, unless it is suspended.
func (p *planner) add(c Change) {
	if reason := p.Suspended[c.Key()]; reason != "" {
		p.addFinding(Suspended, c.Setups, reason)
		return
	}
	for _, address := range c.Disrupts {
		// A change must wait while a pod has the function's link, or a link that is stacked on it. A stacked link survives a mere reset.
		onlyResets := address == c.Target && (c.Action == SetCount || c.Action == SetMTU)
		breaksStackedLink := p.stacked[address] && !onlyResets
		if p.details[address].linkAbsent || breaksStackedLink {
			c.Absent = append(c.Absent, address)
		}
	}
	switch c.Action {
	case Load:
		p.loading = true
	case SetCount:
		p.recounted[c.Target] = c
	case Bind, Restore:
		p.rebound[c.Target] = true
	case Finish, SetUp, SetDown, SetMTU:
	}
	p.plan.Changes = append(p.plan.Changes, c)
}
