package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	watchtools "k8s.io/client-go/tools/watch"
	"k8s.io/klog/v2"
)

// WatchFromNow watches a custom resource for changes from now on, and resumes the watch if it is interrupted. Each event carries a *O,
// from which any values that cannot be decoded have been left out. The exception is an Error event, which ends the watch.
func WatchFromNow[O any, P object[O]](ctx context.Context, from Source) (watch.Interface, error) {
	current, err := from.listMeta(ctx, metav1.ListOptions{Limit: 1}) // Only the current resource version is needed.
	if err != nil {
		return nil, err
	}
	return watchtools.NewRetryWatcherWithContext(ctx, current.ResourceVersion, &cache.ListWatch{
		WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
			return watchEach(ctx, from, options, func(_ watch.EventType, item *O, _ *DecodeError) runtime.Object { return P(item) })
		},
	})
}

// watchEach watches a custom resource, and passes each object through reduce. client-go's own watch ends at the first object
// that it cannot decode, and parses each event five times.
func watchEach[O any](ctx context.Context, from Source, options metav1.ListOptions, reduce reducer[O]) (watch.Interface, error) {
	options.Watch = true
	body, err := from.request(options).SetHeader("Accept", runtime.ContentTypeJSON).Stream(ctx)
	if err != nil {
		return nil, err
	}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	events := newStream(from.Resource, bufio.NewReaderSize(body, readSize))
	return watch.NewStreamWatcherWithLogger(klog.FromContext(ctx), &eventDecoder[O]{body, events, reduce}, reporter), nil
}

// reducer turns the object of an event into what an informer stores. The DecodeError is nil if the whole object could be decoded.
type reducer[O any] func(watch.EventType, *O, *DecodeError) runtime.Object

// eventDecoder implements [watch.Decoder] for the JSON events in the body of a watch.
type eventDecoder[O any] struct {
	body   io.Closer
	events *stream
	reduce reducer[O]
}

func (d *eventDecoder[O]) Close() { d.body.Close() }

// Decode returns the next event of the watch.
func (d *eventDecoder[O]) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object O               `json:"object"`
	}
	data, err := d.events.next(&event) // data is the event's text. An error with text means that a value did not fit its Go type.
	if len(data) == 0 {                // The stream itself has failed.
		return "", nil, err
	}
	if err == nil && event.Type != watch.Error {
		return event.Type, d.reduce(event.Type, &event.Object, nil), nil
	}
	return d.decodeUnusual(data)
}

// decodeUnusual decodes the text of an event that is an error, or whose object does not fit its Go type.
func (d *eventDecoder[O]) decodeUnusual(data []byte) (watch.EventType, runtime.Object, error) {
	var raw metav1.WatchEvent
	if err := json.Unmarshal(data, &raw); err != nil {
		return "", nil, err
	}
	action := watch.EventType(raw.Type)
	if action == watch.Error {
		status := new(metav1.Status)
		return action, status, json.Unmarshal(raw.Object.Raw, status)
	}
	object, fault, err := decodeFaulty[O](d.events.resource, raw.Object.Raw)
	if err != nil {
		return "", nil, err
	}
	return action, d.reduce(action, object, fault), nil
}
