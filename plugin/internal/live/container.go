package live

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/live/cgroup"
	"github.com/nodefit/nodefit/plugin/internal/live/proc"
)

var (
	errIsolated  = errors.New("the container has a kernel of its own, so its devices cannot be changed")
	errUnknown   = errors.New("the runtime does not say which process and cgroup the container has")
	errStranger  = errors.New("the process that the runtime names is not in the container's cgroup")
	errMisplaced = errors.New("the container's cgroup is not where the runtime says")
	errExited    = errors.New("the container has exited")
)

// container is what a worker remembers between attempts. What must outlast the plugin is in the record.
type container struct {
	options Options
	// inside is nil until the container's first process has been identified.
	inside *interior
	// reachable is what the container may be able to open, as far as the attempts so far have shown.
	reachable cgroup.Rules
	// usable is what the container surely can open.
	usable cgroup.Rules
}

func (c *container) close() {
	if c.inside != nil {
		c.inside.close()
	}
}

// hostRoot leads to the host's root directory, with all its mounts.
func (c *container) hostRoot() string { return filepath.Join(c.options.ProcDir, "1", "root") }

// apply makes one attempt to bring the container to its target.
func (c *container) apply(ctx context.Context, target Target) Result {
	if c.reachable == nil {
		c.reachable, c.usable = target.given(), target.given()
	}
	var err error
	switch spec := target.Container.Spec; {
	case target.Container.State == cri.Exited:
		return Result{}
	case spec == nil:
		err = errUnknown
	case spec.Privileged:
		return Result{}
	case spec.Isolated:
		err = errIsolated
	case spec.PID <= 0 || spec.Cgroup == "":
		err = errUnknown
	default:
		err = c.change(ctx, target)
	}
	if errors.Is(err, errExited) {
		return Result{}
	}
	if err == nil {
		c.usable = target.wanted()
	}
	return Result{Numbers: c.reachable.Numbers(), Usable: c.usable.Numbers(), Err: err}
}

// change finds the container, and changes its rules, its files, and what it has been told of them.
func (c *container) change(ctx context.Context, target Target) error {
	author, err := strconv.ParseUint(c.options.Name, 16, 32)
	if err != nil {
		return fmt.Errorf("the plugin's name: %w", err)
	}
	name, err := cgroup.ParseName(target.Container.Cgroup)
	if err != nil {
		return err
	}
	hierarchy, err := cgroup.FindHierarchy(c.hostRoot())
	if err != nil {
		return err
	}
	// An error about the process does not end the attempt yet, since rules can be changed with the cgroup alone.
	processErr := c.identify(target.Container.PID, name, hierarchy)
	isGone := errors.Is(processErr, proc.ErrExited) || errors.Is(processErr, errStranger)
	group, err := hierarchy.Open(name, uint32(author))
	if isGone && errors.Is(err, fs.ErrNotExist) {
		return errExited
	}
	if err != nil {
		return errors.Join(processErr, err)
	}
	defer group.Close()
	if isGone && group.IsEmpty() {
		return errExited
	}

	record, err := loadRecord(group)
	if err != nil {
		c.reachable.Add(target.wanted())
		return err
	}
	c.reachable.Add(record.Rules)
	if errors.Is(processErr, errStranger) || errors.Is(processErr, errMisplaced) {
		return processErr
	}
	// Change the rules despite processErr: a container must lose a number even if its first thread has ended or cannot be inspected.
	rules := ruleChange{group: group, record: record, unit: name.Unit, hostRoot: c.hostRoot(), unified: hierarchy.Unified}
	err = c.changeRules(ctx, rules, target)
	if err == nil {
		err = processErr
	}
	if err == nil {
		err = c.inside.change(ctx, target, record)
	}
	if err != nil && group.IsEmpty() {
		return errExited
	}
	if errors.Is(err, proc.ErrExited) {
		return nil
	}
	return err
}

// changeRules changes the cgroup. Until that has succeeded, both the old and the new numbers count as reachable,
// and only the numbers in both sets count as usable.
func (c *container) changeRules(ctx context.Context, change ruleChange, target Target) error {
	wanted := target.wanted()
	c.reachable.Add(target.given())
	c.reachable.Add(wanted)
	unwanted := c.usable.Without(wanted)
	c.usable = c.usable.Without(unwanted)
	if err := change.apply(ctx, target); err != nil {
		return err
	}
	c.reachable = wanted
	return nil
}

// identify checks that a PID is that of a running process in the named cgroup, and keeps the open process in c.inside.
func (c *container) identify(pid int, name cgroup.Name, hierarchy cgroup.Hierarchy) error {
	if c.inside != nil && c.inside.pid == pid {
		if c.inside.process.Exited() {
			return proc.ErrExited
		}
		return nil
	}
	inside, err := openInterior(c.options, pid)
	if err != nil {
		return err
	}
	if err := inside.checkCgroup(name, hierarchy); err != nil {
		inside.close()
		return err
	}
	c.close()
	c.inside = inside
	return nil
}

// checkCgroup returns errStranger if the PID has passed to a process outside the container.
func (in *interior) checkCgroup(name cgroup.Name, hierarchy cgroup.Hierarchy) error {
	actual, err := in.process.CgroupPath(in.init, hierarchy.Unified)
	switch {
	case err != nil:
		return err
	case in.process.Exited():
		return proc.ErrExited
	case name.Contains(actual):
		return nil
	case strings.Contains(actual+"/", "/"+path.Base(name.Path)+"/"):
		// This is the container after all, so the lack of the named cgroup must not pass for its exit.
		return fmt.Errorf("%w: it is %s, and not %s", errMisplaced, actual, name.Path)
	}
	return errStranger
}
