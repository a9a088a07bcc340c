package dra

import (
	"time"

	"google.golang.org/grpc"
	healthv1 "k8s.io/kubelet/pkg/apis/dra-health/v1"

	"github.com/nodefit/nodefit/internal/text"
	"github.com/nodefit/nodefit/plugin/internal/device"
)

// healthPeriod is how often to send the devices' health again. After 30 s of silence the kubelet treats it as unknown.
const healthPeriod = 10 * time.Second

// healthService tells the kubelet the health of the devices that claims hold, for their pods' status.
type healthService struct {
	healthv1.UnimplementedDRAResourceHealthServer
	driver  *Driver
	stopped <-chan struct{}
}

// NodeWatchResources sends the health again whenever a sync replaces the driver's snapshot, and periodically while the ledger has a claim.
func (h *healthService) NodeWatchResources(
	_ *healthv1.NodeWatchResourcesRequest, stream grpc.ServerStreamingServer[healthv1.NodeWatchResourcesResponse],
) error {
	for {
		snapshot, replaced := h.driver.served.Get()
		if err := stream.Send(snapshot.health()); err != nil {
			return err
		}
		var repeat <-chan time.Time
		if snapshot.Ledger.HasClaims() {
			repeat = time.After(healthPeriod)
		}
		select {
		case <-replaced:
		case <-repeat:
		case <-h.stopped:
			return nil
		case <-stream.Context().Done():
			return nil
		}
	}
}

// health lists the health of each share that a claim holds.
func (s Snapshot) health() *healthv1.NodeWatchResourcesResponse {
	var list healthv1.NodeWatchResourcesResponse
	for _, h := range s.Ledger.Holders {
		if h.Claim == nil || h.Released { // Released means that the kubelet no longer lists the claim.
			continue
		}
		for _, share := range h.Claim.Results { // These are the scheduler's results, one for each share.
			entry := &healthv1.DeviceHealth{
				Device: &healthv1.DeviceIdentifier{PoolName: share.Pool, DeviceName: share.Name()},
				Health: healthv1.HealthStatus_UNHEALTHY, Message: "is gone", LastUpdatedTime: time.Now().Unix(),
			}
			if d := device.Find(s.Resources, share.Ref); d != nil && d.Healthy() {
				entry.Health, entry.Message = healthv1.HealthStatus_HEALTHY, ""
			} else if d != nil {
				entry.Message = text.Printable(d.Reason)
			}
			list.Devices = append(list.Devices, entry)
		}
	}
	return &list
}
