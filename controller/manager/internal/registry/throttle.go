package registry

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"
)

const (
	// These bound the calls to registries that are in progress at once.
	maxCalls        = 64
	maxCallsPerHost = 8

	// A Retry-After up to maxPause is waited out within the look-up. A longer one fails it, and keeps us away from the
	// registry for up to maxRetryAfter.
	maxPause      = 3 * time.Second
	maxRetryAfter = 5 * time.Minute
)

// throttledError is a 429, with the time for which it asks us to stay away: zero if it does not say.
type throttledError struct{ wait time.Duration }

func (e *throttledError) Error() string {
	if e.wait == 0 {
		return "answered 429 Too Many Requests"
	}
	return fmt.Sprintf("answered 429 Too Many Requests, and is left alone for %s", e.wait.Round(time.Second))
}

// retryAfter reads both forms of the header: seconds and a date.
func retryAfter(header string, now time.Time) time.Duration {
	if seconds, err := strconv.ParseUint(header, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if date, err := http.ParseTime(header); err == nil {
		return min(max(date.Sub(now), 0), maxRetryAfter)
	}
	return 0
}

// slots bounds the calls in progress, in all and to each host, so that a host that hangs uses only its own share.
type slots struct {
	all chan struct{} // It has an item for each slot that is taken.

	mu    sync.Mutex
	hosts map[string]*hostSlots
}

type hostSlots struct {
	taken chan struct{}
	users int // counts the calls that run or wait, so that the last one can remove the host's entry
}

func newSlots() *slots {
	return &slots{all: make(chan struct{}, maxCalls), hosts: map[string]*hostSlots{}}
}

// run waits for a slot and runs call in it.
func (s *slots) run(ctx context.Context, host string, call func() error) error {
	own := s.enter(host)
	defer s.leave(host, own)
	// Take the host's slot first, so that a call which waits for its host holds none of the common ones.
	select {
	case own.taken <- struct{}{}:
		defer func() { <-own.taken }()
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case s.all <- struct{}{}:
		defer func() { <-s.all }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return call()
}

func (s *slots) enter(host string) *hostSlots {
	s.mu.Lock()
	defer s.mu.Unlock()
	own := s.hosts[host]
	if own == nil {
		own = &hostSlots{taken: make(chan struct{}, maxCallsPerHost)}
		s.hosts[host] = own
	}
	own.users++
	return own
}

func (s *slots) leave(host string, own *hostSlots) {
	s.mu.Lock()
	defer s.mu.Unlock()
	own.users--
	if own.users == 0 {
		delete(s.hosts, host)
	}
}
