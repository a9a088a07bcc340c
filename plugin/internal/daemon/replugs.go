package daemon

import (
	"sync/atomic"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// replugs collects the buses, such as USB, on which device files have come or gone since the last sync. The file watcher's goroutine calls
// notice, and the main loop calls take, so that a sync reads only those buses again.
type replugs struct {
	root    host.Root
	heard   latest.Signal // wakes the main loop
	changed atomic.Uint64 // a host.Change, which is a set of bits
}

func newReplugs(root host.Root) *replugs { return &replugs{root: root, heard: latest.NewSignal()} }

// notice records that the watched file at path has changed. An empty path means that any file may have changed.
func (r *replugs) notice(path string) {
	r.changed.Or(uint64(r.root.BusesOf(path)))
	r.heard.Fire()
}

// take returns the buses to read again, and clears both them and the pending signal. The caller must then sync.
func (r *replugs) take() host.Change {
	select {
	case <-r.heard:
	default:
	}
	return host.Change(r.changed.Swap(0))
}
