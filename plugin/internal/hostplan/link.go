package hostplan

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file plans the network interfaces ("links") of an SR-IOV physical function and of its virtual functions (VFs). It sets the parent's
// link up, and gives the links the MTU that a HostSetup asks for. The plan's record keeps the earlier settings, in Raised and MTUs, so that
// they can be put back once no HostSetup asks for the change.
//
// Throughout, asked are the entries of spec.virtualFunctions that select the physical function. Two maps are by PCI address, and give ""
// for "no": p.input.Busy describes a change that is under way, and p.plan.Used.Links says why the host depends on the function's link.
// A change to a link that the host depends on needs allowUplink in the HostSetup.

// linkState is how the links of one function are set. A few functions have several ports, which are treated alike.
type linkState struct {
	// dirs are the links' directories in sysfs. Representors, which stand for other functions in the card's switch, are left out.
	dirs []string
	// down is true if all the links are administratively down.
	down     bool
	mtu      int
	acceptRA string // the sysctl accept_ra, which lets a link take addresses and routes from IPv6 routers
}

// planLinks plans the links of a physical function, and then those of its VFs.
func (p *planner) planLinks(f *host.PCIFunction) {
	asked := p.facts.desired.counts[f.Address]
	if f.TotalVFs == "" || // The function has no SR-IOV.
		p.facts.desired.conflict(asked, f.Address) != "" { // planCount reports the conflict.
		return
	}
	count := 0
	if len(asked) > 0 {
		count = asked[0].count
	}
	if p.awaitsCount(f, count) {
		return
	}
	mtu, disagreement := asked.mtu()
	p.planUp(f, asked, count > 0)
	if disagreement != "" {
		p.addFinding(Refused, asked.setups(), "the MTU of "+f.Address+" is left alone: "+disagreement)
		return
	}
	// A VF gets its MTU only after the parent, since some drivers let no VF exceed the parent's. A VF that is about to be replaced, or to
	// change its driver, will not keep its present link, and is left to a later plan.
	parentHasMTU := p.planMTU(f, asked, mtu)
	_, vfsWillBeReplaced := p.countChanges[f.Address]
	if !parentHasMTU || vfsWillBeReplaced {
		return
	}
	for _, address := range vfsOf(f) {
		if vf := p.facts.bus.ByAddress[address]; vf != nil && !p.driverWillChange[address] {
			p.planMTU(vf, asked, mtu)
		}
	}
}

// awaitsCount reports whether a function's links must stay as they are until it has the wanted number of VFs. While the number is wrong:
//   - If its change is refused or deferred, the links wait too, since their settings go with that number.
//   - If this plan removes all VFs, the links wait, and are restored afterwards.
//   - If this plan makes VFs, the links go first. Some drivers make no VFs on a link that is down, and a new MTU would reset the VFs.
func (p *planner) awaitsCount(f *host.PCIFunction, count int) bool {
	_, vfsAreOurs := p.plan.Record.VFs[f.Address]
	isManaged := vfsAreOurs || len(p.facts.desired.counts[f.Address]) > 0
	if !isManaged || len(f.VFs) == count {
		return false
	}
	_, isPlanned := p.countChanges[f.Address]
	return !isPlanned || count <= 0
}

// planUp sets a physical function's link up if VFs are wanted, since they carry no traffic otherwise. If none are wanted, it puts a
// link that nodefit has raised back down.
func (p *planner) planUp(f *host.PCIFunction, asked entries, wantsVFs bool) {
	if len(p.facts.links[f.Address].dirs) == 0 || p.input.Busy[f.Address] != "" {
		return
	}
	if wantsVFs {
		p.raiseLink(f, asked)
	} else if raised, weRaisedIt := p.plan.Record.Raised[f.Address]; weRaisedIt {
		p.lowerLink(f, raised)
	}
}

// raiseLink plans a SetUp, unless the link is up already.
func (p *planner) raiseLink(f *host.PCIFunction, asked entries) {
	links := p.facts.links[f.Address]
	raised, weRaisedIt := p.plan.Record.Raised[f.Address]
	if !links.down {
		if weRaisedIt { // The HostSetups that want it up may have changed.
			p.plan.Record.Raised[f.Address] = Raised{Setups: asked.setups(), AcceptRA: raised.AcceptRA}
		}
		return
	}
	c := Change{Action: SetUp, Setups: asked.setups(), Target: f.Address, Links: links.dirs, AcceptRA: links.acceptRA}
	if weRaisedIt { // An earlier SetUp may have turned accept_ra off, so only the record knows the host's own value.
		c.AcceptRA = raised.AcceptRA
	}
	c.AllowUplink = asked.allowUplink() // The host may keep a link that it uses down on purpose, as with a member of a bond.
	// Once up, the link could take an address and a default route from an IPv6 router. Only a link that the host uses may do that.
	c.IgnoreRouters = p.plan.Used.Links[f.Address] == ""
	p.addUnlessUsed(c, "the link of "+f.Address+" stays down: ")
}

// lowerLink plans the SetDown that undoes a SetUp. A link that the host has come to use stays up.
func (p *planner) lowerLink(f *host.PCIFunction, raised Raised) {
	links := p.facts.links[f.Address]
	hostUsesIt := p.plan.Used.Links[f.Address] != ""
	isAsBefore := links.down && links.acceptRA == raised.AcceptRA
	if hostUsesIt || isAsBefore {
		delete(p.plan.Record.Raised, f.Address)
		return
	}
	c := Change{Action: SetDown, Setups: raised.Setups, Target: f.Address, Links: links.dirs, AcceptRA: raised.AcceptRA}
	c.Disrupts = append(vfsOf(f), f.Address)
	p.addUnlessUsed(c, "the link of "+f.Address+" stays up: ")
}

// mtu returns the MTU that the entries ask for, or 0 if they set none. If two of them ask for different MTUs, disagreement says which.
func (list entries) mtu() (mtu int, disagreement string) {
	var first *entry
	for _, e := range list {
		if e.mtu == 0 {
			continue
		}
		if first != nil && e.mtu != mtu {
			return 0, fmt.Sprintf("%s of %s asks for %d, but %s of %s for %d", first.field, first.setup, mtu, e.field, e.setup, e.mtu)
		}
		first, mtu = e, e.mtu
	}
	return mtu, ""
}

// planMTU gives a function's links an MTU, or restores their original MTU if mtu is 0. It returns false while the MTU has yet to change.
//
// Only nodefit's own change is undone. If nodefit has turned 1500 into 9000, and somebody has since set 4000, then 4000 stays.
func (p *planner) planMTU(f *host.PCIFunction, asked entries, mtu int) (settled bool) {
	links := p.facts.links[f.Address]
	recorded, weChangedIt := p.plan.Record.MTUs[f.Address]
	isUndo := mtu == 0
	nothingToUndo := isUndo && !weChangedIt
	if len(links.dirs) == 0 || nothingToUndo {
		return true
	}
	// c starts as the undo, from the record. A wanted MTU then replaces the record's values.
	c := Change{
		Action:  SetMTU,
		Setups:  recorded.Setups,
		Target:  f.Address,
		Parent:  f.PF,
		Links:   links.dirs,
		MTU:     recorded.Original,
		FromMTU: links.mtu,
	}
	if !isUndo {
		c.Setups, c.MTU = asked.setups(), mtu
	}
	// A new MTU may reset a physical function, and a VF that is in a pod could not follow. Disrupts makes the change wait for the holders.
	if f.PF == "" { // f has no parent, so it is the physical function.
		c.Disrupts = append(vfsOf(f), f.Address)
		// The HostSetup may be gone by the time of the undo, so the record keeps its permission.
		c.AllowUplink = asked.allowUplink() || (isUndo && recorded.AllowUplink)
	}
	// Given lists the MTUs that nodefit may have set.
	hasOurMTU := links.mtu != recorded.Original && slices.Contains(recorded.Given, links.mtu)
	switch {
	case p.input.Busy[f.Address] != "": // Another change to the function is under way, so plan nothing.
		return links.mtu == c.MTU
	case isUndo && !hasOurMTU: // The original MTU is back, or somebody else has set another.
		delete(p.plan.Record.MTUs, f.Address)
	case links.mtu != c.MTU:
		p.addUnlessUsed(c, "the MTU of "+f.Address+" is left alone: ")
		return false
	case weChangedIt: // The MTU is right, so only the record needs an update.
		recorded.Setups = c.Setups
		recorded.AllowUplink = recorded.AllowUplink || c.AllowUplink
		p.plan.Record.MTUs[f.Address] = recorded
	}
	return true
}

// addUnlessUsed plans a change to links, unless the host depends on one of them. It also refuses if a failed read leaves that open, even
// with allowUplink. prefix starts the refusal's text.
func (p *planner) addUnlessUsed(c Change, prefix string) {
	refusals := []refusal{p.refuseUnreadable(c.Target), refuseIfUnknown("", p.facts.unknownUse)}
	if !c.AllowUplink {
		for _, address := range append([]string{c.Target}, c.Disrupts...) {
			refusals = append(refusals, refuseAsProtected(p.plan.Used.Links[address]))
		}
	}
	if r := firstRefusal(refusals...); r.applies() {
		p.addFinding(r.kind, c.Setups, prefix+r.reason)
		return
	}
	p.add(c)
}

// dropStaleLinks takes out of the record the links that have gone with their function or its driver.
func (p *planner) dropStaleLinks() {
	for address := range p.plan.Record.Raised {
		if p.hasLostLinks(address) {
			delete(p.plan.Record.Raised, address)
		}
	}
	for address := range p.plan.Record.MTUs {
		if p.hasLostLinks(address) {
			delete(p.plan.Record.MTUs, address)
		}
	}
}

// hasLostLinks reports whether a function is known to have no link any more.
func (p *planner) hasLostLinks(address string) bool {
	if !p.canCompare(address) { // The function is unreadable, or it or its parent is being changed.
		return false
	}
	f := p.facts.bus.ByAddress[address]
	// linkAbsent means that the link is in another network namespace, such as a pod's. It will be back, so it is not lost.
	return f == nil || (len(f.Links) == 0 && !p.facts.details[address].linkAbsent)
}

// readLinks reads how a function's links are set. It reads no attribute that takes the function's lock in the kernel, so it cannot hang
// while a change is under way.
func readLinks(root host.Root, f *host.PCIFunction) (s linkState) {
	reader := root.Reader()
	for _, link := range f.Links {
		dir := root.Link("/sys/class/net/" + link.Name)
		mtu, found := reader.Number(dir + "/mtu")
		stillBelongs := found && strings.HasPrefix(dir, f.SysPath+"/") // The link may just have been renamed.
		if link.Representor || !stillBelongs {
			continue
		}
		flags, err := LinkFlags(reader, dir)
		down := err == nil && flags&unix.IFF_UP == 0
		if isFirst := len(s.dirs) == 0; isFirst {
			s = linkState{down: down, acceptRA: reader.Optional(AcceptRAPath(link.Name))}
		}
		s.dirs = append(s.dirs, dir)
		s.down = s.down && down
		s.mtu = mtu
	}
	return s
}

// AcceptRAPath returns the setting that lets a link take addresses and routes from IPv6 routers.
func AcceptRAPath(link string) string { return "/proc/sys/net/ipv6/conf/" + link + "/accept_ra" }

// LinkFlags returns the IFF_ flags of the link at a sysfs directory.
func LinkFlags(r host.Reader, dir string) (uint64, error) {
	return strconv.ParseUint(r.Optional(dir+"/flags"), 0, 32)
}
