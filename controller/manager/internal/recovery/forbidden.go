package recovery

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// forbiddenStay is how long a pod with a device that its namespace may not use stays before it is evicted. The delay paces a workload's
// controller that keeps making such pods.
const forbiddenStay = 10 * time.Second

// removeForbidden evicts a pod that was given a device although a DevicePolicy keeps that device for other namespaces. The node does not
// let such a pod start, and the eviction frees the device for other pods. The pod has never run with the device, so it is evicted even if
// no controller would replace it, and whatever the policy's spec.recovery says.
//
// h is the pod with that device. recheck, unless it is zero, is when to call again.
func (l *Loop) removeForbidden(ctx context.Context, h *holding) (recheck time.Time, err error) {
	// This records an Event on the pod, with the node's own words for what is wrong.
	l.record(h, "DeviceForbidden", "This pod cannot start: %s.", h.breakage())
	// A static pod cannot be evicted, and a pod that is past Pending is left alone.
	if _, static := h.pod.Annotations[corev1.MirrorPodAnnotationKey]; static || h.pod.Status.Phase != corev1.PodPending {
		return time.Time{}, nil
	}
	if due := h.since.Add(forbiddenStay); time.Now().Before(due) { // since is when the trouble was first seen.
		return due, nil
	}
	if err := l.evict(ctx, h.pod); err != nil { // No disruption budget applies to a pending pod.
		return time.Time{}, err
	}
	l.record(h, "Evicted", "Evicted, to free device %s: %s.", h.device.Title(), h.breakage())
	return time.Time{}, nil
}
