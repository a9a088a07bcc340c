package companion

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

// The metrics in this file have a series for each device, pod or namespace, so a large node could export thousands. Each series is given a
// rank, and only the series of the highest rank are exported.

// These bound the series of one node, for each metric that names devices, pods or namespaces.
const (
	maxLossSeries = 100
	maxSeries     = 256
)

var (
	deviceInfo      = gauge("device_info", "Always 1. It names a device's product and state. Labels: resource; device; product; state.", "resource", "device", "product", "state")
	deviceHolder    = gauge("device_holder_shares", "Shares of a device that a pod holds. Labels: resource; device; holder_namespace; holder_pod.", "resource", "device", "holder_namespace", "holder_pod")
	namespaceShares = gauge("namespace_shares_held", "Shares that a namespace's pods hold. Labels: resource; holder_namespace.", "resource", "holder_namespace")
	deviceLosses    = counter("device_losses_total", "Times that a listed device has gone, for the 100 devices that have gone most often. Labels: resource; device.", "resource", "device")
)

// The states of a device.
const (
	healthy   = "healthy"
	unhealthy = "unhealthy"
	cordoned  = "cordoned"
)

// A sample is a candidate series. When there are too many, the samples of the highest rank are kept.
type sample struct {
	labels      []string
	value, rank int64
}

// collectDevices sends deviceInfo for each device, and deviceLosses for each device that has ever gone, as when it was unplugged.
func collectDevices(out chan<- prometheus.Metric, resources []*nodefitv1.Resource) {
	var infos, losses []sample
	for _, r := range resources {
		for _, d := range r.GetDevices() {
			infos = append(infos, sample{labels: []string{r.GetName(), d.GetId(), d.GetName(), stateOf(d)}, value: 1, rank: infoRank(d)})
			if d.GetLosses() > 0 {
				losses = append(losses, sample{labels: []string{r.GetName(), d.GetId()}, value: d.GetLosses(), rank: d.GetLosses()})
			}
		}
	}
	deviceInfo.collectHighestRanked(out, maxSeries, infos)
	deviceLosses.collectHighestRanked(out, maxLossSeries, losses)
}

// infoRank ranks a device for deviceInfo. The devices that are lost most often come first, so that each series of deviceLosses has a
// series that names its product. Unhealthy devices come next, and then held devices.
func infoRank(d *nodefitv1.Device) int64 {
	switch {
	case d.GetLosses() > 0:
		return 2 + d.GetLosses()
	case !d.GetHealthy():
		return 2
	case len(d.GetHolders()) > 0:
		return 1
	}
	return 0
}

// collectHolders sends the number of shares that each pod holds of each device, and that each namespace holds of each resource. The plugin
// lists a holder for each container, so their shares are added up.
func collectHolders(out chan<- prometheus.Metric, resources []*nodefitv1.Resource) {
	type holding struct{ resource, device, namespace, pod string }
	type use struct{ resource, namespace string }
	holdings, uses := map[holding]int64{}, map[use]int64{}
	for _, r := range resources {
		for _, d := range r.GetDevices() {
			for _, h := range d.GetHolders() {
				holdings[holding{r.GetName(), d.GetId(), h.GetNamespace(), h.GetPod()}] += int64(h.GetShares())
				uses[use{r.GetName(), h.GetNamespace()}] += int64(h.GetShares())
			}
		}
	}
	var byPod, byNamespace []sample
	for h, held := range holdings {
		byPod = append(byPod, sample{labels: []string{h.resource, h.device, h.namespace, h.pod}, value: held, rank: held})
	}
	for u, held := range uses {
		byNamespace = append(byNamespace, sample{labels: []string{u.resource, u.namespace}, value: held, rank: held})
	}
	deviceHolder.collectHighestRanked(out, maxSeries, byPod)
	namespaceShares.collectHighestRanked(out, maxSeries, byNamespace)
}

// collectHighestRanked sends the samples of the highest rank, up to a limit.
func (m metric) collectHighestRanked(out chan<- prometheus.Metric, limit int, all []sample) {
	slices.SortFunc(all, func(a, b sample) int {
		return cmp.Or(cmp.Compare(b.rank, a.rank), slices.Compare(a.labels, b.labels))
	})
	for _, s := range all[:min(len(all), limit)] {
		out <- m.of(float64(s.value), s.labels...)
	}
}

func stateOf(device *nodefitv1.Device) string {
	switch {
	case device.GetCordoned():
		return cordoned
	case device.GetHealthy():
		return healthy
	}
	return unhealthy
}
