// Package pending records an Event on each pod that cannot be scheduled for want of nodefit's devices.
//
// Any report may change the answer for every such pod, so the loop has no queue. It makes passes over all of them, and rests in between.
package pending

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/internal/shortage"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/latest"
)

const (
	// After a pass the loop rests for restFactor times as long as it has computed, and at least for minRest. So it takes at most a tenth
	// of a core.
	minRest    = 2 * time.Second
	restFactor = 9
	// eventsPerPass leaves half of the recorder's rate to the other loops.
	eventsPerPass = 50
	// A pod may get burst Events at once, and then one in each period. An idle loop also makes a pass after each period.
	burst  = 5
	period = time.Minute
	// An Event whose cause persists is repeated after repeatAfter, well within the hour for which the API server keeps it.
	repeatAfter = 30 * time.Minute
)

// errLater says that a limit on Events or on reads makes a pod wait for another pass.
var errLater = errors.New("a limit has been reached")

// Loop tells pods why they wait.
type Loop struct {
	loop.Env // It has Fleet (the caches of the cluster's objects), Clients, Events, Log, and the methods Resync and Paused.

	changed latest.Signal
	notices map[types.UID]*notice // by pod
	reads   reads                 // caches the claims and pods that have been read from the API server
}

// notice is what the loop last found out about one waiting pod. at is the time of the pod's last Event, and limit paces its Events.
type notice struct {
	// pod is the version of the pod that message is about. The cache makes a new one when the pod changes.
	pod *shortage.Pod
	// message is empty if devices are not what the pod waits for.
	message string
	at      time.Time
	limit   *rate.Limiter
}

// needsEvent reports whether message gives a cause that is new, or whose last Event is old.
func (n *notice) needsEvent(message string, now time.Time) bool {
	return message != "" && (message != n.message || now.Sub(n.at) > repeatAfter)
}

// New returns the loop.
func New(env loop.Env) *Loop {
	l := &Loop{Env: env, changed: latest.NewSignal()}
	env.Fleet.Unscheduled.OnChange(func(c fleet.Change[fleet.Unscheduled]) {
		// Unschedulable is set if the pod asks for devices, and the scheduler has found no node for it.
		if c.New != nil && c.New.Unschedulable != nil {
			l.changed.Fire()
		}
	})
	env.Fleet.Devices.OnChange(func(fleet.Change[fleet.Devices]) { l.changed.Fire() })
	env.Fleet.Policies.OnChange(func(fleet.Change[v1alpha1.DevicePolicy]) { l.changed.Fire() })
	env.Fleet.Nodes.OnChange(func(c fleet.Change[node.State]) {
		if c.Differs((*node.State).Equal) {
			l.changed.Fire()
		}
	})
	return l
}

// Run works until ctx ends.
func (l *Loop) Run(ctx context.Context) {
	idle := time.AfterFunc(period, l.changed.Fire) // It starts a pass even if nothing changes.
	defer idle.Stop()
	// Resync calls the function at once, and then at least whenever l.changed has fired.
	l.Resync(ctx, l.changed, func() {
		started := time.Now()
		l.reads.begin()  // Each pass may make a limited number of reads.
		if !l.Paused() { // The dry-run setting noPublish pauses the loop.
			l.pass(ctx)
		}
		// Time spent waiting for the API server used no CPU, so it earns no rest.
		computed := time.Since(started) - l.reads.waited
		select {
		case <-ctx.Done():
		case <-time.After(max(minRest, restFactor*computed)):
		}
		idle.Reset(period)
	})
}

// pass tells each unschedulable pod why it waits, and forgets the pods that no longer wait.
func (l *Loop) pass(ctx context.Context) {
	waiting := slices.DeleteFunc(l.Fleet.Unscheduled.List(), func(u *fleet.Unscheduled) bool { return u.Unschedulable == nil })
	earlierNotices := l.notices
	l.notices = map[types.UID]*notice{}
	if len(waiting) == 0 {
		return
	}
	// The survey is a snapshot of all nodes' devices. Its method Why works out what a pod lacks.
	survey := l.Fleet.Survey()
	eventsLeft := eventsPerPass
	var failure error
	for _, u := range waiting {
		pod := u.Unschedulable
		podNotice := earlierNotices[pod.UID]
		if podNotice == nil {
			podNotice = &notice{limit: rate.NewLimiter(rate.Every(period), burst)}
		}
		l.notices[pod.UID] = podNotice
		sent, err := l.tell(ctx, survey, pod, podNotice, eventsLeft > 0)
		if sent {
			eventsLeft--
		}
		// If a limit has held this pod back, ask for another pass. After any other error, the idle timer brings one.
		if errors.Is(err, errLater) {
			l.changed.Fire()
		} else if err != nil {
			failure = err
		}
	}
	if failure != nil && ctx.Err() == nil {
		l.Log.Error("Cannot tell why a pod is Pending; will retry", "error", failure)
	}
}

// tell works out why a pod waits, records an Event if one is due, and updates the pod's notice. passHasRoom is false once this pass has
// recorded all the Events that it may.
//
// The answer depends on claims and pods that must be read from the API server. To spare reads, tell first answers from what earlier passes
// have read. It reads afresh only if the pod or that answer has changed, or if the Event is to be repeated.
func (l *Loop) tell(
	ctx context.Context, survey *shortage.Survey, pod *shortage.Pod, podNotice *notice, passHasRoom bool,
) (sent bool, err error) {
	now := time.Now()
	read := reader{ctx: ctx, clients: l.Clients, reads: &l.reads}
	message, err := survey.Why(pod, read)
	if err != nil {
		return false, err
	}
	unchanged := pod == podNotice.pod && message == podNotice.message
	if unchanged && !podNotice.needsEvent(message, now) {
		return false, nil
	}
	mayRecord := passHasRoom && podNotice.limit.TokensAt(now) >= 1
	if podNotice.needsEvent(message, now) && !mayRecord { // Spend no reads on an Event that would have to wait anyway.
		return false, errLater
	}

	// Answer again from fresh reads, so that no Event rests on an old object. The answer may differ, so the limits are checked again.
	read.fresh = true
	message, err = survey.Why(pod, read)
	if err != nil {
		return false, err
	}
	if podNotice.needsEvent(message, now) {
		if !passHasRoom || !podNotice.limit.AllowN(now, 1) {
			return false, errLater
		}
		sent = l.record(pod, message, now)
		if !sent {
			return false, errLater
		}
		podNotice.at = now
	}
	podNotice.pod, podNotice.message = pod, message
	return sent, nil
}

// record queues the Event for a pod. It returns false if the recorder has too many Events waiting.
func (l *Loop) record(pod *shortage.Pod, message string, now time.Time) bool {
	return l.Events.Once(event.Event{
		Object: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
		Reason: "DeviceUnavailable", Message: message,
		Key: fmt.Sprint(now.UnixNano()), // The key is unique, so that a cause that returns gets a new Event.
	})
}
