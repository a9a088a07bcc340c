// Package apply makes the changes of a plan, and keeps the record of them.
//
// A function is a PCI function, and a VF a virtual one. Each step first checks whether it is still needed. So a change that was
// cut short between any two writes is finished by making it again.
package apply

import (
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strconv"
	"syscall"
	"time"

	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

const (
	pciDevicesDir = "/sys/bus/pci/devices/"
	pciDriversDir = "/sys/bus/pci/drivers/"
	driversProbe  = "/sys/bus/pci/drivers_probe"
	pollPeriod    = 100 * time.Millisecond
)

// Applier changes one host. It is safe for concurrent use on different targets.
type Applier struct {
	Root   host.Root
	Kernel Kernel
	Log    *slog.Logger
	// Patience is how long to wait for VFs to appear after the kernel has accepted their number.
	Patience time.Duration
	// LinkPatience is how long to wait for the links of new VFs.
	LinkPatience time.Duration
}

// Outcome is how a change ended.
type Outcome struct {
	Err error
	// Undone is true if the change failed, and the state from before it is back.
	Undone bool
	// BuiltIn is true if loading a module succeeded and yet sysfs does not show it, which means that it is built into the kernel.
	BuiltIn bool
}

// Apply makes a change, which [Begin] must have recorded. If it fails to make VFs or to bind a driver, it tries to put the earlier state
// back. It may block without limit. c.Target is the name of a module for Load, and otherwise the address of a function.
func (a *Applier) Apply(c *hostplan.Change) (outcome Outcome) {
	var undo func(*hostplan.Change) error
	switch c.Action {
	case hostplan.Load:
		outcome.Err = a.Kernel.LoadModule(c.Target)
		outcome.BuiltIn = outcome.Err == nil && !a.Root.Exists(hostplan.ModulePath(c.Target))
	case hostplan.SetCount:
		outcome.Err = a.setCount(c, c.Count)
		undo = a.undoSetCount
	case hostplan.Finish:
		outcome.Err = a.finish(c) // This is the last step in making VFs.
	case hostplan.Bind:
		outcome.Err = a.bindByOverride(c.Target, c.Driver)
		undo = a.undoBind
	case hostplan.Restore:
		outcome.Err = a.restoreDriver(c.Target, c.Driver)
	case hostplan.SetUp:
		outcome.Err = a.eachLink(c, func(dir string) error { return a.setUp(dir, c.IgnoreRouters) })
	case hostplan.SetDown:
		outcome.Err = a.eachLink(c, func(dir string) error { return a.setDown(dir, c.AcceptRA) })
	case hostplan.SetMTU:
		outcome.Err = a.eachLink(c, func(dir string) error { return a.setMTU(dir, c.MTU) })
	}
	if outcome.Err != nil && undo != nil {
		err := undo(c)
		outcome.Undone = err == nil
		if err != nil {
			outcome.Err = fmt.Errorf("%w; and the earlier state could not be put back: %w", outcome.Err, err)
		}
	}
	return outcome
}

// setCount replaces a function's VFs with count new ones, which it leaves without a driver. So a VF that is meant for VFIO never
// gets its usual driver, under which the host could configure it or a pod could be given it.
func (a *Applier) setCount(c *hostplan.Change, count int) error {
	dir := pciDevicesDir + c.Target
	if count > 0 {
		// Tell the host's network manager to leave the VFs alone, before they appear.
		if err := a.unmanageVFs(c.Target); err != nil {
			return err
		}
	}
	if a.Root.Reader().CountVFs(dir) > 0 { // The kernel goes from one count to another only through 0.
		if err := a.write(dir+"/sriov_numvfs", "0"); err != nil {
			return err
		}
	}
	if count == 0 {
		return nil
	}
	if err := a.setAutoprobe(c.Target, "0"); err != nil {
		return err
	}
	err := a.write(dir+"/sriov_numvfs", strconv.Itoa(count))
	switch {
	case errors.Is(err, syscall.ENOMEM):
		return fmt.Errorf("%w: it needs more MMIO space or bus numbers, from the firmware's settings or pci=realloc, and a reboot", err)
	case errors.Is(err, syscall.ENOENT):
		return fmt.Errorf("%w: its driver cannot make VFs", err)
	case err != nil:
		return err
	}
	return a.awaitVFs(dir, count)
}

func (a *Applier) awaitVFs(dir string, count int) error {
	deadline := time.Now().Add(a.Patience)
	for {
		made := a.Root.Reader().CountVFs(dir)
		if made == count {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("its driver made %d; some make none while the link is down", made)
		}
		time.Sleep(pollPeriod)
	}
}

// undoSetCount removes whatever VFs a failed attempt has left, and goes back to the earlier number.
func (a *Applier) undoSetCount(c *hostplan.Change) error {
	return errors.Join(a.write(pciDevicesDir+c.Target+"/sriov_numvfs", "0"), a.setCount(c, c.FromCount))
}

// finish puts the host's own sriov_drivers_autoprobe back. c.Probe lists the VFs that are to have their usual driver, and finish asks
// the kernel to bind those that have no driver yet.
func (a *Applier) finish(c *hostplan.Change) error {
	err := a.setAutoprobe(c.Target, c.Autoprobe)
	for _, address := range c.Probe {
		if err == nil && a.driverOf(address) == "" {
			err = a.write(driversProbe, address)
		}
	}
	a.awaitLinks(c)
	return err
}

// setAutoprobe sets whether the kernel gives a function's new VFs a driver by itself.
func (a *Applier) setAutoprobe(address, value string) error {
	return a.adjust(pciDevicesDir+address+"/sriov_drivers_autoprobe", value)
}

// bindByOverride binds a function to a driver that need not be its usual one, such as vfio-pci.
func (a *Applier) bindByOverride(address, driver string) error {
	return a.bind(address, driver, driver)
}

// restoreDriver clears a function's driver_override, and gives the function its earlier driver.
func (a *Applier) restoreDriver(address, driver string) error {
	const noOverride = ""
	return a.bind(address, noOverride, driver)
}

// undoBind goes back to the driver that an earlier Bind set (c.FromOverride) if there was one, and otherwise to the original driver.
func (a *Applier) undoBind(c *hostplan.Change) error {
	if c.FromOverride != "" {
		return a.bindByOverride(c.Target, c.FromOverride)
	}
	return a.restoreDriver(c.Target, c.Original)
}

// bind writes override to a function's driver_override, and then binds the function to driver. An empty override clears the file. An empty
// driver leaves the function unbound, and [hostplan.UsualDriver] lets the kernel pick one.
func (a *Applier) bind(address, override, driver string) error {
	if hostplan.Override(a.Root.Reader(), pciDevicesDir+address) != override {
		if err := a.write(pciDevicesDir+address+"/driver_override", override); err != nil {
			return err
		}
	}
	present := a.driverOf(address)
	if present == driver {
		return nil
	}
	if present != "" {
		if err := a.write(pciDevicesDir+address+"/driver/unbind", address); err != nil {
			return err
		}
	}
	if driver == "" {
		return nil
	}
	bindFile := driversProbe
	if override == "" && driver != hostplan.UsualDriver { // Bind by name: where two drivers fit, a probe may pick the wrong one.
		bindFile = pciDriversDir + driver + "/bind"
	}
	if err := a.write(bindFile, address); err != nil {
		return err
	}
	// Check the driver symlink, since the write to drivers_probe succeeds even if the driver refuses.
	if bound := a.driverOf(address); bound != driver && driver != hostplan.UsualDriver {
		return fmt.Errorf("%s did not take it; the kernel's log may say why", driver)
	}
	return nil
}

// driverOf returns the name of a function's driver, or "".
func (a *Applier) driverOf(address string) string {
	if link := a.Root.Link(a.Root.Link(pciDevicesDir+address) + "/driver"); link != "" {
		return path.Base(link)
	}
	return ""
}

// adjust writes a setting if it differs. It does nothing if value is empty, or if the kernel has no such setting.
func (a *Applier) adjust(file, value string) error {
	present := a.Root.Reader().Optional(file)
	bothKnown := present != "" && value != ""
	if !bothKnown || present == value {
		return nil
	}
	return a.write(file, value)
}

func (a *Applier) write(file, value string) error {
	a.Log.Debug("writing", "file", file, "value", value)
	if err := a.Kernel.Write(file, value); err != nil {
		return fmt.Errorf("write %q to %s: %w", value, file, err)
	}
	return nil
}
