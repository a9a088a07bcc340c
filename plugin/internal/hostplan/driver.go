package hostplan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// isVFIO is true for vfio-pci and for its variants, such as mlx5_vfio_pci. Only its name can tell for a driver that is yet to
// be bound. For one that is bound, there is [host.PCIFunction.VFIO].
func isVFIO(driver string) bool { return strings.Contains(driver, "vfio") }

// planDriver plans a function's driver, and those of the VFs that it is about to get.
func (p *planner) planDriver(f *host.PCIFunction) {
	if recount, found := p.recounted[f.Address]; found {
		p.planFutureVFs(f, recount.Count)
	}
	asked := p.desired.drivers[f.Address]
	binding, ours := p.plan.Record.Bindings[f.Address]
	if _, doomed := p.recounted[f.PF]; doomed || len(asked) == 0 && !ours {
		return
	}
	restore := Change{
		Action: Restore, Setups: binding.Setups, Target: f.Address, Parent: f.PF, Driver: binding.Original, Original: binding.Original,
	}
	if f.Driver == binding.Override || slices.Contains(binding.Replaced, f.Driver) {
		restore.FromOverride = f.Driver
	} else if restore.Driver == UsualDriver && f.Driver != "" {
		restore.Driver = f.Driver // It has that driver already.
	}
	c := restore
	if len(asked) > 0 {
		c.Action, c.Setups, c.Driver = Bind, asked.setups(), asked[0].driver
	}
	if !ours {
		c.Original = p.originalDriver(f)
	}
	if f.Driver != "" && f.Driver != c.Driver {
		c.Disrupts = []string{f.Address}
	}
	if busy := cmp.Or(p.Busy[f.Address], p.Busy[f.PF]); busy != "" {
		p.find(Deferred, c.Setups, busy)
		return
	}
	disagreement := cmp.Or(asked.disagreement(), p.desired.vfsOrVFIO(f.Address))
	r := refuseIf(disagreement != "", disagreement)
	if r.reason == "" && ours {
		binding.Setups = c.Setups
		p.plan.Record.Bindings[f.Address] = binding
	}
	if r.reason == "" && c.Action == Bind && f.Driver == c.Driver && !binding.Unfinished {
		return
	}
	if r = cmp.Or(r, p.refuseDriver(f, &c)); r.reason != "" {
		p.find(r.kind, c.Setups, f.Address+" is left alone: "+r.reason)
	} else {
		c.Later = f.HasVFs && len(c.Disrupts) > 0 || c.Action == Bind && !slices.Contains(p.drivers, c.Driver)
		p.add(c)
	}
	// A change that was cut short and cannot go on is taken back, where that disturbs nobody.
	harmless := p.unreadable[f.Address] == nil && (f.Driver == "" || f.Driver == restore.Driver)
	if binding.Unfinished && c.Action == Bind && !p.rebound[f.Address] && harmless {
		p.add(restore)
	}
}

// originalDriver returns the driver that a function would have without any HostSetup.
func (p *planner) originalDriver(f *host.PCIFunction) string {
	if made := p.plan.Record.VFs[f.PF]; f.Driver == "" && made.Unfinished && made.Autoprobe != "0" {
		return UsualDriver
	}
	return f.Driver
}

func (p *planner) refuseDriver(f *host.PCIFunction, c *Change) refusal {
	switch {
	case c.Action == Bind:
		return cmp.Or(p.refuseBind(f, c.Driver), p.refuseGroup(f, c.Driver))
	case len(c.Disrupts) > 0:
		return cmp.Or(p.mustStayBound(f.Address), p.refuseForVFs(f), p.refuseUndo(p.bus.ByAddress[f.PF], c.Setups))
	}
	return p.refuseUnreadable(f.Address)
}

func (p *planner) refuseForVFs(f *host.PCIFunction) refusal {
	recount, found := p.recounted[f.Address]
	return refuseIf(f.HasVFs && (!found || recount.Count > 0), "it has virtual functions")
}

// refuseBind says why a function may not be bound to a driver, whatever is in its IOMMU group.
func (p *planner) refuseBind(f *host.PCIFunction, driver string) refusal {
	const bridgeClass, iommuClass = "06", "0806"
	_, ours := p.plan.Record.Bindings[f.Address]
	wantsVFs := slices.ContainsFunc(p.desired.counts[f.Address], func(e *entry) bool { return e.count > 0 })
	return cmp.Or(
		refuseIf(strings.HasPrefix(f.Class, bridgeClass) || strings.HasPrefix(f.Class, iommuClass), "it is a bridge or an IOMMU"),
		p.mustStayBound(f.Address),
		p.refuseForVFs(f),
		refuseIf(wantsVFs && isVFIO(driver), "it is to have virtual functions"),
		refuseIf(!ours && f.VFIO, "somebody else has bound it to "+f.Driver),
		refuseIf(!p.loading && !slices.Contains(p.drivers, driver), "the kernel has no driver "+driver+"; name its module in spec.modules"),
		refuseIf(isVFIO(driver) && f.IOMMUGroup == "", "it is in no IOMMU group: turn the IOMMU on in the firmware, and boot with intel_iommu=on on Intel"),
	)
}

// refuseGroup says why VFIO could not use a function's IOMMU group.
func (p *planner) refuseGroup(f *host.PCIFunction, driver string) refusal {
	if !isVFIO(driver) {
		return refusal{}
	}
	for _, other := range p.bus.Groups[f.IOMMUGroup] {
		if other == f || other.VFIO || slices.Contains([]string{"", "pci-stub", "pcieport"}, other.Driver) {
			continue
		}
		asked := p.desired.drivers[other.Address]
		if len(asked) == 0 || asked.disagreement() != "" || !isVFIO(asked[0].driver) || p.refuseBind(other, asked[0].driver).reason != "" {
			return refusal{Refused, fmt.Sprintf("it shares IOMMU group %s with %s, which stays bound to %s", f.IOMMUGroup, other.Address, other.Driver)}
		}
	}
	return refusal{}
}

// planFutureVFs plans the drivers of VFs that have yet to be made. Their addresses are not known until then.
func (p *planner) planFutureVFs(pf *host.PCIFunction, count int) {
	for index := range count {
		vf := host.PCIFunction{
			Address: fmt.Sprint(pf.Address, "#", index), PF: pf.Address, IOMMUGroup: pf.IOMMUGroup,
			Model: host.Model{Class: pf.Class, Vendor: pf.Vendor, Device: p.details[pf.Address].vfDevice},
		}
		asked := p.desired.driverEntries.selecting(&vf, index)
		if len(asked) == 0 {
			continue
		}
		for _, e := range asked {
			p.matched[e] = true
		}
		if r := cmp.Or(refuseIf(asked.disagreement() != "", asked.disagreement()), p.refuseBind(&vf, asked[0].driver)); r.reason != "" {
			p.find(r.kind, asked.setups(), vf.Address+" is left alone: "+r.reason)
		} else {
			p.add(Change{Action: Bind, Setups: asked.setups(), Target: vf.Address, Parent: pf.Address, Driver: asked[0].driver, Later: true})
		}
	}
}
