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
	errIsolated = errors.New("the container has a kernel of its own, so its devices cannot be changed")
	errUnknown  = errors.New("the runtime does not say which process and cgroup the container has")
	// errStranger means that the PID belongs to a process outside the container, usually because the PID has been reused.
	errStranger = errors.New("the process that the runtime names is not in the container's cgroup")
	// errMisplaced means that the process is in a cgroup with the container's name, but under another parent.
	errMisplaced = errors.New("the container's cgroup is not where the runtime says")
	errExited    = errors.New("the container has exited")
)

// container changes the devices of one running container: first its cgroup's rules, then its device files, and then it sends udev events.
// The struct is what is remembered between attempts. What must outlast the plugin's process is in the container's record instead: an
// extended attribute of its cgroup, which lists what the plugin has given the container.
type container struct {
	options Options
	// inside is the way into the container's namespaces. It is nil until the container's first process has been identified.
	inside *interior
	// access tracks which device numbers the container can open, for the Result. It is told of each step, since any of them can fail.
	access access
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
	c.access.startOnce(target) // Before the first attempt, the container has what the runtime gave it.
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
		c.access.succeed(target)
	}
	return c.access.result(err)
}

// change finds the container, and changes as much as it safely can. How much depends on the process that the runtime names:
//
//   - It runs in the container's cgroup: change writes the rules and the device files, and sends the udev events.
//   - It has ended, or cannot be inspected: change writes only the rules. They need no process, and they are what takes a device away.
//   - It runs in another cgroup: change writes nothing, since either the PID or the cgroup is wrong.
func (c *container) change(ctx context.Context, target Target) error {
	location, err := c.locate(target)
	if err != nil {
		return err
	}
	process := processState{err: c.identify(target.Container.PID, location)}
	group, err := location.open(process)
	if err != nil {
		return err
	}
	defer group.Close()

	record, err := loadRecord(group)
	if err != nil {
		c.access.mayHave(target.wanted()) // An earlier attempt may have granted these, and only the record could tell.
		return err
	}
	c.access.mayHave(record.Rules) // This includes what the plugin granted before it last restarted.
	if process.isOutsideCgroup() {
		return process.err
	}

	rules := ruleChange{group: group, record: record, unit: location.name.Unit, hostRoot: c.hostRoot(), unified: location.hierarchy.Unified}
	c.access.beginRuleChange(target)
	if err := rules.apply(ctx, target); err != nil {
		return allowForExit(err, group)
	}
	c.access.endRuleChange(target)

	if process.err != nil { // The files and the udev events can be reached only through the process.
		return allowForExit(process.err, group)
	}
	if err := c.inside.change(ctx, target, record); err != nil {
		return allowForExit(err, group)
	}
	return nil
}

// allowForExit returns what to report for a step that has failed with err, given that a container can exit at any moment.
func allowForExit(err error, group *cgroup.Group) error {
	if group.IsEmpty() {
		return errExited
	}
	if errors.Is(err, proc.ErrExited) {
		// The first process looks exited as soon as its main thread ends, although other threads may run on. That is no failure:
		// the rules have been changed, and no retry could reach the files.
		return nil
	}
	return err
}

// processState is what [container.identify] has found out about the process that the runtime names as the container's first.
type processState struct {
	// err is nil if the process runs in the container's cgroup.
	err error
}

// isGone reports whether the container's first process seems to have ended: its PID is that of an exited process, or of a stranger.
func (p processState) isGone() bool {
	return errors.Is(p.err, proc.ErrExited) || errors.Is(p.err, errStranger)
}

// isOutsideCgroup reports whether the PID belongs to a running process that is not in the cgroup which the runtime names.
func (p processState) isOutsideCgroup() bool {
	return errors.Is(p.err, errStranger) || errors.Is(p.err, errMisplaced)
}

// cgroupLocation has what it takes to open a container's cgroup.
type cgroupLocation struct {
	hierarchy cgroup.Hierarchy
	name      cgroup.Name
	// pluginID is the plugin's name, which is 8 hex digits, as a number. It keeps this plugin's changes apart from any other's.
	pluginID uint32
}

func (c *container) locate(target Target) (cgroupLocation, error) {
	pluginID, err := strconv.ParseUint(c.options.Name, 16, 32)
	if err != nil {
		return cgroupLocation{}, fmt.Errorf("the plugin's name: %w", err)
	}
	name, err := cgroup.ParseName(target.Container.Cgroup)
	if err != nil {
		return cgroupLocation{}, err
	}
	hierarchy, err := cgroup.FindHierarchy(c.hostRoot())
	return cgroupLocation{hierarchy, name, uint32(pluginID)}, err
}

// open opens the cgroup. It returns errExited only if two signs agree: the process is gone, and the cgroup is missing or empty.
func (location cgroupLocation) open(process processState) (*cgroup.Group, error) {
	group, err := location.hierarchy.Open(location.name, location.pluginID)
	if process.isGone() && errors.Is(err, fs.ErrNotExist) {
		return nil, errExited
	}
	if err != nil {
		return nil, errors.Join(process.err, err)
	}
	if process.isGone() && group.IsEmpty() {
		group.Close()
		return nil, errExited
	}
	return group, nil
}

// identify checks that a PID is that of a running process in the container's cgroup, and keeps the open process in c.inside.
func (c *container) identify(pid int, location cgroupLocation) error {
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
	if err := inside.checkCgroup(location.name, location.hierarchy); err != nil {
		inside.close()
		return err
	}
	c.close()
	c.inside = inside
	return nil
}

// checkCgroup returns nil if the process runs in the cgroup called name, and errStranger or errMisplaced if it runs in another.
func (in *interior) checkCgroup(name cgroup.Name, hierarchy cgroup.Hierarchy) error {
	actual, err := in.process.CgroupPath(in.init, hierarchy.Unified) // in.init is the host's first process.
	switch {
	case err != nil:
		return err
	case in.process.Exited():
		return proc.ErrExited
	case name.Contains(actual):
		return nil
	case strings.Contains(actual+"/", "/"+path.Base(name.Path)+"/"):
		// This must not be errStranger: the named cgroup may well be missing, and open would then take a running container for exited.
		return fmt.Errorf("%w: it is %s, and not %s", errMisplaced, actual, name.Path)
	}
	return errStranger
}
