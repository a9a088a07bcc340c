package host

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/nodefit/nodefit/internal/latest"
)

// A read of sysfs can block for ever, as when a driver holds a device's lock, and the kernel cannot cancel it. So [TimedRead] runs each
// read on its own goroutine, and abandons it after a timeout. An "item" is one thing to read, such as a USB device, and its "group" is its
// bus or the like. A result that comes after the timeout is kept for a moment, or an item that is always slow could never be read.

const (
	// readTimeout is how long a caller waits for one item. Just after a read has hung, the other items of its group get only shortTimeout,
	// since they may be behind the same kernel lock.
	readTimeout  = time.Second
	shortTimeout = 100 * time.Millisecond
	// maxHung bounds the threads that one group of items can tie up.
	maxHung = 8
	// lateResultLife is how long the result of a read that returned late stays usable.
	lateResultLife = 2 * time.Second
)

// ErrHung says that a read has not returned. The kernel cannot cancel it.
var ErrHung = errors.New("the read hangs in the kernel")

// TimedRead calls f with a new Reader, and returns its result and the Reader's failure. If f
// takes too long, TimedRead returns [ErrHung] and leaves it running, so f must share no
// mutable data with the caller. No second read of that item starts until the first returns.
// group and name identify the item, and start the error's text: "the path" and "/mnt/x" give "the path /mnt/x: the read hangs…".
// Unlike the Inventory's methods, TimedRead is safe for concurrent use.
func TimedRead[T any](i *Inventory, group, name string, f func(Reader) T) (T, error) {
	value, err := i.watchdog.run(item{group, name}, func() (any, error) {
		r := i.root.Reader()
		value := f(r)
		return value, r.Err()
	})
	typed, _ := value.(T) // A read that hangs has no value.
	return typed, err
}

// watchdog keeps track of the reads that their callers have given up on.
type watchdog struct {
	// returned fires when an abandoned read returns.
	returned latest.Signal

	mu sync.Mutex
	// abandoned keeps each read that has timed out, until its late result has been used or has gone stale.
	abandoned   map[item]*read
	lastTimeout time.Time
}

// An item identifies one thing to read.
type item struct{ group, name string }

// A read is one attempt on an item, on a goroutine of its own.
type read struct {
	done chan struct{}
	// value and err may be used once done is closed.
	value any
	err   error

	// Guarded by watchdog.mu.
	returnedAt time.Time
	// outdated is true if the item was asked for again while this read hung. The item may have changed, so the result is not used.
	outdated bool
}

func (r *read) hasReturned() bool { return !r.returnedAt.IsZero() }

// isStale reports whether the read has returned with a result that can no longer be used.
func (r *read) isStale() bool {
	return r.hasReturned() && (r.outdated || time.Since(r.returnedAt) > lateResultLife)
}

// run calls f on a new goroutine, and waits for it until the timeout. If an abandoned read of the item has just returned, run uses
// that late result instead.
func (w *watchdog) run(it item, f func() (any, error)) (any, error) {
	admitted, err := w.admit(it)
	if err != nil {
		return nil, err
	}
	if late := admitted.late; late != nil {
		return late.value, late.err
	}
	r := &read{done: make(chan struct{})}
	go func() {
		r.value, r.err = f()
		w.finish(it, r)
	}()
	timer := time.NewTimer(admitted.timeout)
	defer timer.Stop()
	select {
	case <-r.done:
	case <-timer.C:
		if w.abandon(it, r) {
			return nil, it.hung()
		}
		// The read has returned just in time.
	}
	return r.value, r.err
}

func (it item) hung() error { return fmt.Errorf("%s %s: %w", it.group, it.name, ErrHung) }

// An admission says how to get an item's value: from late if that is set, or else from a new read with the timeout.
type admission struct {
	// late is an abandoned read whose result is still good.
	late    *read
	timeout time.Duration
}

// admit decides how an item is read, or says why no read may start.
func (w *watchdog) admit(it item) (admission, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for other, r := range w.abandoned {
		if r.isStale() {
			delete(w.abandoned, other)
		}
	}
	if r := w.abandoned[it]; r != nil {
		if !r.hasReturned() {
			r.outdated = true
			return admission{}, it.hung()
		}
		delete(w.abandoned, it)
		return admission{late: r}, nil
	}
	hung := 0
	for other, r := range w.abandoned {
		if other.group == it.group && !r.hasReturned() {
			hung++
		}
	}
	switch {
	case hung >= maxHung:
		return admission{}, fmt.Errorf("%s %s is not read, since for %d others %w", it.group, it.name, hung, ErrHung)
	case hung > 0 && time.Since(w.lastTimeout) < readTimeout:
		return admission{timeout: shortTimeout}, nil
	}
	return admission{timeout: readTimeout}, nil
}

// abandon gives up on a read, and reports false if it has returned after all.
func (w *watchdog) abandon(it item, r *read) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.hasReturned() {
		return false
	}
	w.abandoned[it], w.lastTimeout = r, time.Now()
	return true
}

// finish marks a read as returned. If it had been abandoned, finish fires [Inventory.Returned].
func (w *watchdog) finish(it item, r *read) {
	w.mu.Lock()
	defer w.mu.Unlock()
	r.returnedAt = time.Now()
	close(r.done)
	if w.abandoned[it] == r {
		w.returned.Fire()
	}
}

// Returned fires when a read that hung has returned, so that its item can be read again.
func (i *Inventory) Returned() <-chan struct{} { return i.watchdog.returned }

// HasSlowRead reports whether an abandoned read still hangs, or has a late result that has yet to be used or dropped.
func (i *Inventory) HasSlowRead() bool {
	i.watchdog.mu.Lock()
	defer i.watchdog.mu.Unlock()
	return len(i.watchdog.abandoned) > 0
}
