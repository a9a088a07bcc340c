package hostplan

import (
	"errors"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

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

// cannotTell is the refusal for a read that has failed, or none for a nil error. A read that is only slow defers
// the change. A refusal would end the node's turn in the roll-out, and the node would then make the change out of turn.
func cannotTell(prefix string, err error) refusal {
	switch {
	case err == nil:
		return refusal{}
	case errors.Is(err, host.ErrHung):
		return refusal{Deferred, prefix + err.Error()}
	}
	return refuseAsProtected(prefix + err.Error())
}

func (p *planner) refuseUnreadable(address string) refusal {
	return cannotTell("it counts as in use, since it cannot be read: ", p.unreadable[address])
}

// indispensable says why the host cannot spare a function, whatever its links do.
func (p *planner) indispensable(address string) refusal {
	if p.details[address].bootDisplay {
		return refuseAsProtected("it is the boot display")
	}
	return firstRefusal(p.refuseUnreadable(address), refuseAsProtected(p.plan.Used.Disks[address]), cannotTell("", p.unknownUse))
}

// refuseUndo refuses to undo work on a port (a physical function) or on its VFs while an entry may still mean that port. An entry that
// names a link selects nothing while the link is in a pod, or is being made anew by its driver. The port may be nil.
func (p *planner) refuseUndo(port *host.PCIFunction, setups []string) refusal {
	if port == nil || !port.IsNetwork() || len(port.Links) > 0 {
		return refusal{}
	}
	for _, e := range p.desired.all {
		if e.namesLink && slices.Contains(setups, e.setup) {
			return refuseAsProtected(e.field + " of " + e.setup + " names a link, and " + port.Address + " has none now, so it may be the one")
		}
	}
	return refusal{}
}

// mustStayBound says why a function may not lose its driver.
func (p *planner) mustStayBound(address string) refusal {
	_, ours := p.plan.Record.Bindings[address]
	override := p.details[address].override
	return firstRefusal(
		refuseAsProtected(p.plan.Used.Links[address]),
		p.indispensable(address),
		p.refuseForData(address),
		refuseIf(p.mdevs[address] != "", "it has the mediated device "+p.mdevs[address]),
		refuseIf(!ours && override != "", "somebody else has set its driver_override to "+override),
	)
}
