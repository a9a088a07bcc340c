package arch

import (
	"sync"
	"time"
)

// A tool that manages a DaemonSet, such as a GitOps controller, may undo nodefit's change to its template. Every write restarts the
// DaemonSet's pods, so nodefit must not fight such a tool at full speed.

// The first time that a change is undone, it is made again at once, since any redeployment may undo it. The next repeat waits for
// firstPause, and the pause then doubles each time. It is reset once a change has outlasted its pause by longestPause.
const (
	firstPause   = 5 * time.Minute
	longestPause = 12 * time.Hour
)

// reverts remembers the last write to each DaemonSet, and backs off when the same change has to be written again.
type reverts struct {
	mu   sync.Mutex
	last map[string]write // by <namespace>/<name>
}

type write struct {
	changeID string // equal for two writes of the same change
	at       time.Time
	pause    time.Duration // the wait before the same change may be written again
}

// due returns the earliest time at which a change may be written to a DaemonSet.
func (r *reverts) due(key, changeID string) time.Time {
	r.mu.Lock()
	defer r.mu.Unlock()
	if last := r.last[key]; last.changeID == changeID {
		return last.at.Add(last.pause)
	}
	return time.Time{}
}

// written records a write. A write that repeats the last one shows that the last one was undone, so the pause grows.
func (r *reverts) written(key, changeID string, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := write{changeID: changeID, at: now}
	if last := r.last[key]; last.changeID == changeID && now.Sub(last.at) < last.pause+longestPause {
		next.pause = min(max(2*last.pause, firstPause), longestPause)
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
