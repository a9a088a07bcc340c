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

// container changes the devices of one running container: first its cgroup's rules, then its device files, and then it sends udev events.
// The struct is what is remembered between attempts. What must outlast the plugin's process is in the container's record instead: an
// extended attribute of its cgroup, which lists what the plugin has given the container.
type container struct {
	options Options
	// inside is the way into the container's namespaces. It is nil until the container's first process has been identified.
	inside *interior
	// access tracks which device numbers the container can open, for the Result. An attempt can fail halfway, so it is told of each step,
	// and keeps two bounds: what the container may be able to open, and what it surely can.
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

// change finds the container, changes its cgroup's rules and its device files, and sends it their udev events.
func (c *container) change(ctx context.Context, target Target) error {
	location, err := c.locate(target)
	if err != nil {
		return err
	}
	// A fault of the process is not returned yet, since the cgroup's rules may still have to be changed.
	process := processState{err: c.identify(target.Container.PID, location)}
	group, err := location.open(process)
	if err != nil {
		return err
	}
	defer group.Close()

	record, err := loadRecord(group)
	if err != nil {
		c.access.mayHave(target.wanted()) // Without the record, assume that the wanted numbers have been granted.
		return err
	}
	c.access.mayHave(record.Rules)
	if process.isOutsideCgroup() {
		return process.err
	}

	// The rules need only the cgroup. So a container loses a device even if its process has ended or cannot be inspected.
	rules := ruleChange{group: group, record: record, unit: location.name.Unit, hostRoot: c.hostRoot(), unified: location.hierarchy.Unified}
	c.access.beginRuleChange(target)
	if err := rules.apply(ctx, target); err != nil {
		return allowForExit(err, group)
	}
	c.access.endRuleChange(target)

	// The files and the udev events can be reached only through the process.
	if process.err != nil {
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

// processState is what has become of the process that the runtime names as the container's first.
type processState struct {
	// err is nil if the process runs in the container's cgroup.
	err error
}

// isGone reports whether the process has ended. Its PID may have passed to a stranger since.
func (p processState) isGone() bool {
	return errors.Is(p.err, proc.ErrExited) || errors.Is(p.err, errStranger)
}

// isOutsideCgroup reports whether the PID belongs to another cgroup than the runtime says, so that neither can be trusted.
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

// open opens the cgroup. It returns errExited if the process is gone, and the cgroup is gone or empty too.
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

// checkCgroup returns errStranger if the PID has passed to a process outside the container.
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
		// The container's cgroup exists under another parent. With errStranger, the container would pass for one that has exited.
		return fmt.Errorf("%w: it is %s, and not %s", errMisplaced, actual, name.Path)
	}
	return errStranger
}
