package arch

import (
	"sync"
	"time"
)

// The first time that a change is undone, it is made again at once, since any redeployment may undo it. After that the pause doubles
// each time. The pause is reset once a change has lasted longer than the longest pause.
const (
	firstPause = 5 * time.Minute
	lastPause  = 12 * time.Hour
)

// reverts backs off when a DaemonSet's owner keeps undoing a change, since each write rolls out its pods.
type reverts struct {
	mu   sync.Mutex
	last map[string]write
}

type write struct {
	desired string
	at      time.Time
	pause   time.Duration
}

// due returns the earliest time at which the desired change may be written to a DaemonSet.
func (r *reverts) due(key, desired string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.last[key]; last.desired == desired {
		return last.at.Add(last.pause)
	}
	return time.Time{}
}

func (r *reverts) written(key, desired string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := write{desired: desired, at: now}
	if last := r.last[key]; last.desired == desired && now.Sub(last.at) < last.pause+lastPause {
		next.pause = min(max(2*last.pause, firstPause), lastPause)
	}
	if r.last == nil {
		r.last = map[string]write{}
	}
	r.last[key] = next
}

func (r *reverts) forget(key string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.last, key)
}
