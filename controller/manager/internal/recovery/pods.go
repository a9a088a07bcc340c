package recovery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/narrow"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
)

// A node reports a held device as impaired if its holders may be unable to use it, or have been without it. This file decides what happens
// to each such holder: it gets an Event that says what is wrong, and it is evicted if only a new pod would help.

// holding is a pod with one of its impaired devices. holder is the node's statement that the pod holds the device.
type holding struct {
	pod    *corev1.Pod
	holder *v1alpha1.Holder
	device *devices.ImpairedDevice
	// holderHistory is what the loop remembers of this holder between passes. It supplies these fields:
	//   - situation, the facts that decide what happens to the holder, such as whether the device is healthy or gone;
	//   - since, when that situation was first seen;
	//   - handled, which is true once the situation needs nothing more, and is reset when the situation changes;
	//   - told, the count of the device's losses and returns that the pod has had an Event for.
	*holderHistory
	// evictions paces the evictions of all the holders of the device.
	evictions *backoff
}

// recoverHolders warns or replaces the pods that hold an impaired device, and returns when to try again. past must have been updated from
// d, so that it has a history for each holder. A holder whose situation has been handled is skipped, which spares reading its pod.
func (l *Loop) recoverHolders(
	ctx context.Context, nodeName string, d *devices.ImpairedDevice, past *deviceHistory,
) (recheck time.Time, err error) {
	for _, holder := range d.Holders {
		h := &holding{holder: &holder, device: d, holderHistory: past.holders[keyOf(&holder)], evictions: &past.evictions}
		if h.handled {
			continue
		}
		again, failure := l.recoverHolder(ctx, nodeName, h)
		if failure != nil && !apierrors.IsNotFound(failure) {
			err = errors.Join(err, failure)
			continue
		}
		h.handled = again.IsZero() // A pod that no longer exists counts as handled too.
		recheck = node.Earlier(recheck, again)
	}
	return recheck, err
}

// recoverHolder reads a holder's pod into h.pod. If the pod confirms the node's report, it gets its Events and is replaced if need be.
func (l *Loop) recoverHolder(ctx context.Context, nodeName string, h *holding) (recheck time.Time, err error) {
	// The names come from a node's report, so skip any that no pod could have.
	if len(validation.IsDNS1123Label(h.holder.Namespace)) > 0 || len(validation.IsDNS1123Subdomain(h.holder.Pod)) > 0 {
		return time.Time{}, nil
	}
	h.pod = &corev1.Pod{}
	err = l.Clients.Core.Get().Namespace(h.holder.Namespace).Resource("pods").Name(h.holder.Pod).Timeout(timeout).Do(ctx).Into(h.pod)
	if err != nil {
		return time.Time{}, err
	}
	if !h.isConfirmed(nodeName) {
		return time.Time{}, nil
	}
	nextEventDue := l.tellLosses(h)
	recheck, err = l.recoverPod(ctx, h)
	return node.Earlier(recheck, nextEventDue), err
}

// isConfirmed checks a report's statement that a pod holds a resource: the pod must be that very one, be running on that node, and
// request the resource or have the claim. Otherwise one node's report could get another node's pods evicted.
func (h *holding) isConfirmed(nodeName string) bool {
	pod, uid := h.pod, h.holder.PodUID
	// The node knows a static pod by another UID than the API server does.
	sameUID := uid == pod.UID || string(uid) == pod.Annotations[corev1.MirrorPodAnnotationKey]
	if uid != "" && !sameUID {
		return false
	}
	ended := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	runsOnNode := pod.Spec.NodeName == nodeName && pod.DeletionTimestamp == nil && !ended
	if !runsOnNode {
		return false
	}
	hasClaim := slices.Contains(devices.ClaimsOf(pod), h.holder.Claim)
	return hasClaim || slices.Contains(narrow.LimitedResources(&pod.Spec), corev1.ResourceName(h.device.Resource))
}

// tellLosses records an Event on the pod for each time that its device went or came back. If the rate limit holds some Events back, it
// returns when to go on.
func (l *Loop) tellLosses(h *holding) (recheck time.Time) {
	d := h.device
	changes, recheck := h.told.catchUp(h.holder.Losses, d.Gone, time.Now())
	for _, c := range changes {
		e := event.Event{
			Object: fleet.PodReference(h.pod), Key: fmt.Sprintln(d.Resource, d.ID, c.loss), Reason: "DeviceLost",
			Message: fmt.Sprintf("Device %s of %s has gone (loss %d for this pod).", d.Title(), d.Resource, c.loss),
		}
		if c.returned {
			e.Normal, e.Reason = true, "DeviceReturned"
			e.Message = fmt.Sprintf("Device %s of %s is back (after loss %d for this pod).", d.Title(), d.Resource, c.loss)
		}
		l.Events.Once(e)
	}
	return recheck
}

// recoverPod warns or replaces a pod, as its situation calls for.
func (l *Loop) recoverPod(ctx context.Context, h *holding) (recheck time.Time, err error) {
	s := h.situation
	replaceable := devices.Replaceable(metav1.GetControllerOf(h.pod)) // It is true if the pod's controller is sure to make a new pod.
	if s.broken == v1alpha1.WrongHardware {
		// The pod can write to the wrong hardware, so replace it at once, whatever the policy's recovery setting.
		l.record(h, "DeviceReassigned", "This pod can reach the wrong hardware: %s.", h.breakage())
		if !replaceable {
			return time.Time{}, nil
		}
		return l.replace(ctx, h, h.breakage())
	}
	if s.broken == v1alpha1.Forbidden { // The pod's namespace may not use the device.
		return l.removeForbidden(ctx, h)
	}
	if s.withdrawn { // No policy serves the resource any more, so a new pod would get no device.
		return time.Time{}, nil
	}
	return l.recoverOnceSettled(ctx, h, replaceable)
}

// recoverOnceSettled handles the troubles that may pass by themselves, and so acts only after they have lasted for settleTime. An unhealthy
// device, or one that another pod was given too, only causes a warning. The pod is evicted only if whyReplace gives a reason.
func (l *Loop) recoverOnceSettled(ctx context.Context, h *holding, replaceable bool) (recheck time.Time, err error) {
	d, s := h.device, h.situation
	toldAsLost := s.gone && s.losses > 0 // tellLosses reports this as DeviceLost, so DeviceUnhealthy would be a repeat.
	unhealthy := !s.healthy && !toldAsLost
	whyReplace := h.whyReplace()
	inTrouble := unhealthy || s.conflict || whyReplace != ""

	// Wait even before warning of ill health: a device's files go a moment before the device, and return a moment after it.
	now := time.Now()
	if due := h.since.Add(settleTime); inTrouble && now.Before(due) {
		return due, nil
	}
	if unhealthy {
		l.record(h, "DeviceUnhealthy", "Device %s of %s is unhealthy: %s.", d.Title(), d.Resource, d.Reason)
	}
	if s.conflict {
		l.record(h, "DeviceConflict", "The kubelet has given device %s of %s to another pod as well.", d.Title(), d.Resource)
	}
	if whyReplace == "" {
		return time.Time{}, nil
	}
	if !s.replacePods || !replaceable { // replacePods is true if the policy allows evictions.
		l.record(h, "DeviceChanged", "Replace this pod: %s.", whyReplace)
		return time.Time{}, nil
	}
	// A device that keeps changing must not have its pods evicted over and over. So its evictions come in rounds, with growing pauses
	// between them. join returns now if this pod may go, and otherwise the end of the pause.
	if due := h.evictions.join(h.since, now); due.After(now) {
		l.record(h, "ReplacementDelayed", "This pod will be replaced after a pause, since its device keeps changing: %s.", whyReplace)
		return due, nil
	}
	return l.replace(ctx, h, whyReplace)
}

// whyReplace says why a new pod would be better off, or returns "".
func (h *holding) whyReplace() string {
	switch s := h.situation; {
	// The container lacks a file that its device has now. A new pod would get that file, but only from a healthy device.
	case s.broken == v1alpha1.Stale && s.healthy:
		return h.breakage()
	// The node says that the device went before the pod could start. The pod's own status must agree that it has never run.
	case s.broken == v1alpha1.NeverStarted && !hasStarted(h.pod):
		return h.breakage()
	// The device has turned up on another node, where only a new pod can follow it.
	case s.movedTo != "":
		return fmt.Sprintf("device %s of %s is now on node %s", h.device.Title(), h.device.Resource, s.movedTo)
	}
	return ""
}

// breakage returns what the node says is wrong, as a clause.
func (h *holding) breakage() string {
	if clause := strings.TrimSuffix(h.holder.Broken.Message, "."); clause != "" {
		return clause
	}
	return string(h.holder.Broken.Reason)
}

// hasStarted reports whether any container of a pod has ever run.
func hasStarted(pod *corev1.Pod) bool {
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		if c.State.Running != nil || c.State.Terminated != nil || c.LastTerminationState.Terminated != nil {
			return true
		}
	}
	return pod.Status.Phase != corev1.PodPending
}

// record records a warning Event on the pod. A device that flaps causes at most one a minute for each reason.
func (l *Loop) record(h *holding, reason, format string, args ...any) {
	// Once drops an Event that repeats a recent one with the same key.
	key := fmt.Sprintln(h.device.Resource, h.device.ID, h.since.Truncate(time.Minute).Unix())
	l.Events.Once(event.Event{Object: fleet.PodReference(h.pod), Key: key, Reason: reason, Message: fmt.Sprintf(format, args...)})
}
