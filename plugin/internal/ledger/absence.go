package ledger

import (
	"time"

	"github.com/nodefit/nodefit/plugin/internal/device"
)

// settlingTime is how long after a device's arrival a reset or a replug still counts as part of that arrival.
const settlingTime = time.Minute

// absences returns the last two absences of a listed device. The controller uses them to tell hardware that has moved between nodes from a
// twin with the same serial number.
func (l *listing) absences(r *device.Resource, d *device.Device) (last, earlier device.Absence) {
	was, wasListed := l.previous.entry(device.Ref{Resource: r.Name, ID: d.ID})
	isPolicyUnchanged := !r.Withdrawn && l.previous.Selections[r.Name] == r.Selection
	switch {
	case d.Gone && !was.Gone: // The device has just gone.
		return device.Absence{From: l.now}, was.LastAbsence
	case !d.Gone && was.Gone && was.hadJustArrived(): // Back from a reset on arrival: extend the earlier absence.
		return device.Absence{From: was.EarlierAbsence.From, Until: l.now}, device.Absence{}
	case !d.Gone && was.Gone: // The device has returned.
		return device.Absence{From: was.LastAbsence.From, Until: l.now}, device.Absence{}
	case !wasListed && isPolicyUnchanged: // No edit explains the new device, so it is new hardware.
		return device.Absence{Until: l.now}, device.Absence{}
	}
	return was.LastAbsence, was.EarlierAbsence
}

// hadJustArrived reports whether a device that is gone went within settlingTime of its arrival.
func (e *Entry) hadJustArrived() bool {
	arrival := e.EarlierAbsence.Until
	return !arrival.IsZero() && e.LastAbsence.From.Sub(arrival) < settlingTime
}
