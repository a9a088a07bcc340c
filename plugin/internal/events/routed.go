package events

import (
	"sync"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Routed collects the links (network interfaces) that have gained a single address (a /32 or /128), or a route that is not a default one.
// Pods and Services cause such events all the time, so they do not count as a [host.Change], which would start a sync. The caller looks at
// the links instead, and syncs only if one of them was thought to be unused.
type Routed struct {
	added   latest.Signal
	mu      sync.Mutex
	indexes map[uint32]bool
}

func newRouted() *Routed { return &Routed{added: latest.NewSignal(), indexes: map[uint32]bool{}} }

func (r *Routed) add(indexes ...uint32) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, index := range indexes {
		r.indexes[index] = true
		r.added.Fire()
	}
}

// Added fires when there are links to take.
func (r *Routed) Added() latest.Signal { return r.added }

// Take returns the names of the links collected since the last call.
func (r *Routed) Take() []string {
	r.mu.Lock()
	indexes := r.indexes
	r.indexes = map[uint32]bool{}
	r.mu.Unlock()
	names, _ := host.LinkNames(indexes) // After a failure, the next periodic scan finds the change.
	return names
}
