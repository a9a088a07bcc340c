package recovery

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nodefit/nodefit/controller/internal/devices"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/internal/node"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
)

// After a reboot, the kubelet may admit pods before their devices are registered again. It then rejects them, and they stay Failed. This
// file deletes such pods once their resource is available, so that their controllers replace them.

// workload stands for the pods of one controller that a node's kubelet rejects for one resource.
type workload struct {
	owner    types.UID
	resource corev1.ResourceName
}

// deletions maps each workload on one node to its back-off. Deleting a failed pod bypasses its controller's own back-off, so a pod that
// can never be admitted would otherwise be made again as fast as it fails. A workload's pods are deleted in rounds, with a pause
// between one round and the next.
type deletions map[workload]*backoff

// deleteRejected deletes the pods that failed admission for a resource that is available now, and returns when to try again. It leaves a
// pod whose controller might not replace it, such as a Job's. It updates backoffs in place.
func (l *Loop) deleteRejected(
	ctx context.Context, nodeName string, backoffs deletions, available func(corev1.ResourceName) bool,
) (recheck time.Time, err error) {
	now := time.Now()
	// Reset the back-off while a resource is unavailable, so that the pods which the outage failed are deleted as soon as it ends.
	// Reset it too if its last round was long ago.
	maps.DeleteFunc(backoffs, func(w workload, b *backoff) bool { return !available(w.resource) || b.hasBeenQuiet(now) })
	for _, pod := range l.Fleet.Rejected.OnNode(nodeName) {
		if !devices.Replaceable(pod.Owner) || !available(pod.Resource) {
			continue
		}
		w := workload{pod.Owner.UID, pod.Resource}
		if backoffs[w] == nil {
			backoffs[w] = &backoff{}
		}
		pauses := backoffs[w]
		if startsRound(pod, pauses, now) {
			if pauses.due().After(now) {
				recheck = node.Earlier(recheck, pauses.due())
				continue
			}
			pauses.recordRound(now)
		}
		err = errors.Join(err, l.delete(ctx, pod))
	}
	return recheck, err
}

// startsRound reports whether deleting a pod begins a new round, and so must wait for the pause. There are two cases in which it does not:
// this call of deleteRejected has already begun a round, or the pod is older than the last round. Only a younger pod can be a replacement
// that has failed in its turn.
func startsRound(pod *fleet.Rejected, pauses *backoff, now time.Time) bool {
	begunInThisPass := pauses.lastRound.Equal(now)
	olderThanLastRound := pod.Created.Before(pauses.lastRound.Truncate(time.Second)) // Creation times are in whole seconds.
	return !begunInThisPass && !olderThanLastRound
}

// delete removes a pod that failed admission. It has nothing running, so no PodDisruptionBudget applies.
func (l *Loop) delete(ctx context.Context, rejected *fleet.Rejected) error {
	if err := l.deletions.Wait(ctx); err != nil { // This is the whole cluster's rate limit, and not a workload's back-off.
		return err
	}
	pod := rejected.Pod
	err := l.Clients.Core.Delete().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).
		Timeout(timeout).Body(metav1.NewPreconditionDeleteOptions(string(pod.UID))).Do(ctx).Error()
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) { // The pod is gone, or another pod has its name by now.
		return nil
	}
	if err != nil {
		return err
	}
	// Once drops a repeat of a recent Event. So a pod that is deleted twice, because the cache is behind, is counted once.
	isNew := l.Events.Once(event.Event{
		Object: pod, Normal: true, Reason: "Replaced",
		Message: fmt.Sprintf("Deleted: the kubelet refused it for want of %s, which is healthy again.", rejected.Resource),
	})
	if isNew {
		l.replaced.WithLabelValues("deleted").Inc()
	}
	return nil
}
