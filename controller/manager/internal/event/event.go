// Package event records Kubernetes Events, and drops duplicates.
package event

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
	"k8s.io/utils/lru"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/internal/text"
)

const (
	component  = "nodefit-controller"
	maxSeen    = 16384 // Events that are remembered, to drop their duplicates
	backlog    = 2048  // Events that wait to be sent
	perSecond  = 50    // Events that may be sent each second
	maxMessage = 1024
	timeout    = 10 * time.Second // for one request
)

// Event is a Kubernetes Event about one object.
type Event struct {
	Object corev1.ObjectReference
	// Key distinguishes Events that have the same object and reason.
	Key string
	// Common marks an Event that thousands of objects may get. It is recorded only for the first object in each namespace.
	Common bool
	// Normal makes the Event's type Normal instead of Warning.
	Normal  bool
	Reason  string
	Message string
}

// Recorder logs Events and sends them in the background, so that no loop waits for one.
type Recorder struct {
	client rest.Interface
	config *config.Source
	log    *slog.Logger

	mu      sync.Mutex
	seen    *lru.Cache // the set of the dedupKeys of recent Events
	waiting chan *Event
}

// NewRecorder returns a Recorder that uses a client of the core API group.
func NewRecorder(client rest.Interface, config *config.Source, log *slog.Logger) *Recorder {
	return &Recorder{client: client, config: config, log: log, seen: lru.New(maxSeen), waiting: make(chan *Event, backlog)}
}

// Once records an Event, unless it has been recorded lately or too many are waiting. It reports whether the Event was recorded. Under the
// dry-run setting noPublish, the Event is only logged.
func (r *Recorder) Once(e Event) bool {
	key := e.dedupKey(r.config.Get().NoPublish)
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, seen := r.seen.Get(key); seen || len(r.waiting) == backlog {
		return false
	}
	r.seen.Add(key, nil)
	e.Message = text.Shorten(text.Printable(e.Message), maxMessage)
	level := slog.LevelWarn
	if e.Normal {
		level = slog.LevelInfo
	}
	r.log.Log(context.Background(), level, "Event", "kind", e.Object.Kind,
		"object", strings.TrimPrefix(e.Object.Namespace+"/"+e.Object.Name, "/"), "reason", e.Reason, "message", e.Message)
	if !key.logOnly {
		r.waiting <- &e
	}
	return true
}

// Run sends Events until ctx ends.
func (r *Recorder) Run(ctx context.Context) {
	limiter := rate.NewLimiter(perSecond, perSecond)
	for limiter.Wait(ctx) == nil {
		select {
		case <-ctx.Done():
		case e := <-r.waiting:
			r.deliver(ctx, e)
		}
	}
}

// deliver tries a few times to send an Event. After a failure that may be temporary, it forgets the Event, so that [Recorder.Once]
// accepts it again.
func (r *Recorder) deliver(ctx context.Context, e *Event) {
	var err error
	backoff := wait.Backoff{Duration: time.Second, Factor: 2, Steps: 5}
	gaveUp := wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (done bool, _ error) {
		err = r.send(ctx, e)
		return err == nil || isRefusal(err), nil
	})
	blocked := errors.Is(err, config.ErrNoPublish) // noPublish was set while the Event was queued.
	if gaveUp != nil || blocked {
		r.seen.Remove(e.dedupKey(false)) // An Event that was queued is never logOnly.
	}
	if err != nil && !blocked && ctx.Err() == nil {
		r.log.Error("Cannot write an Event", "object", e.Object.Name, "reason", e.Reason, "error", err)
	}
}

// isRefusal reports whether trying again at once would be of no use.
func isRefusal(err error) bool {
	return errors.Is(err, config.ErrNoPublish) || apierrors.IsForbidden(err) || apierrors.IsNotFound(err) || apierrors.IsInvalid(err)
}

func (r *Recorder) send(ctx context.Context, e *Event) error {
	now := metav1.Now()
	object := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{Namespace: e.Object.Namespace, Name: e.name()},
		InvolvedObject: e.Object, Type: corev1.EventTypeWarning, Reason: e.Reason, Message: e.Message,
		Source: corev1.EventSource{Component: component}, ReportingController: component,
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	if object.Namespace == "" {
		object.Namespace = metav1.NamespaceDefault
	}
	if e.Normal {
		object.Type = corev1.EventTypeNormal
	}
	err := r.client.Post().Namespace(object.Namespace).Resource("events").Timeout(timeout).Body(object).Do(ctx).Error()
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// name returns the Event's name. Every replica derives the same name, even after a restart, so the API server refuses a duplicate for as
// long as it keeps the Event.
func (e *Event) name() string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%s/%s %s %s", e.Object.Namespace, e.Object.Name, e.Object.UID, e.Reason, e.Key))
	const maxStem = 200 // It leaves room for the hash in a name of 253 characters.
	stem := e.Object.Name[:min(len(e.Object.Name), maxStem)]
	return fmt.Sprintf("%s.%x", strings.TrimRight(stem, "-."), sum[:8])
}

// dedupKey identifies duplicates. It includes logOnly, so that an Event that was only logged under noPublish can still be sent later.
type dedupKey struct {
	name    string
	logOnly bool
}

func (e Event) dedupKey(logOnly bool) dedupKey {
	if e.Common { // All objects of a namespace share the key. e is a copy, so the Event keeps its object.
		e.Object.Name, e.Object.UID = "", ""
	}
	return dedupKey{e.name(), logOnly}
}
