package cri

import "time"

// backoff spaces out attempts that fail, since each may take all of callTimeout.
type backoff struct {
	// pause doubles with each failed retry. It is 0 while nothing fails.
	pause time.Duration
	// next is when the next attempt is due.
	next time.Time
}

func (b *backoff) isDue() bool { return !time.Now().Before(b.next) }

// update records whether something still fails. wasDue is what isDue returned before the attempt. The pause grows only if it was true, as
// it always is for the first failure.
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
