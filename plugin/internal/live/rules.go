package live

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/live/bpf"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
	"github.com/nodefit/nodefit/plugin/internal/live/systemd"
)

// ruleChange is one attempt to change what a container's cgroup allows.
type ruleChange struct {
	group   *cgroup.Group
	unified bool
	record  *record
	// unit is the container's scope, if systemd manages the cgroup.
	unit     string
	hostRoot string
}

func (r ruleChange) apply(ctx context.Context, target Target) error {
	given, wanted := target.given(), target.wanted()
	allowed, err := r.group.Allowed(wanted.Numbers())
	ours := r.owned(given, wanted, allowed)
	revoked := target.deniable(ours.Without(wanted))
	isAsStarted := len(r.record.Rules) == 0 && len(revoked) == 0
	if errors.Is(err, bpf.ErrUnreadable) && isAsStarted && slices.Equal(given.Numbers(), wanted.Numbers()) {
		return r.group.Deny(nil) // An earlier attempt may have denied a number that has come back.
	}
	// A denial is urgent, and safe to repeat. It waits for neither the record nor systemd.
	if err := errors.Join(err, r.group.Deny(revoked)); err != nil {
		return err
	}
	missing := wanted.Without(allowed)
	if isAsStarted && len(missing) == 0 {
		return nil
	}

	runtime.Gosched() // Other containers' denials come before the rest.
	ours.Add(missing)
	r.record.Rules = ours
	if err := r.record.save(); err != nil {
		return err
	}
	// Of a number that only others have allowed, the plugin keeps no rule alive.
	granted := maps.Clone(wanted)
	for number := range wanted {
		if ours[number] == 0 {
			delete(granted, number)
		}
	}
	pins, err := r.tellSystemd(ctx, revoked, granted)
	if err != nil {
		return fmt.Errorf("tell systemd about %s: %w", r.unit, err)
	}
	granted.Add(r.record.Displaced.Without(revoked))
	if err := r.group.Grant(granted, pins); err != nil {
		return err
	}
	return r.settle(revoked, given, wanted)
}

// owned returns the access that is the plugin's to take away.
func (r ruleChange) owned(given, wanted, allowed cgroup.Rules) cgroup.Rules {
	ours := maps.Clone(r.record.Rules)
	for number := range given {
		if wanted[number] == 0 {
			ours[number] = cgroup.Full
			continue
		}
		// Runtimes let every container make any device file, so that is not the plugin's doing.
		if access := (ours[number] | allowed[number]) & cgroup.ReadWrite; access != 0 {
			ours[number] = access
		}
	}
	return ours
}

// tellSystemd changes the rules that systemd would put back at its next reload, and returns the programs that it would attach.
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
	if list, differs := old.Changed(revoked, granted); differs && len(old) > 0 {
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

// keepOthers sees that rules which others have put straight into the kernel survive when systemd applies a list.
func (r ruleChange) keepOthers(list systemd.List) (systemd.List, error) {
	all, err := r.group.List()
	if err != nil {
		return nil, err
	}
	others := all.Without(r.record.Rules)
	if !r.unified {
		// In systemd's list, they would come back after their owner has removed them.
		r.record.Displaced.Add(others)
		return list, r.record.save()
	}
	// Here the list only limits what the owner's program allows, so that program still has the last word.
	opened := cgroup.Rules{}
	for number, access := range others {
		if access&cgroup.ReadWrite != 0 {
			opened[number] = access & cgroup.ReadWrite
		}
	}
	list, _ = list.Changed(nil, opened)
	return list, nil
}

// settle denies what is still allowed of the revoked, as after a reload that came before systemd was told, and forgets the rest.
func (r ruleChange) settle(revoked, given, wanted cgroup.Rules) error {
	allowed, err := r.group.Allowed(revoked.Numbers())
	if err != nil {
		return err
	}
	denied := cgroup.Rules{}
	for number, access := range revoked {
		if given[number] != 0 || allowed[number]&access&cgroup.ReadWrite != 0 {
			denied[number] = access
		}
	}
	if err := r.group.Deny(denied); err != nil {
		return err
	}
	unwanted := r.record.Rules.Without(wanted)
	r.record.Rules = r.record.Rules.Without(unwanted.Without(denied))
	r.record.Displaced = nil
	return r.record.save()
}
