package recovery

import (
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
)

// A node's report lists its impaired devices: those that a pod holds but may be unable to use, or has been without. A report shows only the
// present. To know how long a pod's trouble has lasted, and whether it has been dealt with, the loop keeps this history.

// settleTime is how long a holder's situation must stay as it is before the pod is warned or replaced.
const settleTime = 3 * time.Second

// history is what is remembered of one node's impaired devices.
type history map[devices.Key]*deviceHistory

type deviceHistory struct {
	holders map[holderKey]*holderHistory
	// evictions is kept when the holders go, so that a device that keeps failing gets ever longer pauses between evictions.
	evictions backoff
}

type holderKey struct {
	pod              types.NamespacedName
	uid              types.UID
	container, claim string
}

func keyOf(h *v1alpha1.Holder) holderKey {
	return holderKey{types.NamespacedName{Namespace: h.Namespace, Name: h.Pod}, h.PodUID, h.Container, h.Claim}
}

type holderHistory struct {
	situation situation
	// since is when the situation was first seen.
	since time.Time
	// handled is true once the situation needs nothing more.
	handled bool
	// told counts the losses and returns of the device for which the pod has had an Event.
	told tally
}

// situation is all that decides what becomes of a holder. When any field changes, the holder's wait for settleTime starts again.
type situation struct {
	// conflict means that the kubelet has given the share to another pod too, replacePods that the policy allows evictions, and withdrawn
	// that no policy serves the resource any more.
	healthy, gone, conflict, replacePods, withdrawn bool

	// losses counts the times that the device has gone while this pod held it.
	losses int64
	// broken is the node's reason why the pod cannot use the device as it is, if any.
	broken v1alpha1.BreakageReason
	// movedTo is the node on which the device has turned up, if any.
	movedTo string
}

func situationOf(d *devices.ImpairedDevice, h *v1alpha1.Holder, movedTo string) situation {
	s := situation{
		healthy: d.Healthy, gone: d.Gone, conflict: d.Conflict, replacePods: d.ReplacePods, withdrawn: d.Withdrawn,
		losses: h.Losses, movedTo: movedTo,
	}
	if h.Broken != nil {
		s.broken = h.Broken.Reason
	}
	return s
}

// update brings the history of a device's holders up to date, and returns it. It forgets those that no longer hold the device.
func (h history) update(d *devices.ImpairedDevice, movedTo string, now time.Time) *deviceHistory {
	if h[d.Key()] == nil {
		h[d.Key()] = &deviceHistory{}
	}
	device := h[d.Key()]
	holders := map[holderKey]*holderHistory{}
	for _, holder := range d.Holders {
		record, current := device.holders[keyOf(&holder)], situationOf(d, &holder, movedTo)
		if record == nil {
			record = &holderHistory{situation: current, since: now, told: newTally()}
		} else if record.situation != current {
			record.situation, record.since, record.handled = current, now, false
		}
		holders[keyOf(&holder)] = record
	}
	device.holders = holders
	return device
}

// keepOnly forgets the holders of devices that are no longer impaired. It forgets such a device too, once quietPeriod has passed without
// an eviction.
func (h history) keepOnly(impaired []devices.ImpairedDevice, now time.Time) {
	current := map[devices.Key]bool{}
	for i := range impaired {
		current[impaired[i].Key()] = true
	}
	for key, device := range h {
		if current[key] {
			continue
		}
		device.holders = nil
		if device.evictions.hasBeenQuiet(now) {
			delete(h, key)
		}
	}
}
