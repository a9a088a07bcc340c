// Package lease elects one replica to write. It follows the protocol of client-go's leaderelection. That package is not used because it
// links every Kubernetes API group, which adds half to the controller's size.
package lease

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// ErrLost is returned when another replica may have taken over.
var ErrLost = errors.New("could not renew the leader's lease")

// errTaken says that another replica has the lease.
var errTaken = errors.New("the lease is taken")

// Store reads and writes one Lease.
type Store interface {
	Get(ctx context.Context) (*coordinationv1.Lease, error)
	// Put creates the Lease if it has no resourceVersion. Otherwise it replaces the Lease, or fails with a conflict if the stored
	// version differs.
	Put(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error)
}

// Candidate is one replica.
type Candidate struct {
	Store    Store
	Identity string
	Log      *slog.Logger

	// Duration is how long a lease must stay unchanged before another replica takes it.
	Duration time.Duration
	// RenewDeadline is how long the leader goes on without a renewal. It is shorter than Duration.
	RenewDeadline time.Duration
	// RetryPeriod is the time from the start of one attempt to the start of the next, so that a slow one costs no further pause.
	RetryPeriod time.Duration

	// seen is the Lease as this replica last read or wrote it, and since when it has been unchanged.
	seen sighting
}

// WhileLeader waits for the lease, and runs lead until ctx ends or the lease is lost. It renews the lease until lead
// has returned, and then hands it on. It returns ErrLost if lead returns before ctx has ended.
func (c *Candidate) WhileLeader(ctx context.Context, lead func(context.Context)) error {
	acquired, ok := c.acquire(ctx)
	if !ok {
		return nil
	}
	// Ending the term tells lead to stop. leading ends only when lead has returned, so that the lease is renewed until then.
	term, endTerm := context.WithCancel(ctx)
	defer endTerm()
	leading, stopLeading := context.WithCancel(context.WithoutCancel(ctx))
	go func() {
		defer stopLeading()
		lead(term)
	}()
	c.renewWhile(leading, acquired, endTerm)
	c.release(context.WithoutCancel(ctx))
	if ctx.Err() == nil {
		return ErrLost
	}
	return nil
}

// acquire waits for the lease, and returns when the successful attempt began. It returns false if ctx ends first.
func (c *Candidate) acquire(ctx context.Context) (began time.Time, ok bool) {
	for {
		began = time.Now()
		if c.attempt(ctx) {
			return began, true
		}
		select {
		case <-ctx.Done():
			return time.Time{}, false
		case <-time.After(c.RetryPeriod - time.Since(began)):
		}
	}
}

// renewWhile renews the lease until leading ends, and calls lost if another replica holds the lease or soon may. began is when the last
// successful attempt began. The deadline counts from the start of an attempt, since other replicas may have seen its write at once.
func (c *Candidate) renewWhile(leading context.Context, began time.Time, lost func()) {
	deadline := time.AfterFunc(c.RenewDeadline-time.Since(began), lost)
	defer deadline.Stop()
	for {
		select {
		case <-leading.Done():
		case <-time.After(c.RetryPeriod - time.Since(began)):
		}
		if leading.Err() != nil {
			return
		}
		began = time.Now()
		// Never cancel a renewal: an abandoned request could still be stored after the lease's release.
		if c.attempt(context.WithoutCancel(leading)) {
			deadline.Reset(c.RenewDeadline - time.Since(began))
		} else if !c.holds() {
			lost()
		}
	}
}

// holds reports whether this replica had the lease when it last saw it.
func (c *Candidate) holds() bool { return c.seen.holder() == c.Identity }

// attempt takes or renews the lease if it may, and reports whether it has.
func (c *Candidate) attempt(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, c.RenewDeadline/2) // One request that hangs must not cost the lease.
	defer cancel()
	err := c.take(ctx)
	anotherWon := errors.Is(err, errTaken) || apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err)
	harmless := anotherWon || errors.Is(err, context.Canceled)
	if err != nil && !harmless {
		c.Log.Error("Cannot read or write the leader's lease", "error", err)
	}
	return err == nil
}

// take writes this replica into the Lease, or returns errTaken if another replica holds it.
func (c *Candidate) take(ctx context.Context) error {
	if c.holds() {
		// A renewal is usually this one request. If it fails, read the Lease and try again.
		if err := c.write(ctx); err == nil {
			return nil
		}
	}
	if err := c.read(ctx); err != nil {
		return err
	}
	if !c.holds() && !c.seen.isFree() { // A lease is free once its holder has given it up, or it has run out.
		return errTaken
	}
	return c.write(ctx)
}

// read updates c.seen from the Store.
func (c *Candidate) read(ctx context.Context) error {
	lease, err := c.Store.Get(ctx)
	switch {
	case apierrors.IsNotFound(err):
		c.seen.noteMissing() // This keeps the last holder, who leads until it notices that the Lease was deleted.
	case err != nil:
		return err
	default:
		c.seen.note(lease)
	}
	return nil
}

// write makes this replica the holder, unless the Lease has changed since it was last seen.
func (c *Candidate) write(ctx context.Context) error {
	lease := c.seen.lease.DeepCopy()
	now := metav1.NowMicro()
	spec := &lease.Spec
	if !c.holds() {
		spec.HolderIdentity, spec.AcquireTime = new(c.Identity), &now
		spec.LeaseTransitions = new(ptr.Deref(spec.LeaseTransitions, -1) + 1) // The first holder makes it 0.
	}
	spec.RenewTime = &now
	spec.LeaseDurationSeconds = new(int32(math.Ceil(c.Duration.Seconds())))
	stored, err := c.Store.Put(ctx, lease)
	if err != nil {
		return err
	}
	c.seen.note(stored)
	return nil
}

// release gives up the lease, so that the next leader need not wait. If that fails, the lease runs out.
func (c *Candidate) release(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, c.RenewDeadline/2)
	defer cancel()
	// The last renewal may have been stored without an answer, so the Lease is read again.
	if err := c.read(ctx); err != nil {
		return
	}
	if !c.holds() || c.seen.isMissing() {
		return
	}
	lease := c.seen.lease.DeepCopy()
	lease.Spec.HolderIdentity = new("")
	_, _ = c.Store.Put(ctx, lease)
}
