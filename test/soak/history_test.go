package soak

import (
	"slices"
	"sync"
	"time"
)

// A history says which stick had which device number when. It is safe for concurrent use.
type history struct {
	mu    sync.Mutex
	stays [sharedStick + 1][]stay
}

// A stay starts just before a stick is plugged in. It is pulled between leaving and end, which are zero until then.
type stay struct {
	number              number
	start, leaving, end time.Time
}

func (h *history) begin(which stick, n number, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stays[which] = append(h.stays[which], stay{number: n, start: now})
}

func (h *history) leave(which stick, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stays[which][len(h.stays[which])-1].leaving = now
}

func (h *history) end(which stick, now time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.stays[which][len(h.stays[which])-1].end = now
}

// had reports whether a stick had a number at some moment between two times.
func (h *history) had(which stick, n number, from, to time.Time) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return which != noStick && slices.ContainsFunc(h.stays[which], func(s stay) bool {
		return s.number == n && !s.start.After(to) && (s.end.IsZero() || !s.end.Before(from))
	})
}

// due returns what the holder of a stick should have at a time, and since when.
func (h *history) due(which stick, at time.Time) (want reach, since time.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range slices.Backward(h.stays[which]) {
		switch {
		case s.start.After(at):
		case s.leaving.IsZero() || s.leaving.After(at):
			return reach{File: &s.number, Usable: true, Allowed: []number{s.number}}, s.start
		default:
			return reach{}, s.leaving
		}
	}
	return reach{}, time.Time{}
}
