package companion

import (
	"cmp"
	"slices"

	"github.com/prometheus/client_golang/prometheus"

	nodefitv1 "github.com/nodefit/nodefit/proto/nodefit/v1"
)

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

func stateOf(device *nodefitv1.Device) string {
	switch {
	case device.GetCordoned():
		return cordoned
	case device.GetHealthy():
		return healthy
	}
	return unhealthy
}

// A sample is a candidate series. When there are too many, the samples of the highest rank are kept.
type sample struct {
	labels      []string
	value, rank int64
}

// collectFirst sends the samples of the highest rank, up to a limit.
func (m metric) collectFirst(out chan<- prometheus.Metric, limit int, all []sample) {
	slices.SortFunc(all, func(a, b sample) int { return cmp.Or(cmp.Compare(b.rank, a.rank), slices.Compare(a.labels, b.labels)) })
	for _, s := range all[:min(len(all), limit)] {
		out <- m.of(float64(s.value), s.labels...)
	}
}

func collectDevices(out chan<- prometheus.Metric, resources []*nodefitv1.Resource) {
	var infos, losses []sample
	for _, r := range resources {
		for _, d := range r.GetDevices() {
			infos = append(infos, sample{labels: []string{r.GetName(), d.GetId(), d.GetName(), stateOf(d)}, value: 1, rank: interestOf(d)})
			if d.GetLosses() > 0 {
				losses = append(losses, sample{labels: []string{r.GetName(), d.GetId()}, value: d.GetLosses(), rank: d.GetLosses()})
			}
		}
	}
	deviceInfo.collectFirst(out, maxSeries, infos)
	deviceLosses.collectFirst(out, maxLossSeries, losses)
}

// interestOf ranks a device for deviceInfo. The devices that are lost most often come first, so that each series of deviceLosses has a
// series that names its product. Unhealthy devices come next, and then held devices.
func interestOf(d *nodefitv1.Device) int64 {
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

// collectHolders adds up the containers of each pod, and the pods of each namespace.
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
	deviceHolder.collectFirst(out, maxSeries, byPod)
	namespaceShares.collectFirst(out, maxSeries, byNamespace)
}
