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

// OnMachine returns the Check that a policy stays within the allowed paths and CDI kinds, and
// that its API can offer all its devices.
func OnMachine(view *host.View) Check {
	return func(p *device.Policy) (_ Usage, faults []policy.FieldError) {
		refuse := func(reason, field string, indexes ...any) {
			if reason != "" {
				faults = append(faults, policy.FieldError{Field: fmt.Sprintf(field, indexes...), Reason: reason})
			}
		}
		for i, entry := range p.Spec.Devices {
			for j, member := range entry.Paths {
				refuse(view.Forbidden(member.Path), "spec.devices[%d].paths[%d].path", i, j)
			}
			for j, member := range entry.ExtraPaths {
				refuse(view.Forbidden(member.Path), "spec.devices[%d].extraPaths[%d].path", i, j)
			}
			if entry.CDI != nil {
				refuse(view.ForbiddenCDI(entry.CDI.Kind), "spec.devices[%d].cdi.kind", i)
			}
		}
		for i, mount := range p.Spec.Mounts {
			refuse(view.Outside(path.Clean(mount.HostPath)), "spec.mounts[%d].hostPath", i)
		}
		resources, _ := device.Resolve(device.Input{Policies: []device.Policy{*p}, View: view})
		resource := &resources[0]
		if _, err := Fit(resource); err != nil {
			refuse(err.Error(), "spec.shares")
		}
		return usageOf(resource.Devices), faults
	}
}

// Fit returns how many of a resource's devices its API can offer, and an error if that is not all of them.
func Fit(r *device.Resource) (int, error) {
	if r.IsDRA() {
		return dra.Fit(r.Devices)
	}
	return deviceplugin.Fit(r.Devices)
}

// Valid checks policies that were stored.
func Valid(policies []device.Policy) error {
	for _, p := range policies {
		if faults := policy.Validate(p.Name, &p.Spec); len(faults) > 0 {
			return faults[0]
		}
	}
	return nil
}
