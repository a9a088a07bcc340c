package daemon

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/deviceplugin"
	"github.com/nodefit/nodefit/plugin/internal/dra"
	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// registrations says whether the plugin is registered with the kubelet. The device-plugin API has a registration for each resource, and DRA
// has one for the whole driver.
type registrations struct {
	// plugins lists the status of each resource of the device-plugin API, in order.
	plugins []deviceplugin.Status
	driver  dra.Status
}

func (d *daemon) registrations() registrations {
	return registrations{d.devicePlugins.Status(), d.driver.Status()}
}

// plugin returns a resource's status under the device-plugin API, or nil if that API does not serve the resource.
func (r *registrations) plugin(resource string) *deviceplugin.Status {
	for i := range r.plugins {
		if r.plugins[i].Resource == resource {
			return &r.plugins[i]
		}
	}
	return nil
}

func (r *registrations) isRegistered(resource *nodefitv1.Resource) bool {
	if resource.GetDra() {
		return r.driver.Registered
	}
	plugin := r.plugin(resource.GetName())
	return plugin != nil && plugin.Registered
}

// addProblems adds each failure to register. The DRA driver's failure counts only if a resource needs the driver.
func (r *registrations) addProblems(problems map[string]string, resources []device.Resource) {
	for _, s := range r.plugins {
		if s.Problem != "" {
			problems["registration of "+s.Resource] = s.Problem
		}
	}
	if r.driver.Problem != "" && anyIsDRA(resources) {
		problems["registration of the DRA driver"] = r.driver.Problem
	}
}

func anyIsDRA(resources []device.Resource) bool {
	return slices.ContainsFunc(resources, func(r device.Resource) bool { return r.IsDRA() })
}

// counters returns each resource's counts of registrations and allocations. Under DRA, a prepared claim counts as an allocation.
func (r *registrations) counters(resources []device.Resource) *nodefitv1.WatchCountersResponse {
	var all []*nodefitv1.ResourceCounters
	for _, s := range r.plugins {
		all = append(all, &nodefitv1.ResourceCounters{
			Resource: s.Resource, Registrations: s.Registrations, Allocations: s.Allocations, AllocationFailures: s.AllocationFailures,
		})
	}
	for i := range resources {
		// A resource that the device-plugin API still serves has its entry above, and must not get a second.
		if name := resources[i].Name; resources[i].IsDRA() && r.plugin(name) == nil {
			all = append(all, &nodefitv1.ResourceCounters{
				Resource: name, Dra: true,
				Registrations: r.driver.Registrations, Allocations: r.driver.Prepared[name], AllocationFailures: r.driver.Refused[name],
			})
		}
	}
	return &nodefitv1.WatchCountersResponse{Resources: all}
}
