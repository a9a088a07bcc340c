// Package fswatch signals when entries of some directories change.
//
// A directory need not exist yet, and may be replaced. Where inotify is not
// available, a Watcher warns, and then signals once a second until inotify works.
package fswatch

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/latest"
)

const (
	pollInterval = time.Second
	// maxSettles bounds how long a stream of events can delay a signal, in multiples of [Options.Settle].
	maxSettles = 20
)

// Dir is a directory to watch, without its subdirectories.
type Dir struct {
	Path string
	// Names are globs for the entries that matter. None means all.
	Names []string
}

func (d Dir) equal(other Dir) bool { return d.Path == other.Path && slices.Equal(d.Names, other.Names) }

// Options tune a Watcher.
type Options struct {
	Log *slog.Logger
	// Settle delays a signal until events have paused for this long, so
	// that a file is not read between being truncated and being written.
	Settle time.Duration
	// IgnoreWrites leaves out changes to a file's content. A Watcher of /dev needs this, since every packet through /dev/net/tun is a
	// write.
	IgnoreWrites bool
	// Notice, if set, is called before each signal with the path that has changed, or with "" if anything may have changed.
	Notice func(path string)
}

// Watcher merges file events into one signal.
type Watcher struct {
	options Options
	open    func() (notifier, error) // It makes the source of events: the library fsnotify, or plain inotify, which can leave out writes.
	dirs    latest.Value[[]Dir]
	changed latest.Signal
}

// New returns a Watcher of dirs. It does nothing until it is run.
func New(options Options, dirs ...Dir) *Watcher {
	w := &Watcher{options: options, open: openFsnotify, changed: latest.NewSignal()}
	if options.IgnoreWrites {
		w.open = openInotify
	}
	w.Set(dirs...)
	return w
}

// Set replaces what is watched.
func (w *Watcher) Set(dirs ...Dir) {
	current, _ := w.dirs.Get()
	if !slices.EqualFunc(current, dirs, Dir.equal) {
		w.dirs.Set(dirs)
	}
}

// Changed fires after any change. It also fires whenever watches have been put in place. So a caller that reads some files, and then calls
// Set for them, misses no change between the two.
func (w *Watcher) Changed() <-chan struct{} { return w.changed }

// Run watches until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	r := running{watcher: w, set: watchSet{open: w.open}}
	defer r.set.close()
	r.rewatch()
	for {
		select {
		case <-ctx.Done():
			return
		case <-r.dirsReplaced:
			r.rewatch()
		case <-r.poll:
			r.rewatch()
		case <-r.settled:
			r.settled = nil
			w.changed.Fire()
		case path := <-r.set.events():
			if path == overflow || // Events were lost.
				r.set.rewatchOn[path] { // A watched directory, or one on the way to it, has changed.
				r.rewatch()
			} else if r.set.matters(path) {
				r.signal(path)
			}
		}
	}
}

// running is the state of [Watcher.Run].
type running struct {
	watcher *Watcher
	// set has the inotify watches.
	set watchSet
	// dirsReplaced is closed by the next [Watcher.Set].
	dirsReplaced <-chan struct{}
	// poll fires when it is time to try again to make the watches. It is nil while they are in place.
	poll <-chan time.Time
	// settled fires when a delayed signal is due, and is nil while there is none to send. Each event puts the signal off by
	// [Options.Settle], but not beyond settleBy.
	settled  <-chan time.Time
	settleBy time.Time
}

// rewatch makes the watches for the current Dirs, and schedules another try if that fails. It also signals, since events may have been
// missed meanwhile.
func (r *running) rewatch() {
	var dirs []Dir
	dirs, r.dirsReplaced = r.watcher.dirs.Get()
	if err := r.set.rewatch(dirs); err != nil {
		if r.poll == nil { // Warn only of the first failure in a row.
			r.watcher.options.Log.Warn("cannot watch files, polling instead; raise fs.inotify.max_user_instances and max_user_watches",
				"error", err)
		}
		r.poll = time.After(pollInterval)
	} else {
		r.poll = nil
	}
	if len(dirs) > 0 {
		r.signal("")
	}
}

// signal tells the reader of a change, at once or when events have paused.
func (r *running) signal(path string) {
	if r.watcher.options.Notice != nil {
		r.watcher.options.Notice(path)
	}
	if r.watcher.options.Settle == 0 {
		r.watcher.changed.Fire()
		return
	}
	if r.settled == nil {
		r.settleBy = time.Now().Add(maxSettles * r.watcher.options.Settle)
	}
	r.settled = time.After(min(r.watcher.options.Settle, time.Until(r.settleBy)))
}
