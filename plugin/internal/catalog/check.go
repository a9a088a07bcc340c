package catalog

import (
	"fmt"
	"path"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/deviceplugin"
	"github.com/nodefit/nodefit/plugin/internal/dra"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// OnMachine returns a Check, which tries a policy by itself on this host and counts its devices and shares. The policy must stay within
// the allowed paths and CDI kinds, and its devices must not exceed the size limits of its API (device plugin or DRA).
func OnMachine(view *host.View) Check {
	return func(p *device.Policy) (Usage, []policy.FieldError) {
		faults := forbidden(&p.Spec, view)
		resources, _ := device.Resolve(device.Input{Policies: []device.Policy{*p}, View: view})
		resource := &resources[0] // Each policy gives exactly one resource.
		if _, err := Fit(resource); err != nil {
			faults = append(faults, policy.FieldError{Field: "spec.shares", Reason: err.Error()})
		}
		return usageOf(resource.Devices), faults
	}
}

// forbidden returns an error for each path and CDI kind in a spec that this node does not allow.
func forbidden(spec *policy.Spec, view *host.View) []policy.FieldError {
	var faults []policy.FieldError
	note := func(field, reason string) { // The view's checks below return "" for what is allowed.
		if reason != "" {
			faults = append(faults, policy.FieldError{Field: field, Reason: reason})
		}
	}
	for i, entry := range spec.Devices {
		for j, member := range entry.Paths {
			note(fmt.Sprintf("spec.devices[%d].paths[%d].path", i, j), view.Forbidden(member.Path))
		}
		for j, member := range entry.ExtraPaths {
			note(fmt.Sprintf("spec.devices[%d].extraPaths[%d].path", i, j), view.Forbidden(member.Path))
		}
		if entry.CDI != nil {
			note(fmt.Sprintf("spec.devices[%d].cdi.kind", i), view.ForbiddenCDI(entry.CDI.Kind))
		}
	}
	for i, mount := range spec.Mounts {
		note(fmt.Sprintf("spec.mounts[%d].hostPath", i), view.Outside(path.Clean(mount.HostPath)))
	}
	return faults
}

// Fit returns how many of a resource's devices its API can offer, and an error if that is not all of them.
func Fit(r *device.Resource) (int, error) {
	if r.IsDRA() {
		return dra.Fit(r.Devices)
	}
	return deviceplugin.Fit(r.Devices)
}

// Valid returns the first fault in some policies. It is for those that are loaded from the plugin's state directory.
func Valid(policies []device.Policy) error {
	for _, p := range policies {
		if faults := policy.Validate(p.Name, &p.Spec); len(faults) > 0 {
			return faults[0]
		}
	}
	return nil
}
