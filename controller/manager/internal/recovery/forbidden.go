package recovery

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// forbiddenStay is how long a refused pod stays before it is evicted. The delay paces a controller that keeps making such pods.
const forbiddenStay = 10 * time.Second

// removeForbidden evicts a pod whose namespace may not use its device, to free the device for other pods. The pod has never run with the
// device, so its owner and the policy's recovery setting do not matter.
func (l *Loop) removeForbidden(ctx context.Context, h *holding) (recheck time.Time, err error) {
	l.record(h, "DeviceForbidden", "This pod cannot start: %s.", h.breakage())
	if _, static := h.pod.Annotations[corev1.MirrorPodAnnotationKey]; static || h.pod.Status.Phase != corev1.PodPending {
		return time.Time{}, nil
	}
	if due := h.since.Add(forbiddenStay); time.Now().Before(due) {
		return due, nil
	}
	if err := l.evict(ctx, h.pod); err != nil { // No disruption budget applies to a pending pod.
		return time.Time{}, err
	}
	l.record(h, "Evicted", "Evicted, to free device %s: %s.", h.device.Title(), h.breakage())
	return time.Time{}, nil
}
