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
	// reachable has the device numbers that the container may be able to open, as far as the attempts so far have shown.
	reachable cgroup.Rules
	// usable has the device numbers that the container surely can open.
	usable cgroup.Rules
}

func (c *container) close() {
	if c.inside != nil {
		c.inside.close()
	}
}

// hostRoot leads to the host's root directory, with all its mounts.
func (c *container) hostRoot() string { return filepath.Join(c.options.ProcDir, "1", "root") }

// apply makes one attempt to bring the container to its target. An exited or privileged container needs none, and gets the zero Result.
func (c *container) apply(ctx context.Context, target Target) Result {
	if isFirstAttempt := c.reachable == nil; isFirstAttempt {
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

// location says where a container's cgroup is, and under which number this plugin changes it.
type location struct {
	hierarchy cgroup.Hierarchy
	name      cgroup.Name
	author    uint32
}

func (c *container) locate(target Target) (location, error) {
	author, err := strconv.ParseUint(c.options.Name, 16, 32)
	if err != nil {
		return location{}, fmt.Errorf("the plugin's name: %w", err)
	}
	name, err := cgroup.ParseName(target.Container.Cgroup)
	if err != nil {
		return location{}, err
	}
	hierarchy, err := cgroup.FindHierarchy(c.hostRoot())
	return location{hierarchy, name, uint32(author)}, err
}

// change finds the container, changes its cgroup's rules and its device files, and sends it their udev events.
func (c *container) change(ctx context.Context, target Target) error {
	at, err := c.locate(target)
	if err != nil {
		return err
	}
	// An error about the process does not end the attempt yet, since rules can be changed with the cgroup alone.
	processErr := c.identify(target.Container.PID, at.name, at.hierarchy)
	processIsGone := errors.Is(processErr, proc.ErrExited) || errors.Is(processErr, errStranger)
	group, err := at.hierarchy.Open(at.name, at.author)
	if processIsGone && errors.Is(err, fs.ErrNotExist) {
		return errExited
	}
	if err != nil {
		return errors.Join(processErr, err)
	}
	defer group.Close()
	if processIsGone && group.IsEmpty() {
		return errExited
	}

	record, err := loadRecord(group)
	if err != nil {
		c.reachable.Add(target.wanted()) // Without the record, assume that the wanted numbers have been granted.
		return err
	}
	c.reachable.Add(record.Rules)
	if errors.Is(processErr, errStranger) || errors.Is(processErr, errMisplaced) {
		return processErr
	}
	rules := ruleChange{group: group, record: record, unit: at.name.Unit, hostRoot: c.hostRoot(), unified: at.hierarchy.Unified}
	err = c.changeRulesThenFiles(ctx, rules, target, processErr)
	switch {
	case err == nil:
		return nil
	case group.IsEmpty():
		return errExited
	case errors.Is(err, proc.ErrExited): // Only the first thread is known to have ended. The rules are right, and the files out of reach.
		return nil
	}
	return err
}

// changeRulesThenFiles changes the rules even with a processErr: a container must lose a device number although its first thread has
// ended or cannot be inspected. The files and the udev events can be reached only through that process.
func (c *container) changeRulesThenFiles(ctx context.Context, rules ruleChange, target Target, processErr error) error {
	if err := c.changeRules(ctx, rules, target); err != nil {
		return err
	}
	if processErr != nil {
		return processErr
	}
	return c.inside.change(ctx, target, rules.record)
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
