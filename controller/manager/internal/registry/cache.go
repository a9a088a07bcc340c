package registry

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"k8s.io/utils/lru"
)

const (
	maxEntries = 8192

	// A query asks about one image for one pod. It runs as a look-up, and may start further look-ups as its steps.
	// These bound the queries that wait or run: in all, and for the images of one registry.
	maxQueries            = 4096
	maxQueriesPerRegistry = 1024

	errBusy reason = "too many look-ups are waiting"
)

// A key identifies an image and who asks for it. It is a hash, so that neither long names nor credentials are kept.
type key [sha256.Size]byte

func newKey(parts ...string) key {
	encoded, _ := json.Marshal(parts) // strings always encode
	return sha256.Sum256(encoded)
}

// A result is an answer with what the cache needs to know about it.
type result struct {
	Answer
	expires time.Time // A result with the zero time is not cached.
	// refusedBy lists the registries and mirrors that refused access, so that other credentials might get an answer there.
	refusedBy []source
}

// cache keeps the results of image look-ups until they expire or are the least recently used. Callers that ask for the same key at the same
// time share one look-up, which is called a flight.
type cache struct {
	now     func() time.Time
	results *lru.Cache

	mu                sync.Mutex
	flights           map[key]*flight
	queries           int // admitted and not yet answered
	queriesByRegistry map[string]int
}

func newCache(now func() time.Time) *cache {
	return &cache{now: now, results: lru.New(maxEntries), flights: map[key]*flight{}, queriesByRegistry: map[string]int{}}
}

func (c *cache) get(k key) (result, bool) {
	value, _ := c.results.Get(k)
	r, ok := value.(result)
	return r, ok && c.now().Before(r.expires)
}

// admit returns the flight for a new query, and starts one with lookUp if there is neither a flight nor a fresh result. The flight fails
// with errBusy if too many queries are waiting.
func (c *cache) admit(k key, registry string, lookUp func() result) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(k); f != nil {
		return f
	}
	if c.queries >= maxQueries || c.queriesByRegistry[registry] >= maxQueriesPerRegistry {
		return completed(result{Answer: Answer{Err: errBusy}})
	}
	c.queries++
	c.queriesByRegistry[registry]++
	return c.launch(k, lookUp, func() {
		c.queries--
		c.queriesByRegistry[registry]--
		if c.queriesByRegistry[registry] == 0 {
			delete(c.queriesByRegistry, registry)
		}
	})
}

// join is like admit, for the steps within a query that has been admitted. It has no limit, so that a burst of later queries cannot crowd
// out those steps.
func (c *cache) join(k key, lookUp func() result) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(k); f != nil {
		return f
	}
	return c.launch(k, lookUp, func() {})
}

// find returns a fresh result or a look-up in progress, or nil. The caller must have locked c.mu.
func (c *cache) find(k key) *flight {
	if r, ok := c.get(k); ok {
		return completed(r)
	}
	return c.flights[k]
}

// launch starts a look-up. The caller must have locked c.mu. release is called when the look-up has ended, with c.mu locked.
func (c *cache) launch(k key, lookUp func() result, release func()) *flight {
	f := &flight{done: make(chan struct{})}
	c.flights[k] = f
	go func() {
		f.result = lookUp()
		c.mu.Lock()
		defer c.mu.Unlock()
		if !f.result.expires.IsZero() {
			c.results.Add(k, f.result)
		}
		delete(c.flights, k)
		release()
		close(f.done)
	}()
	return f
}

// A flight is a look-up, in progress or complete, which any number of callers can wait for.
type flight struct {
	done   chan struct{}
	result result
}

// wait returns the flight's result, or an error if ctx ends first. The second select prefers the result if both have happened.
func (f *flight) wait(ctx context.Context) result {
	select {
	case <-f.done:
	case <-ctx.Done():
	}
	select {
	case <-f.done:
		return f.result
	default:
		return result{Answer: Answer{Err: fmt.Errorf("the look-up has not finished: %w", ctx.Err())}}
	}
}

func completed(r result) *flight {
	f := &flight{done: make(chan struct{}), result: r}
	close(f.done)
	return f
}
