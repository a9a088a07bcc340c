package daemon

import (
	"slices"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// A container gets its device files either through a CDI spec or as paths in the reply to Allocate. CDI works only if the container runtime
// has it on. d.ledger.CDI is what the runtime last said of that: On, Off, or Unknown if no runtime has ever answered.

// usesCDI reports whether files are handed over through CDI by default, which applies to policies that do not set cdi.
func (d *daemon) usesCDI() bool {
	if d.ledger.CDI == cri.Off {
		return false
	} else if d.options.CDI != nil { // The --cdi flag is set.
		return *d.options.CDI
	}
	return d.ledger.CDI == cri.On
}

// hasOwnNodes reports whether the plugin makes its own copies of device files ("nodes"), which any user may open. The symlinks in replies
// to Allocate then lead to those copies. They need --live, under which the plugin changes running containers. Only a container runtime
// uses them, so none are made until a runtime has answered.
func (d *daemon) hasOwnNodes() bool { return d.options.Live && d.ledger.CDI != cri.Unknown }

// lacksCDIFor reports whether a policy needs CDI, and the runtime has it off.
func (d *daemon) lacksCDIFor(spec *policy.Spec) bool {
	if d.ledger.CDI != cri.Off {
		return false
	}
	asksForCDI := spec.CDI != nil && *spec.CDI
	usesVendorSpec := slices.ContainsFunc(spec.Devices, func(e policy.Entry) bool { return e.CDI != nil })
	return spec.API == policy.DRA || asksForCDI || usesVendorSpec
}

// blockForCDI blocks each resource that needs CDI while the runtime has it off, so that no new container gets its devices.
func (d *daemon) blockForCDI(resources []device.Resource) {
	for i := range resources {
		if d.lacksCDIFor(&resources[i].Policy.Spec) {
			resources[i].Block(policy.CDIIsOff)
		}
	}
}

// refusalsForCDI returns a refusal for the policy of each resource that blockForCDI blocks.
func (d *daemon) refusalsForCDI(serving []device.Policy) (refusals []catalog.Refusal) {
	for _, p := range serving {
		if d.lacksCDIFor(&p.Spec) {
			refusals = append(refusals, catalog.Refusal{
				Policy: p.Name, Generation: p.Generation, File: p.File, Reason: "the policy " + policy.CDIIsOff,
			})
		}
	}
	return refusals
}
