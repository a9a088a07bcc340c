package apply

import (
	"fmt"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/hostplan"
)

// eachLink calls change with the sysfs directory of each network interface ("link") of a PCI function. It ignores a failure on a link that
// has just been renamed, or moved into a pod, and leaves that link to the next plan.
func (a *Applier) eachLink(c *hostplan.Change, change func(dir string) error) error {
	for _, dir := range c.Links {
		if err := change(dir); err != nil && a.Root.Exists(dir) {
			return err
		}
	}
	return nil
}

// setUp sets a link up. With ignoreRouters, it first makes the link ignore IPv6 router advertisements. The host would otherwise take an
// address from them, and perhaps its default route.
func (a *Applier) setUp(dir string, ignoreRouters bool) error {
	if ignoreRouters {
		if err := a.adjust(hostplan.AcceptRAPath(path.Base(dir)), "0"); err != nil {
			return err
		}
	}
	return a.setFlagUp(dir, true)
}

// setDown sets a link down, and puts back the accept_ra setting that setUp may have changed. An empty acceptRA leaves the setting alone.
func (a *Applier) setDown(dir, acceptRA string) error {
	if err := a.setFlagUp(dir, false); err != nil {
		return err
	}
	return a.adjust(hostplan.AcceptRAPath(path.Base(dir)), acceptRA)
}

func (a *Applier) setFlagUp(dir string, up bool) error {
	flags, err := hostplan.LinkFlags(a.Root.Reader(), dir)
	if err != nil {
		return fmt.Errorf("read %s/flags: %w", dir, err)
	}
	if up {
		flags |= unix.IFF_UP
	} else {
		flags &^= unix.IFF_UP
	}
	return a.adjust(dir+"/flags", fmt.Sprintf("%#x", flags))
}

func (a *Applier) setMTU(dir string, mtu int) error {
	if err := a.write(dir+"/mtu", strconv.Itoa(mtu)); err != nil {
		return fmt.Errorf("%w; `ip -d link show %s` gives the link's limits", err, path.Base(dir))
	}
	actual, found := a.Root.Reader().Number(dir + "/mtu")
	if !found {
		return fmt.Errorf("%s/mtu cannot be read back", dir)
	}
	if actual != mtu {
		return fmt.Errorf("its driver has set %d", actual)
	}
	return nil
}

// awaitLinks gives the drivers of a network card's new VFs, which are in c.Probe, time to make their links. Some drivers never make one,
// and that is no failure.
func (a *Applier) awaitLinks(c *hostplan.Change) {
	if !a.Root.Exists(pciDevicesDir + c.Target + "/net") { // c.Target, the VFs' parent, has no link and so is no network card.
		return
	}
	deadline := time.Now().Add(a.LinkPatience)
	for _, address := range c.Probe {
		for a.expectsLink(address) && time.Now().Before(deadline) {
			time.Sleep(pollPeriod)
		}
	}
}

// expectsLink reports whether a VF has a driver, and no link yet.
func (a *Applier) expectsLink(address string) bool {
	return a.driverOf(address) != "" && !a.Root.Exists(pciDevicesDir+address+"/net")
}
