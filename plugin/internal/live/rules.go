package live

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"

	"github.com/nodefit/nodefit/plugin/internal/live/bpf"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
	"github.com/nodefit/nodefit/plugin/internal/live/systemd"
)

// ruleChange is one attempt to change which device numbers a container's cgroup allows. After a replug, for example, it denies the stick's
// old number 188:0 and grants its new number 188:1. The rules of other programs must survive, and so must the change when systemd reloads.
type ruleChange struct {
	group *cgroup.Group
	// unified is true for cgroup v2.
	unified bool
	// record lists what the plugin has given the container. It is stored in an extended attribute of the cgroup.
	record *record
	// unit is the name of the container's systemd scope. It is empty if systemd does not manage the cgroup.
	unit     string
	hostRoot string
}

// apply denies what the container must lose, and then grants what it lacks. It takes away only what the plugin has given, whether by
// itself or through the runtime. Suppose that a container started with 188:0, and that its stick has just come back as 188:1:
//
//	given    188:0  what the runtime gave on the plugin's behalf, at the container's start
//	wanted   188:1  what the container should have now
//	allowed  none   the access that the cgroup has already to the wanted numbers
//	owned    188:0  what is the plugin's to take away
//	revoked  188:0  owned, but not wanted
//	missing  188:1  wanted, but not allowed
//
// On cgroup v2, each call of Deny replaces the plugin's earlier denials, and each call of Grant its earlier grants.
func (r ruleChange) apply(ctx context.Context, target Target) error {
	given, wanted := target.given(), target.wanted()
	allowed, readErr := r.group.Allowed(wanted.Numbers())
	owned := r.owned(given, wanted, allowed)
	// deniable spares the standard devices, and those that others gave the container.
	revoked := target.deniable(owned.Without(wanted))
	isAsStarted := len(r.record.Rules) == 0 && len(revoked) == 0 // The plugin has recorded no change, and has nothing to revoke.
	needsNoChange := isAsStarted && target.wantsGivenNumbers()
	if needsNoChange && errors.Is(readErr, bpf.ErrUnreadable) {
		// The runtime's rules are still right, so it does not matter that they cannot be read. Only lift the plugin's denials, since an
		// earlier attempt may have denied a device that is back.
		return r.group.Deny(nil)
	}
	// A denial is urgent, and safe to repeat. So it is made even after a failed read, and before the record or systemd is changed.
	if err := errors.Join(readErr, r.group.Deny(revoked)); err != nil {
		return err
	}
	missing := wanted.Without(allowed)
	if isAsStarted && len(missing) == 0 {
		return nil
	}

	runtime.Gosched() // Let other containers' workers deny first, since the remaining steps are less urgent.
	// Save the record before the grant, so that a plugin which crashes in between still knows what to take away.
	owned.Add(missing)
	r.record.Rules = owned
	if err := r.record.save(); err != nil {
		return err
	}
	if err := r.grant(ctx, wanted, revoked); err != nil {
		return err
	}
	return r.dropNeedlessDenials(revoked, given, wanted)
}

// owned returns the access that is the plugin's to take away: what it has recorded, and what the runtime has given on its behalf.
func (r ruleChange) owned(given, wanted, allowed cgroup.Rules) cgroup.Rules {
	owned := maps.Clone(r.record.Rules)
	for number := range given {
		if wanted[number] == 0 { // The container loses this device, so all access to it must go.
			owned[number] = cgroup.Full
			continue
		}
		// The container keeps this device, and allowed shows the access that it really has. Count only reading and writing: runtimes let
		// every container make device files, so that right is not the plugin's.
		if access := (owned[number] | allowed[number]) & cgroup.ReadWrite; access != 0 {
			owned[number] = access
		}
	}
	return owned
}

// grant allows the wanted numbers that are in the record. It tells systemd first, so that a reload undoes nothing.
func (r ruleChange) grant(ctx context.Context, wanted, revoked cgroup.Rules) error {
	granted := cgroup.Rules{}
	for number, access := range wanted {
		// A number that only others have allowed is theirs to take away, so the plugin keeps no rule for it.
		if r.record.Rules[number] != 0 {
			granted[number] = access
		}
	}
	pins, err := r.tellSystemd(ctx, revoked, granted)
	if err != nil {
		return fmt.Errorf("tell systemd about %s: %w", r.unit, err)
	}
	granted.Add(r.record.Displaced.Without(revoked)) // Put back the rules that keepOthers has saved, and that systemd has just wiped.
	return r.group.Grant(granted, pins)
}

// tellSystemd changes the scope's DeviceAllow list, from which systemd would put the old rules back at its next reload. It returns
// the paths of the pinned BPF programs that systemd would attach again, since those need the grants too.
func (r ruleChange) tellSystemd(ctx context.Context, revoked, granted cgroup.Rules) (pins []string, err error) {
	if r.unit == "" {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	defer func() {
		if err != nil && ctx.Err() != nil {
			err = errors.New("it does not answer")
		}
	}()
	scope, err := systemd.Dial(ctx, r.hostRoot, r.unit)
	if err != nil {
		return nil, err
	}
	defer scope.Close()
	old, err := scope.DeviceAllow()
	if err != nil {
		return nil, err
	}
	runtimeUsesList := len(old) > 0 // Otherwise the runtime has set its rules in another way, and the list must stay empty.
	if list, differs := old.Changed(revoked, granted); differs && runtimeUsesList {
		if list, err = r.keepOthers(list); err != nil {
			return nil, err
		}
		if err := scope.SetDeviceAllow(list); err != nil {
			return nil, err
		}
	}
	if !r.unified {
		return nil, nil
	}
	return scope.PinnedFilters()
}

// keepOthers returns the list to give to systemd. Applying a list wipes the rules that other programs have put straight into the kernel, so
// keepOthers first makes sure that those survive.
func (r ruleChange) keepOthers(list systemd.List) (systemd.List, error) {
	all, err := r.group.List()
	if err != nil {
		return nil, err
	}
	others := all.Without(r.record.Rules)
	if !r.unified {
		// On cgroup v1, save those rules as Displaced, for grant to put back. If they were in systemd's list, each reload would bring them
		// back, even after their owner had removed them.
		r.record.Displaced.Add(others)
		return list, r.record.save()
	}
	// On cgroup v2, add those rules to the list. That is safe, since the BPF program of the rules' owner must also allow each request.
	opened := cgroup.Rules{}
	for number, access := range others {
		if access&cgroup.ReadWrite != 0 {
			opened[number] = access & cgroup.ReadWrite
		}
	}
	list, _ = list.Changed(nil, opened) // This removes nothing. The caller applies the list, whether or not this adds to it.
	return list, nil
}

// dropNeedlessDenials keeps the denials and the record from growing with each replug. A number that only the plugin had granted needs no
// denial once that grant has ended. A revoked number stays denied only if other rules may allow it: the runtime gave it, or it is still
// open, as after a reload that came before systemd was told. The record then keeps only what is wanted or denied.
func (r ruleChange) dropNeedlessDenials(revoked, given, wanted cgroup.Rules) error {
	allowed, err := r.group.Allowed(revoked.Numbers())
	if err != nil {
		return err
	}
	denied := cgroup.Rules{}
	for number, access := range revoked {
		stillOpen := allowed[number]&access&cgroup.ReadWrite != 0
		if given[number] != 0 || stillOpen {
			denied[number] = access
		}
	}
	if err := r.group.Deny(denied); err != nil {
		return err
	}
	kept := r.record.Rules.Intersect(wanted)
	kept.Add(r.record.Rules.Intersect(denied))
	r.record.Rules = kept
	r.record.Displaced = nil // grant has put those rules back.
	return r.record.save()
}
