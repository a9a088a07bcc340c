package live

import (
	"context"
	"reflect"
	"time"

	"github.com/nodefit/nodefit/internal/latest"
)

// worker is the goroutine that keeps one container in line with its newest Target, which says what devices the container should have.
type worker struct {
	target latest.Value[Target]
	cancel context.CancelFunc
	done   chan struct{}
}

func startWorker(ctx context.Context, options Options, target Target, report func(id string, result Result)) *worker {
	ctx, cancel := context.WithCancel(ctx)
	w := &worker{cancel: cancel, done: make(chan struct{})}
	w.target.Set(target)
	go func() {
		defer close(w.done)
		c := &container{options: options}
		defer c.close()
		for ctx.Err() == nil {
			w.pursue(ctx, c, report)
		}
	}()
	return w
}

func (w *worker) has(target Target) bool {
	current, _ := w.target.Get()
	return reflect.DeepEqual(current, target)
}

// repair starts another attempt, for when the container's device rules may have been reset to those that it started with. A container that
// should have just those rules needs none.
func (w *worker) repair() {
	if target, _ := w.target.Get(); !target.wantsGivenNumbers() {
		w.target.Set(target) // Even an equal target counts as a new one.
	}
}

// stop ends the worker, and waits for it. That takes no longer than a system call, since the worker gives up every other wait.
func (w *worker) stop() {
	w.cancel()
	<-w.done
}

// pursue works on the current target until there is another. A new target ends any wait at once, since it may take a
// device away, and that must not be held up.
func (w *worker) pursue(ctx context.Context, c *container, report func(id string, result Result)) {
	target, replaced := w.target.Get()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-replaced:
			cancel()
		case <-ctx.Done():
		}
	}()
	for {
		result := c.apply(ctx, target)
		if result.Err != nil && ctx.Err() != nil { // The attempt was cut short, so its failure is not reported.
			return
		}
		report(target.Container.ID, result)
		var retry <-chan time.Time
		if result.Err != nil {
			retry = time.After(retryDelay)
		}
		select {
		case <-retry:
		case <-ctx.Done():
			return
		}
	}
}
