package daemon

import (
	"slices"

	"github.com/nodefit/nodefit/plugin/internal/catalog"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// setProblem records that reading or writing a source has failed, and logs the error if it is new. A nil error clears the problem.
func (d *daemon) setProblem(source string, err error) {
	if err == nil {
		delete(d.problems, source)
	} else if d.problems[source] != err.Error() {
		d.options.Log.Error("keeping the last good state", "source", source, "error", err)
		d.problems[source] = err.Error()
	}
}

// logRefusals logs the refusals that are new since the last sync. d.refusals must still be those of that sync.
func (d *daemon) logRefusals(refusals []catalog.Refusal) {
	logged := map[catalog.Refusal]bool{}
	for _, refusal := range d.refusals {
		logged[refusal] = true
	}
	for _, refusal := range refusals {
		if !logged[refusal] {
			d.options.Log.Error("refused a policy", "policy", refusal.Policy, "reason", refusal.Reason)
		}
	}
}

// logResources logs how the resources have changed since the last sync. d.outcome must still be the result of that sync.
func (d *daemon) logResources(resources []device.Resource) {
	for i := range resources {
		r := &resources[i]
		last := device.FindResource(d.outcome.Resources, r.Name)
		if last == nil || len(last.Devices) != len(r.Devices) || !slices.Equal(last.Notes, r.Notes) {
			d.options.Log.Info("serving a resource", "resource", r.Name, "devices", len(r.Devices), "notes", r.Notes)
		}
		for j := range r.Devices {
			d.logHealth(r.Name, &r.Devices[j])
		}
	}
}

func (d *daemon) logHealth(resource string, now *device.Device) {
	switch was := device.Find(d.outcome.Resources, device.Ref{Resource: resource, ID: now.ID}); {
	case !now.Healthy() && (was == nil || was.Reason != now.Reason):
		d.options.Log.Warn("a device is unhealthy", "resource", resource, "device", now.ID, "reason", now.Reason)
	case now.Healthy() && was != nil && !was.Healthy():
		d.options.Log.Info("a device has recovered", "resource", resource, "device", now.ID)
	}
}
