package hostplan

import (
	"errors"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// This file has the checks that keep a plan from harming the host, such as by unbinding the PCI function behind its uplink or its root
// disk. Each check returns a refusal, and callers combine checks with firstRefusal. A link is a network interface.

// refusal is a reason to leave a function alone. The zero refusal is none.
type refusal struct {
	kind   Kind
	reason string
}

func (r refusal) applies() bool { return r.reason != "" }

// firstRefusal returns the first of some refusals that applies.
func firstRefusal(refusals ...refusal) refusal {
	for _, r := range refusals {
		if r.applies() {
			return r
		}
	}
	return refusal{}
}

func refuseIf(condition bool, reason string) refusal {
	if condition {
		return refusal{Refused, reason}
	}
	return refusal{}
}

// refuseAsProtected is the refusal to touch something that the host depends on, or none for an empty reason.
func refuseAsProtected(reason string) refusal {
	if reason != "" {
		return refusal{Protected, reason}
	}
	return refusal{}
}

// refuseIfUnknown is the refusal for a read that has failed, or none for a nil error.
//
// A read that is only slow gives the kind Deferred, with which the node keeps its turn in a roll-out. Any other kind would give that turn
// to another node, and this node would then make the change out of turn when the read returned.
func refuseIfUnknown(prefix string, err error) refusal {
	switch {
	case err == nil:
		return refusal{}
	case errors.Is(err, host.ErrHung):
		return refusal{Deferred, prefix + err.Error()}
	}
	return refuseAsProtected(prefix + err.Error())
}

// refuseUnbind says why a function may not lose its driver.
func (p *planner) refuseUnbind(address string) refusal {
	_, weBoundIt := p.plan.Record.Bindings[address]
	override := p.facts.details[address].override
	return firstRefusal(
		refuseAsProtected(p.plan.Used.Links[address]), // This says what the host needs the function's link for, or is "".
		p.refuseIfIndispensable(address),
		p.refuseForData(address),
		refuseIf(p.facts.mdevs[address] != "", "it has the mediated device "+p.facts.mdevs[address]),
		refuseIf(!weBoundIt && override != "", "somebody else has set its driver_override to "+override),
	)
}

// refuseIfIndispensable refuses to touch a function that has the boot display or a disk that the host uses, or whose use cannot be read. It
// does not check the function's links, since a HostSetup's allowUplink can override that check.
func (p *planner) refuseIfIndispensable(address string) refusal {
	if p.facts.details[address].bootDisplay {
		return refuseAsProtected("it is the boot display")
	}
	return firstRefusal(
		p.refuseUnreadable(address),
		refuseAsProtected(p.plan.Used.Disks[address]), // This says what the host needs a disk behind the function for, or is "".
		refuseIfUnknown("", p.facts.unknownUse),       // A failed read leaves open which functions the host depends on.
	)
}

func (p *planner) refuseUnreadable(address string) refusal {
	return refuseIfUnknown("it counts as in use, since it cannot be read: ", p.facts.unreadable[address])
}

// refuseUndo refuses to undo the work of the named HostSetups on a network card's physical function (pf), or on its VFs, while they may
// still want that work. A selector that names a link, such as eth0, selects nothing while the link is in a pod or is being made anew by its
// driver. So a pf with no link may be the one that such a selector means. pf may be nil.
func (p *planner) refuseUndo(pf *host.PCIFunction, setups []string) refusal {
	if pf == nil || !pf.IsNetwork() || len(pf.Links) > 0 {
		return refusal{}
	}
	for _, entry := range p.facts.desired.all { // Each is one entry of a HostSetup's spec, with a selector.
		if entry.namesLink && slices.Contains(setups, entry.setup) {
			return refuseAsProtected(entry.field + " of " + entry.setup + " names a link, and " +
				pf.Address + " has none now, so it may be the one")
		}
	}
	return refusal{}
}
