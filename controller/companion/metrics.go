package companion

import (
	"github.com/prometheus/client_golang/prometheus"

	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// No series has a node label: Prometheus adds the target's.
var (
	pluginConnected    = gauge("plugin_connected", "1 while the plugin is reporting to the companion.")
	holdersKnown       = gauge("holders_known", "1 while the container runtime answers the plugin.")
	settingsKnown      = gauge("kubelet_settings_known", "1 if the topology manager's policy is known. Absent with topology off.")
	policiesRefused    = gauge("policies_refused", "Policies that this node did not accept as they stand.")
	resourceRegistered = gauge("resource_registered", "1 while the kubelet is receiving the device list or, under DRA, is connected to the driver. Labels: resource.", "resource")
	devices            = gauge("devices", "Devices, however many shares each has. A cordoned one raises no alert. Labels: resource; state: healthy, unhealthy, cordoned.", "resource", "state")
	shares             = gauge("device_shares", "Shares of all listed devices. Labels: resource.", "resource")
	sharesHeld         = gauge("device_shares_held", "Shares that containers hold. Absent while that is not known. Labels: resource.", "resource")
	registrations      = counter("registrations_total", "Device list streams that the kubelet has opened. Labels: resource.", "resource")
	allocations        = counter("allocations_total", "Containers that were given devices or, under DRA, calls to prepare a claim. Reset when the plugin restarts. Labels: resource.", "resource")
	allocationFailures = counter("allocation_failures_total", "Calls to allocate or prepare that were refused. Reset when the plugin restarts. Labels: resource.", "resource")
	reportWrites       = counter("report_writes_total", "Requests to write a report or a slice. Labels: kind: NodeDevices, NodeFeature, NodeResourceTopology, ResourceSlice; result: ok, error.", "kind", "result")
)

// collector reads the current values at each scrape, so a resource's series disappear when the resource does.
type collector struct{ *companion }

// Describe sends nothing, which makes this an unchecked collector: its series depend on what the plugin serves.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(out chan<- prometheus.Metric) {
	advertised, _ := c.plugin.Devices() // It is nil while the plugin is disconnected.
	out <- pluginConnected.ofBool(advertised != nil)
	if advertised != nil {
		out <- policiesRefused.of(float64(len(advertised.GetRefusals())))
	}

	// The getters of a nil message return zero values, so a disconnected plugin has no resources and no known holders.
	out <- holdersKnown.ofBool(advertised.GetHoldersKnown())
	for _, resource := range advertised.GetResources() {
		collectResource(out, resource)
		if advertised.GetHoldersKnown() {
			out <- sharesHeld.of(heldShares(resource), resource.GetName())
		}
	}
	collectDevices(out, advertised.GetResources())
	if advertised.GetHoldersKnown() {
		collectHolders(out, advertised.GetResources())
	}

	counters, _ := c.plugin.Counters()
	for _, r := range counters.GetResources() {
		out <- registrations.of(float64(r.GetRegistrations()), r.GetResource())
		out <- allocations.of(float64(r.GetAllocations()), r.GetResource())
		out <- allocationFailures.of(float64(r.GetAllocationFailures()), r.GetResource())
	}

	publishers := c.publishers() // Each writes one kind of report.
	if c.topology != nil {
		settings, _ := c.topology.settings.Get()
		out <- settingsKnown.ofBool(settings != nil && settings.Policy != "")
		publishers = append(publishers, c.topology.publisher)
	}
	succeeded, failed := c.slices.Writes()
	out <- reportWrites.of(float64(succeeded), "ResourceSlice", "ok")
	out <- reportWrites.of(float64(failed), "ResourceSlice", "error")
	for _, publisher := range publishers {
		succeeded, failed := publisher.Writes()
		out <- reportWrites.of(float64(succeeded), publisher.Kind().Name, "ok")
		out <- reportWrites.of(float64(failed), publisher.Kind().Name, "error")
	}
}

func collectResource(out chan<- prometheus.Metric, resource *nodefitv1.Resource) {
	var total float64
	byState := map[string]float64{healthy: 0, unhealthy: 0, cordoned: 0}
	for _, device := range resource.GetDevices() {
		total += float64(device.GetShares())
		byState[stateOf(device)]++
	}
	name := resource.GetName()
	out <- resourceRegistered.ofBool(resource.GetRegistered(), name)
	for state, count := range byState {
		out <- devices.of(count, name, state)
	}
	out <- shares.of(total, name)
}

func heldShares(resource *nodefitv1.Resource) (held float64) {
	for _, device := range resource.GetDevices() {
		for _, holder := range device.GetHolders() {
			held += float64(holder.GetShares())
		}
	}
	return held
}

// metric describes a gauge or a counter. It stores no value: [collector] makes the samples at each scrape.
type metric struct {
	desc *prometheus.Desc
	kind prometheus.ValueType
}

func gauge(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("nodefit_"+name, help, labels, nil), prometheus.GaugeValue}
}

func counter(name, help string, labels ...string) metric {
	return metric{prometheus.NewDesc("nodefit_"+name, help, labels, nil), prometheus.CounterValue}
}

// of returns one sample of the metric, with the given label values.
func (m metric) of(value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(m.desc, m.kind, value, labels...)
}

func (m metric) ofBool(condition bool, labels ...string) prometheus.Metric {
	if condition {
		return m.of(1, labels...)
	}
	return m.of(0, labels...)
}
