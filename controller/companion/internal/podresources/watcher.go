package podresources

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"reflect"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
	podresourcesv1 "k8s.io/kubelet/pkg/apis/podresources/v1"

	"github.com/nodefit/nodefit/internal/latest"
)

// The watcher asks the kubelet which pods hold which CPUs, memory and devices. It polls soon after each sign of a change, and then ever
// less often: after 0.5 s, 1 s, 2 s and so on, up to [Options.Interval]. A kubelet that has just restarted lists too few pods, so the
// watcher ignores its answers until they seem complete.

const (
	// minGap is the least time between two polls. The kubelet allows 100 calls a second for all its
	// clients together, and pod networking may be one of them.
	minGap = 250 * time.Millisecond
	// settle gives the kubelet time to finish admitting a pod before it is polled. The kubelet's List call rebuilds the set of held
	// devices, which is not safe during an Allocate.
	settle = 100 * time.Millisecond
	// maxSettle bounds how long a stream of changes can put a poll off.
	maxSettle = 2 * time.Second
	// followUp is the pause after the poll that a change has caused. One poll is not enough: the kubelet lists a pod some time after it
	// has written the pod's allocations to a file, and changes no file when it releases them.
	followUp = 500 * time.Millisecond
	// allocatableTTL is how long polls reuse the allocatable resources, which are the costliest part to read.
	// A change to the allocatable resources fires [Options.Changed], and they are then read again at once.
	allocatableTTL = time.Minute
	// warmUp is how long a kubelet may take to learn of all its pods, once it has reached the API server.
	warmUp = 10 * time.Second
	// maxThrottled is how many polls in a row may be rate-limited before the snapshot becomes stale.
	maxThrottled = 4
	// maxRetry is the longest pause after a failed poll.
	maxRetry    = 10 * time.Second
	callTimeout = 5 * time.Second
)

// retryBackoff doubles the delay after each failed poll. With jitter, it goes from at most 500 ms to at most maxRetry.
var retryBackoff = wait.Backoff{Duration: 375 * time.Millisecond, Cap: maxRetry * 3 / 4, Factor: 2, Jitter: 1.0 / 3, Steps: math.MaxInt32}

var errWarmingUp = errors.New("the kubelet has just started, and may not know all its pods yet")

// Options are what a Watcher needs.
type Options struct {
	Log    *slog.Logger
	Client podresourcesv1.PodResourcesListerClient
	// Started returns when the kubelet started, as [Kubelet.Started] does.
	Started func() time.Time
	// Namespace is the namespace of the companion's own pod, if it runs in one.
	Namespace string
	// Changed fires when the kubelet has started, or has written one of its state files.
	Changed <-chan struct{}
	// Ended fires when a pod has ended.
	Ended <-chan struct{}
	// Interval is the longest time between two polls.
	Interval time.Duration
}

// Watcher polls the pod-resources API, which has no watch.
type Watcher struct {
	options  Options
	snapshot latest.Value[*Snapshot]

	// pause is the time to wait after the next poll that succeeds. It doubles with each such poll, and a change resets it to followUp.
	pause time.Duration
	// backoff gives the time to wait after a poll that fails.
	backoff wait.Backoff
	// throttled counts the polls in a row that the kubelet has rate-limited.
	throttled int
	// trustedStart is the start time of the last kubelet whose answer was accepted as complete. Another start time means a restart.
	trustedStart time.Time
	// lastWithoutAPIServer is when a restarted kubelet last answered without having reached the API server.
	lastWithoutAPIServer time.Time
	// allocatableAt is when the snapshot's allocatable resources were read. It is zero if they may have changed since.
	allocatableAt time.Time
}

// NewWatcher returns a Watcher, which does nothing until it is run.
func NewWatcher(options Options) *Watcher {
	return &Watcher{options: options, pause: followUp, backoff: retryBackoff}
}

// Get returns the newest snapshot, and a channel that is closed when there is a different one. The
// snapshot is nil until the first poll has succeeded or failed.
func (w *Watcher) Get() (*Snapshot, <-chan struct{}) { return w.snapshot.Get() }

// Run polls the kubelet until ctx ends. After a change, two polls in a row read the allocatable resources again, since the first may
// come before the kubelet has finished the change.
func (w *Watcher) Run(ctx context.Context) {
	causedByChange := false
	for ctx.Err() == nil {
		pause := min(w.poll(ctx), w.options.Interval)
		if causedByChange {
			w.expireAllocatable() // for the second poll after the change
		}
		causedByChange = w.wait(ctx, pause)
		if causedByChange {
			w.pause = followUp
			w.expireAllocatable() // for the first poll after the change
		}
	}
}

// poll updates the snapshot, and returns the delay until the next poll.
func (w *Watcher) poll(ctx context.Context) time.Duration {
	next, err := w.fetch(ctx)
	if ctx.Err() != nil {
		return 0
	}
	// The kubelet's rate limit is shared, so tolerate a few refusals before the snapshot counts as stale.
	if status.Code(err) == codes.ResourceExhausted {
		w.throttled++
		if w.throttled <= maxThrottled {
			return w.backoff.Step()
		}
	} else {
		w.throttled = 0
	}
	if err != nil {
		w.markStale(err)
		return w.backoff.Step()
	}
	w.backoff = retryBackoff

	previous, _ := w.Get()
	started := w.options.Started()
	if w.isWarmingUp(started, previous, next) {
		w.markStale(errWarmingUp)
		return followUp
	}
	if previous != nil && previous.State != Current {
		w.options.Log.Info("the kubelet's allocations are known")
	}
	if !reflect.DeepEqual(previous, next) {
		w.snapshot.Set(next)
	}
	w.trustedStart = started
	pause := min(w.pause, w.options.Interval)
	w.pause = 2 * pause
	return pause
}

// fetch asks the kubelet for a new snapshot. It reuses the previous snapshot's allocatable resources until they expire.
func (w *Watcher) fetch(ctx context.Context) (*Snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	pods, err := w.options.Client.List(ctx, &podresourcesv1.ListPodResourcesRequest{})
	if err != nil {
		return nil, fmt.Errorf("list pod resources: %w", err)
	}
	snapshot := &Snapshot{State: Current, Pods: podsOf(pods)}
	if time.Since(w.allocatableAt) < min(allocatableTTL, w.options.Interval) {
		previous, _ := w.Get() // It is not nil: the poll that set allocatableAt has also stored a snapshot.
		snapshot.Allocatable = previous.Allocatable
	} else {
		allocatable, err := w.options.Client.GetAllocatableResources(ctx, &podresourcesv1.AllocatableResourcesRequest{})
		if err != nil {
			return nil, fmt.Errorf("get allocatable resources: %w", err)
		}
		snapshot.Allocatable, w.allocatableAt = resourcesOf(allocatable), time.Now()
	}
	return snapshot, nil
}

// isWarmingUp reports whether to ignore the new answer, next, because a kubelet that has just started may not know all its pods.
// Such a kubelet goes through two phases, and is trusted for good once one of its answers has been accepted:
//  1. It has not reached the API server, which may take any time. The sign is that it has stopped listing the companion's namespace,
//     although the companion runs there. Every answer is ignored, and its time is noted in lastWithoutAPIServer.
//  2. It is learning of its pods, for up to warmUp after its start or after phase 1. Only an answer that seems incomplete is ignored.
func (w *Watcher) isWarmingUp(kubeletStart time.Time, previous, next *Snapshot) bool {
	if kubeletStart.Equal(w.trustedStart) {
		return false
	}
	if w.listsOwnNamespace(previous) && !w.listsOwnNamespace(next) {
		w.lastWithoutAPIServer = time.Now()
		return true
	}
	age := time.Since(kubeletStart)
	justStarted := 0 <= age && age < warmUp
	justReachedAPIServer := time.Since(w.lastWithoutAPIServer) < warmUp
	return (justStarted || justReachedAPIServer) && seemsIncomplete(previous, next)
}

func (w *Watcher) listsOwnNamespace(s *Snapshot) bool {
	return s != nil && slices.ContainsFunc(s.Pods, func(pod Pod) bool { return pod.Namespace == w.options.Namespace })
}

// seemsIncomplete reports whether next seems to come from a kubelet that is still starting: it lists no
// pods, or has lost the allocations of a pod in the previous snapshot.
func seemsIncomplete(previous, next *Snapshot) bool {
	if len(next.Pods) == 0 {
		return true
	}
	if previous == nil {
		return false
	}
	for _, pod := range previous.Pods {
		// For a pod that next does not list, inNext is the zero Pod, which has no allocations.
		if inNext, _ := next.pod(pod); pod.hasAllocations() && !inNext.hasAllocations() {
			return true
		}
	}
	return false
}

// markStale keeps the last snapshot, but marks it as no longer current.
func (w *Watcher) markStale(reason error) {
	w.expireAllocatable()
	switch previous, _ := w.Get(); {
	case previous == nil:
		w.snapshot.Set(&Snapshot{State: Unknown})
	case previous.State == Current:
		stale := *previous
		stale.State = Stale
		w.snapshot.Set(&stale)
	default: // The snapshot is already stale or unknown.
		return
	}
	w.options.Log.Warn("the kubelet's allocations are not known; the topology stays as it is", "reason", reason)
}

// wait returns when the next poll is due, and reports whether that is because something has changed.
func (w *Watcher) wait(ctx context.Context, pause time.Duration) (changed bool) {
	earliest := time.Now().Add(minGap)
	due := time.After(max(pause, minGap))
	for {
		select {
		case <-ctx.Done():
			return false
		case <-due:
			return false
		case <-w.options.Changed: // Go on below the select.
		case <-w.options.Ended:
			// Ignore the end of a pod unless some pod holds something that could be released.
			if previous, _ := w.Get(); previous == nil || !slices.ContainsFunc(previous.Pods, Pod.hasAllocations) {
				continue
			}
		}
		w.awaitQuiet(ctx, earliest)
		return true
	}
}

// awaitQuiet returns once the kubelet's files have stopped changing, and not before earliest. It waits for at most maxSettle.
func (w *Watcher) awaitQuiet(ctx context.Context, earliest time.Time) {
	limit := time.After(maxSettle)
	for {
		select {
		case <-w.options.Changed:
			continue
		case <-time.After(max(settle, time.Until(earliest))):
		case <-limit:
		case <-ctx.Done():
		}
		return
	}
}

// expireAllocatable makes the next poll read the allocatable resources again.
func (w *Watcher) expireAllocatable() { w.allocatableAt = time.Time{} }
