package cri

import (
	"context"
	"reflect"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
	runtimev1 "k8s.io/cri-api/pkg/apis/runtime/v1"

	"github.com/nodefit/nodefit/internal/latest"
)

// The Watcher lists the runtime's pods whenever they may have changed. It learns of a change in one of two ways:
//   - From the runtime's events, if the runtime sends each event to all its clients (client.broadcasts). Any other runtime counts as
//     having no events, since a subscriber would take them away from the kubelet.
//   - Otherwise from hints, which are signs on the host that a container may be starting or ending.
const (
	// idlePause is the time between two lists while nothing happens. Each makes two calls.
	idlePause = 2 * time.Minute
	// minPause is the least time between two lists.
	minPause = 5 * time.Millisecond
	// followTime is how long after a hint the Watcher keeps polling a runtime with no events.
	followTime = 10 * time.Second
	// The pause before connecting again doubles from firstRetry to lastRetry.
	firstRetry = 50 * time.Millisecond
	lastRetry  = 5 * time.Second
)

// Options configure a Watcher.
type Options struct {
	// Sockets are tried in order, under the directory Root.
	Root    string
	Sockets []string
}

// Watcher keeps a Snapshot up to date. Nothing waits for it, however slow the runtime is.
type Watcher struct {
	options  Options
	snapshot latest.Value[*Snapshot]
	changed  latest.Signal
	// hints fires when a container may be starting or ending.
	hints latest.Signal
	// listNow fires when the next list is due at once.
	listNow latest.Signal
	// answered is closed after the first attempt, whatever its outcome.
	answered chan struct{}
}

// NewWatcher returns a Watcher, which does nothing until it is run.
func NewWatcher(options Options) *Watcher {
	w := &Watcher{
		options: options, changed: latest.NewSignal(), hints: latest.NewSignal(), listNow: latest.NewSignal(), answered: make(chan struct{}),
	}
	w.snapshot.Set(&Snapshot{Awaited: true}) // Awaited means that a runtime may be there, and has yet to answer.
	return w
}

// Latest returns what the runtime last said, and a channel that is closed when it says something else.
func (w *Watcher) Latest() (snapshot *Snapshot, replaced <-chan struct{}) { return w.snapshot.Get() }

// Snapshot returns what the runtime last said.
func (w *Watcher) Snapshot() *Snapshot {
	snapshot, _ := w.snapshot.Get()
	return snapshot
}

// Changed fires when there is another Snapshot.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Answered is closed once the first attempt to ask the runtime has succeeded or failed.
func (w *Watcher) Answered() <-chan struct{} { return w.answered }

// Hint says that a container may be starting or ending, as a change of the host's mounts shows.
func (w *Watcher) Hint() { w.hints.Fire() }

// Ask makes the Watcher list the pods again at once. It is also a hint, so a runtime with no events is polled for a while afterwards.
func (w *Watcher) Ask() {
	w.listNow.Fire()
	w.hints.Fire()
}

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	pause := firstRetry
	for {
		c, err := connect(ctx, w.options.Root, w.options.Sockets)
		if err == nil {
			err = w.follow(ctx, c)
			_ = c.conn.Close() // It fails only if it is closed already.
		}
		if ctx.Err() != nil {
			return
		}
		if w.Snapshot().Current {
			pause = firstRetry // The connection worked until now, so start the backoff over.
		}
		w.publishFailure(err)
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		pause = min(2*pause, lastRetry)
	}
}

// publishFailure keeps the pods of the last Snapshot, and says why it is no longer current.
func (w *Watcher) publishFailure(err error) {
	stale := *w.Snapshot()
	stale.Current, stale.Problem = false, err.Error()
	// After a mere timeout, a runtime seems to be there, and may yet give its first answer. Any other failure ends the wait for that.
	if status.Code(err) != codes.DeadlineExceeded {
		stale.Awaited = false
	}
	w.publish(&stale)
}

// follow lists the pods whenever they may have changed, until that fails.
func (w *Watcher) follow(ctx context.Context, c *client) error {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	running.Go(func() { c.signalChanges(ctx, w.listNow) })

	connectedOrHinted := time.Now() // Hints are ignored while there are events, so it then stays the time of connecting.
	for {
		pods, err := c.list(ctx, w.Snapshot().Pods)
		if err != nil {
			return err
		}
		w.publish(&Snapshot{Current: true, CDI: c.cdi, Pods: pods})
		time.Sleep(minPause)
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-w.listNow:
		case <-c.retry.timer(): // A container could not be inspected, and is due another try.
		case <-time.After(pauseAfter(time.Since(connectedOrHinted), c.broadcasts.Load())):
		case <-w.hintsFor(c):
			connectedOrHinted = time.Now()
		}
	}
}

// hintsFor returns the channel of hints. A runtime with events needs no hints, so for it the channel is nil and never fires.
func (w *Watcher) hintsFor(c *client) <-chan struct{} {
	if c.broadcasts.Load() {
		return nil
	}
	return w.hints
}

// pauseAfter returns how long the next list can wait. elapsed is the time since connecting or, if a hint was taken later, since that hint.
func pauseAfter(elapsed time.Duration, hasEvents bool) time.Duration {
	if hasEvents {
		if elapsed < time.Second { // The first list may have come before the stream was open, so an event may have been lost.
			return time.Second
		}
		return idlePause
	}
	if elapsed > followTime {
		return idlePause
	}
	// A hint comes before the runtime's own record changes. So ask again and again, with pauses that grow by about a third each time.
	return elapsed / 3
}

// signalChanges fires listNow at each of the runtime's events, if it has any. It also fires when the connection is lost, with or without
// events, so that the Watcher notices at once.
func (c *client) signalChanges(ctx context.Context, listNow latest.Signal) {
	defer listNow.Fire()
	if c.broadcasts.Load() {
		if err := c.signalEvents(ctx, listNow); status.Code(err) != codes.Unimplemented {
			_ = c.conn.Close() // The stream has broken. Make the next list fail, so that Run reconnects and subscribes again.
			return
		}
		c.broadcasts.Store(false) // The runtime does not implement events, so fall back on hints.
		listNow.Fire()
	}
	c.conn.WaitForStateChange(ctx, connectivity.Ready) // This returns once the connection is no longer ready.
}

// signalEvents fires listNow at each event, and returns why the events have ended.
func (c *client) signalEvents(ctx context.Context, listNow latest.Signal) error {
	stream, err := c.GetContainerEvents(ctx, &runtimev1.GetEventsRequest{})
	if err != nil {
		return err
	}
	for {
		// The event's content is not needed, and would cost more to decode than the list. GetEventsRequest serves as a type with no fields.
		if err := stream.RecvMsg(&runtimev1.GetEventsRequest{}); err != nil {
			return err
		}
		listNow.Fire()
	}
}

// publish replaces the Snapshot if it differs, and closes w.answered after the first attempt.
func (w *Watcher) publish(next *Snapshot) {
	previous := w.Snapshot()
	if !reflect.DeepEqual(previous, next) {
		w.snapshot.Set(next)
		w.changed.Fire()
	}
	isFirstAttempt := !previous.Current && previous.Problem == "" // A success sets Current, and a failure sets Problem.
	if isFirstAttempt {
		close(w.answered)
	}
}
