// Package events says which parts of the host to read again, going by the
// kernel's uevents and its announcements of links, routes and mounts. It needs no capability.
package events

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

const (
	// settle is the pause that ends a burst. One device makes a dozen events.
	settle = 10 * time.Millisecond
	// maxDelay bounds how long a burst can put a change off.
	maxDelay = 500 * time.Millisecond
)

// Watcher merges the kernel's events into changes. A [host.Change] is a set of bits, one for each part of the host.
type Watcher struct {
	// Routed collects the links (network interfaces) that have gained a /32 or /128 address, or a route that is not a default one.
	// Changed leaves those events out, since they matter only on a link that the caller took to be unused.
	Routed *Routed

	log         *slog.Logger
	sockets     []*socket
	mountTables []string
	changed     chan host.Change
}

// Open starts to collect events, so that none is missed between a caller's first
// read and [Watcher.Run], which must follow. It logs a warning for each socket that cannot be opened. mountTables are
// the paths of mountinfo files to watch too.
func Open(log *slog.Logger, mountTables ...string) *Watcher {
	const kernelUevents = 1 // Group 2 is udev's.
	w := &Watcher{Routed: newRouted(), log: log, mountTables: mountTables, changed: make(chan host.Change)}
	// A socket's classify turns each of its messages into a Change.
	uevents := &socket{name: "uevents", protocol: unix.NETLINK_KOBJECT_UEVENT, groups: kernelUevents, classify: classifyUevent}
	routing := &socket{
		name: "links and routes", protocol: unix.NETLINK_ROUTE,
		groups: unix.RTMGRP_LINK | unix.RTMGRP_IPV4_ROUTE | unix.RTMGRP_IPV6_ROUTE | unix.RTMGRP_IPV4_IFADDR | unix.RTMGRP_IPV6_IFADDR,
		filter: withoutBulkRoutes(), classify: w.Routed.classify,
	}
	for _, s := range []*socket{uevents, routing} {
		if err := s.open(); err != nil {
			w.warn(s, err)
		} else {
			w.sockets = append(w.sockets, s)
		}
	}
	return w
}

func (w *Watcher) warn(s *socket, err error) {
	w.log.Warn("cannot hear the kernel's events; changes will wait for the next periodic scan", "events", s.name, "error", err)
}

// Changed gives what has changed since it was last received from.
func (w *Watcher) Changed() <-chan host.Change { return w.changed }

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	heard := make(chan host.Change)
	var listening sync.WaitGroup
	defer listening.Wait()
	for _, s := range w.sockets {
		listening.Go(func() {
			if err := s.listen(ctx, heard); ctx.Err() == nil {
				w.warn(s, err)
			}
		})
	}
	for _, table := range w.mountTables {
		listening.Go(func() { pollMounts(ctx, table, heard) })
	}
	merge(ctx, heard, w.changed)
}

// merge receives changes from in, and sends the union of each burst to out. It keeps receiving, however slow the reader of out is.
func merge(ctx context.Context, in <-chan host.Change, out chan<- host.Change) {
	var (
		pending        host.Change
		deadline       time.Time
		outOnceSettled chan<- host.Change // It is nil, which disables the send, until the burst is over.
	)
	settled := time.NewTimer(settle)
	settled.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case change := <-in:
			if pending == 0 {
				deadline = time.Now().Add(maxDelay)
			}
			pending |= change
			if outOnceSettled == nil {
				settled.Reset(min(settle, time.Until(deadline)))
			}
		case <-settled.C:
			outOnceSettled = out
		case outOnceSettled <- pending:
			pending, outOnceSettled = 0, nil
		}
	}
}
