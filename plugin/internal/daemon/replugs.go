package daemon

import (
	"sync/atomic"

	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// replugs adds up the buses on which device files have come or gone since the last sync.
type replugs struct {
	root    host.Root
	heard   latest.Signal
	changed atomic.Uint64
}

func newReplugs(root host.Root) *replugs { return &replugs{root: root, heard: latest.NewSignal()} }

// notice records that the watched file at path has changed. An empty path means that any file may have changed.
func (r *replugs) notice(path string) {
	r.changed.Or(uint64(r.root.BusesOf(path)))
	r.heard.Fire()
}

// take returns the buses to read again. The caller must then sync.
func (r *replugs) take() host.Change {
	select {
	case <-r.heard:
	default:
	}
	return host.Change(r.changed.Swap(0))
}
