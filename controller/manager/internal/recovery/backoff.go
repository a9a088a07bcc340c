package recovery

import "time"

// A device that keeps failing must not have its pods replaced over and over. So pods are evicted or deleted in rounds: a round takes all
// the pods that are in trouble at that moment, and the pauses between rounds grow.

// The pause after the first round is firstPause. Each later one is twice as long, up to longestPause. After quietPeriod without a round,
// the pauses start afresh.
const (
	firstPause   = 30 * time.Second
	longestPause = 15 * time.Minute
	quietPeriod  = time.Hour
)

// backoff spaces out rounds of evictions or deletions. The zero value allows one at once.
type backoff struct {
	lastRound time.Time
	pause     time.Duration
}

// due returns when the next round may start.
func (b *backoff) due() time.Time { return b.lastRound.Add(b.pause) }

func (b *backoff) hasBeenQuiet(now time.Time) bool { return now.Sub(b.lastRound) > quietPeriod }

func (b *backoff) recordRound(now time.Time) {
	if b.hasBeenQuiet(now) {
		b.pause = 0
	}
	b.lastRound, b.pause = now, min(max(2*b.pause, firstPause), longestPause)
}

// join returns when a pod whose trouble began at since may be evicted. If the trouble began before the last round, the pod joins that
// round and may go now. Otherwise it waits for the pause to end, and then starts a new round.
func (b *backoff) join(since, now time.Time) time.Time {
	if since.Before(b.lastRound) {
		return now
	}
	if due := b.due(); due.After(now) {
		return due
	}
	b.recordRound(now)
	return now
}
