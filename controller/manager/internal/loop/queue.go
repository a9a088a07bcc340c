package loop

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/nodefit/nodefit/controller/internal/config"
)

const (
	firstRetryDelay = 50 * time.Millisecond
	maxRetryDelay   = time.Minute
)

// Queue is a loop's work queue. No two workers have the same key at once. A key that fails is retried with back-off, and does
// not delay the others.
//
// Until it runs, a queue drops the keys that it is given: a standby replica would collect them for months, and a leader starts
// with a pass over all objects anyway.
type Queue[K comparable] struct {
	items workqueue.TypedRateLimitingInterface[K]
	// lanes is the storage inside items. It has one lane for urgent keys, and one for keys that can wait.
	lanes   *lanes[K]
	running atomic.Bool
	close   func()
	env     Env
	log     *slog.Logger
}

// NewQueue returns a queue that lasts until ctx ends. Its name is for logs and metrics.
func NewQueue[K comparable](ctx context.Context, env Env, name string) *Queue[K] {
	lanes := newLanes[K]()
	ordered := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[K]{Queue: lanes})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[K]{Queue: ordered})
	backoff := workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstRetryDelay, maxRetryDelay)
	items := workqueue.NewTypedRateLimitingQueueWithConfig(backoff, workqueue.TypedRateLimitingQueueConfig[K]{DelayingQueue: delaying})

	q := &Queue[K]{items: items, lanes: lanes, close: sync.OnceFunc(items.ShutDown), env: env, log: env.Log.With("queue", name)}
	context.AfterFunc(ctx, q.close)
	promauto.With(env.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nodefit_queue_depth", Help: "Objects that wait to be reconciled. Labels: queue.", ConstLabels: prometheus.Labels{"queue": name},
	}, func() float64 { return float64(items.Len()) })
	return q
}

// Add queues the key of an object that has changed.
func (q *Queue[K]) Add(key K) { q.add(key, false /* canWait */) }

// AddBehind queues keys at a low priority, so that a full resync does not delay keys from [Queue.Add].
func (q *Queue[K]) AddBehind(keys ...K) {
	for _, key := range keys {
		q.add(key, true /* canWait */)
	}
}

func (q *Queue[K]) add(key K, canWait bool) {
	if q.running.Load() {
		q.lanes.expect(key, canWait) // items.Add takes no priority, so tell the lanes beforehand.
		q.items.Add(key)
	}
}

// Handler reconciles one key, and returns when to do so again; the zero time means never. A conflict is retried like any error,
// but is not logged.
type Handler[K comparable] func(ctx context.Context, key K) (recheck time.Time, err error)

// RunWithResync handles keys until ctx ends, and can be called once. addAll should add the key of every object. It is called at the start,
// and again when changed fires, the configuration is reloaded or the resync period has passed. The workers start after its first call.
func (q *Queue[K]) RunWithResync(ctx context.Context, workers int, handle Handler[K], changed <-chan struct{}, addAll func()) {
	var working sync.WaitGroup
	startWorkers := sync.OnceFunc(func() {
		for range workers {
			working.Go(func() {
				for q.next(ctx, handle) {
				}
			})
		}
	})
	q.running.Store(true)
	q.env.Resync(ctx, changed, func() {
		addAll()
		startWorkers()
	})
	q.close()
	working.Wait()
}

// next handles one key. It returns false when the queue has shut down.
func (q *Queue[K]) next(ctx context.Context, handle Handler[K]) bool {
	key, closed := q.items.Get()
	if closed || ctx.Err() != nil { // A queue that has shut down still gives out what it has.
		return false
	}
	defer q.items.Done(key)

	recheck, err := handle(ctx, key)
	switch {
	case ctx.Err() != nil:
		return false
	case errors.Is(err, config.ErrNoPublish): // A dry run blocked the write. Turning noPublish off starts a resync.
		q.items.Forget(key)
	case err != nil:
		if !apierrors.IsConflict(err) {
			q.log.Error("Failed; will retry", "object", key, "error", err)
		}
		q.items.AddRateLimited(key)
	default:
		q.items.Forget(key)
		if !recheck.IsZero() {
			q.items.AddAfter(key, time.Until(recheck))
		}
	}
	return true
}
