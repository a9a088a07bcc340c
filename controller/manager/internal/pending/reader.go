package pending

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/shortage"
)

// To explain why a pod is Pending, the loop needs two kinds of object that are too many to watch. One is the pod's ResourceClaims. The
// other is the pods that hold the devices, whose revision shows whether a rolling update is stuck on its own old pod. They are read on
// demand, a limited number in each pass over the Pending pods, and cached from one pass to the next.

const (
	readsPerPass = 100
	// timeout bounds each request. A pass also stops reading once its requests have taken this long in all.
	timeout = 10 * time.Second
)

// reader is a [shortage.Reader] for one pass.
type reader struct {
	ctx     context.Context
	clients fleet.Clients
	reads   *reads
	// fresh is true if an object that an earlier pass has read must be read again, as it must before an Event is recorded.
	fresh bool
}

func (r reader) Claim(namespace, name string) (shortage.Claim, error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	return r.reads.claims.get(key, r.fresh, func() (shortage.Claim, error) {
		var claim resourcev1.ResourceClaim
		err := r.get(r.clients.Resource, "resourceclaims", key, &claim)
		return shortage.NewClaim(&claim), err
	})
}

func (r reader) Revision(namespace, name string) (shortage.Revision, error) {
	key := types.NamespacedName{Namespace: namespace, Name: name}
	return r.reads.revisions.get(key, r.fresh, func() (shortage.Revision, error) {
		var pod corev1.Pod
		err := r.get(r.clients.Core, "pods", key, &pod)
		return shortage.RevisionOf(&pod), err
	})
}

// get reads one object. If this pass has used up its requests or its time, get returns errLater, which leaves the pod to another pass.
// It leaves object empty if the object does not exist or reading it is forbidden, as it is for claims where DRA is turned off.
func (r reader) get(client rest.Interface, resource string, key types.NamespacedName, object runtime.Object) error {
	if r.reads.count == readsPerPass || r.reads.waited > timeout {
		return errLater
	}
	started := time.Now()
	err := client.Get().Namespace(key.Namespace).Resource(resource).Name(key.Name).Timeout(timeout).Do(r.ctx).Into(object)
	r.reads.count++
	r.reads.waited += time.Since(started)
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsForbidden(err) {
		return fmt.Errorf("get %s %s: %w", resource, key, err)
	}
	return nil
}

// reads caches what the passes have read from the API server, and counts the current pass's requests.
type reads struct {
	claims    memo[shortage.Claim]
	revisions memo[shortage.Revision]
	count     int
	waited    time.Duration // for the answers to those requests
}

// begin starts a pass, with its count and its time at zero.
func (r *reads) begin() { *r = reads{claims: r.claims.next(), revisions: r.revisions.next()} }

// A memo caches the summaries of objects, which are the parts that the explanation needs. An entry that a whole pass has not used
// is dropped.
type memo[T any] struct {
	// earlier has the entries that the previous pass used, and current those that this pass has used so far.
	earlier, current map[types.NamespacedName]summary[T]
}

type summary[T any] struct {
	value T
	// readInThisPass is false for a summary that was taken over from an earlier pass.
	readInThisPass bool
}

// next returns the memo for the following pass.
func (m memo[T]) next() memo[T] {
	return memo[T]{earlier: m.current, current: map[types.NamespacedName]summary[T]{}}
}

// get returns the cached summary, or else calls read. With needFresh, only a summary that was read in this pass will do.
func (m memo[T]) get(key types.NamespacedName, needFresh bool, read func() (T, error)) (T, error) {
	s, known := m.current[key]
	if !known {
		s, known = m.earlier[key]
		s.readInThisPass = false
	}
	tooOld := needFresh && !s.readInThisPass
	if !known || tooOld {
		value, err := read()
		if err != nil {
			return value, err
		}
		s = summary[T]{value, true}
	}
	m.current[key] = s
	return s.value, nil
}
