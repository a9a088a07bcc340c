package ledger

import (
	"time"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

// An absence is a time for which a device was not on the host. The controller uses absences to tell hardware that has moved between nodes
// from a twin with the same serial number.

// settlingTime is how long after a device's arrival a reset or a replug still counts as part of that arrival.
const settlingTime = time.Minute

// absences returns the last two absences of a listed device, by comparing the device with its entry in the previous ledger. A stick that is
// unplugged at 10:00 has the last absence {From: 10:00}. If it is back at 10:05, that becomes {From: 10:00, Until: 10:05}.
//
// The absence before the last one is kept only while the device is gone, because its end says when the device arrived.
func (l *listing) absences(r *device.Resource, d *device.Device) (last, earlier device.Absence) {
	was, wasListed := l.previous.entry(device.Ref{Resource: r.Name, ID: d.ID})
	// A withdrawn resource has no policy any more. Selection is a hash of the policy's spec.devices.
	isPolicyUnchanged := !r.Withdrawn && l.previous.Selections[r.Name] == r.Selection
	switch {
	case d.Gone && !was.Gone: // The device has just gone.
		return device.Absence{From: l.now}, was.LastAbsence
	case !d.Gone && was.Gone && was.hadJustArrived(): // The device only reset itself on arrival, so both absences count as one.
		return device.Absence{From: was.EarlierAbsence.From, Until: l.now}, device.Absence{}
	case !d.Gone && was.Gone: // The device has returned.
		return device.Absence{From: was.LastAbsence.From, Until: l.now}, device.Absence{}
	case !wasListed && isPolicyUnchanged: // No edit of the policy explains the new device, so it has just been plugged in.
		return device.Absence{Until: l.now}, device.Absence{}
	}
	return was.LastAbsence, was.EarlierAbsence
}

// hadJustArrived reports whether a device that is gone went within settlingTime of its arrival.
func (e *Entry) hadJustArrived() bool {
	arrival := e.EarlierAbsence.Until
	return !arrival.IsZero() && e.LastAbsence.From.Sub(arrival) < settlingTime
}
