package cri

import "time"

// backoff spaces out the retries of calls to the container runtime that fail, since each may hang until its timeout.
type backoff struct {
	// pause starts at firstRetry, and doubles with each failed retry up to idlePause. It is 0 while nothing fails.
	pause time.Duration
	// next is when the next attempt is due.
	next time.Time
}

func (b *backoff) isDue() bool { return !time.Now().Before(b.next) }

// update ends a pass over the runtime's containers, and records whether any call is still failing. wasDue is what isDue returned before the
// pass. Passes also run for other reasons, and one that came before the retry was due does not lengthen the pause. The first failure is
// always due.
func (b *backoff) update(fails, wasDue bool) {
	switch {
	case !fails:
		*b = backoff{}
	case wasDue:
		b.pause = min(max(2*b.pause, firstRetry), idlePause)
		b.next = time.Now().Add(b.pause)
	}
}

// timer fires when the next attempt is due. It is nil while nothing fails.
func (b *backoff) timer() <-chan time.Time {
	if b.pause == 0 {
		return nil
	}
	return time.After(time.Until(b.next))
}
