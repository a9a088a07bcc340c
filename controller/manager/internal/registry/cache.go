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

	// Queries that wait or run, in all and for the images of one registry.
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
	// refusedBy holds the sources at which a credential might turn a failure into an answer.
	refusedBy []source
}

// A flight is a look-up in progress, which any number of callers can wait for.
type flight struct {
	done   chan struct{}
	result result
}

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

// cache keeps results until they expire or are the least recently used, and merges look-ups for the same key.
type cache struct {
	now     func() time.Time
	results *lru.Cache

	mu      sync.Mutex
	flights map[key]*flight
	queries int            // admitted and not yet answered
	load    map[string]int // the same, by registry
}

func newCache(now func() time.Time) *cache {
	return &cache{now: now, results: lru.New(maxEntries), flights: map[key]*flight{}, load: map[string]int{}}
}

func (c *cache) get(k key) (result, bool) {
	value, _ := c.results.Get(k)
	r, ok := value.(result)
	return r, ok && c.now().Before(r.expires)
}

// join returns the flight for k, and starts one with lookUp if there is neither a flight nor a fresh result. Unlike admit it has no
// limit, so that a burst of later queries cannot crowd out the steps of an admitted query.
func (c *cache) join(k key, lookUp func() result) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(k); f != nil {
		return f
	}
	return c.launch(k, lookUp, func() {})
}

// admit is like join, for a new query. It fails with errBusy if too many queries are waiting.
func (c *cache) admit(k key, registry string, lookUp func() result) *flight {
	c.mu.Lock()
	defer c.mu.Unlock()
	if f := c.find(k); f != nil {
		return f
	}
	if c.queries >= maxQueries || c.load[registry] >= maxQueriesPerRegistry {
		return completed(result{Answer: Answer{Err: errBusy}})
	}
	c.queries++
	c.load[registry]++
	return c.launch(k, lookUp, func() {
		c.queries--
		c.load[registry]--
		if c.load[registry] == 0 {
			delete(c.load, registry)
		}
	})
}

// find returns a fresh result or a look-up in progress, or nil. The caller must have locked c.mu.
func (c *cache) find(k key) *flight {
	if r, ok := c.get(k); ok {
		return completed(r)
	}
	return c.flights[k]
}

// launch starts a look-up. The caller must have locked c.mu, and release is called with c.mu locked.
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
