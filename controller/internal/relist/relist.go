// Package relist makes a client-go reflector list again when etcd may have been restored from a copy.
//
// A restore takes resource versions back. The API server accepts a watch from a version that it has not reached, and
// sends nothing until it has, so a reflector that resumes its watch misses every change until then.
package relist

import (
	"context"
	"errors"
	"math"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

const (
	// timeoutSlack is how late a watch may end and still count as having timed out.
	timeoutSlack = 5 * time.Second
	probeTimeout = 15 * time.Second
)

// Backoff paces the attempts to reach the API server. With client-go's default, changes would be missed for up to a minute
// after an outage.
func Backoff() *wait.Backoff {
	return &wait.Backoff{Duration: 250 * time.Millisecond, Cap: 8 * time.Second, Factor: 2, Jitter: 1, Steps: math.MaxInt32}
}

// AfterRestore wraps the source of one reflector, so that the reflector lists again whenever resuming its watch might miss changes.
//
// A restore needs a restart of the API servers, which interrupts every watch. So an interrupted watch is resumed only if an API server
// answers at once, and has reached the watch's version. After an outage the reflector always lists again, since versions may have gone
// back and caught up in the meantime.
//
// probe asks for the current version with a list of at most one object. It is not called after a watch that ended by its own timeout.
func AfterRestore(source *cache.ListWatch, probe cache.ListWithContextFunc) *cache.ListWatch {
	g := &guard{source: source, probe: probe}
	return &cache.ListWatch{ListWithContextFunc: g.list, WatchFuncWithContext: g.watch}
}

// guard sits between a reflector and its source. It makes the reflector list again by failing a watch with a ResourceExpired error. It
// needs no lock, because a reflector makes one call at a time.
type guard struct {
	source *cache.ListWatch
	probe  cache.ListWithContextFunc
	// watchTimesOutAt is when the last watch was to time out. It is zero if there has been a list since.
	watchTimesOutAt time.Time
}

func (g *guard) list(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
	g.watchTimesOutAt = time.Time{}
	if options.ResourceVersion != "0" { // "0" accepts any version.
		options.ResourceVersion = "" // Ask for the latest: the API server would wait for a version that a restore has lost.
	}
	return g.source.ListWithContext(ctx, options)
}

func (g *guard) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	// A watch either resumes from a version, or begins by sending every object, in place of a list.
	resumes := options.SendInitialEvents == nil
	if !resumes {
		options.ResourceVersion = "" // Ask for the latest version, for the same reason as in list.
	} else if g.interrupted() {
		if err := g.checkVersion(ctx, options.ResourceVersion); err != nil {
			return nil, err
		}
	}
	if options.TimeoutSeconds != nil {
		g.watchTimesOutAt = time.Now().Add(time.Duration(*options.TimeoutSeconds) * time.Second)
	}
	w, err := g.source.WatchWithContext(ctx, options)
	if resumes && unreachable(err) {
		return nil, g.awaitServer(ctx, err)
	}
	return w, err
}

// interrupted reports whether the last watch ended before its timeout, or too long after it.
func (g *guard) interrupted() bool {
	late := time.Since(g.watchTimesOutAt)
	return !g.watchTimesOutAt.IsZero() && (late < 0 || late > timeoutSlack)
}

// checkVersion returns an error unless a watch can be resumed from a version.
func (g *guard) checkVersion(ctx context.Context, version string) error {
	current, err := g.currentVersion(ctx)
	if unreachable(err) {
		return g.awaitServer(ctx, err)
	}
	if err != nil {
		return apierrors.NewResourceExpired("the current resource version is unknown: " + err.Error())
	}
	if order, err := resourceversion.CompareResourceVersion(current, version); err == nil && order < 0 {
		return apierrors.NewResourceExpired("resource versions have gone back from " + version + " to " + current)
	}
	return nil
}

func (g *guard) currentVersion(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	list, err := g.probe(ctx, metav1.ListOptions{Limit: 1})
	if err != nil {
		return "", err
	}
	return meta.NewAccessor().ResourceVersion(list)
}

// awaitServer waits until an outage is over, and returns the error that makes a reflector list again.
func (g *guard) awaitServer(ctx context.Context, cause error) error {
	if ctx.Err() == nil {
		klog.FromContext(ctx).Info("Cannot reach the API server; will list again when it is back", "error", cause)
	}
	// Pause before the first probe, and count each pause from the end of a probe.
	const immediate, sliding = false, true
	// Until fails only when ctx ends.
	_ = Backoff().DelayFunc().Until(ctx, immediate, sliding, func(ctx context.Context) (bool, error) {
		_, err := g.currentVersion(ctx)
		return !unreachable(err), nil
	})
	return apierrors.NewResourceExpired("the API server was unreachable")
}

// unreachable reports whether a request failed without an answer from the API server.
func unreachable(err error) bool {
	_, is := errors.AsType[*url.Error](err)
	return is
}
