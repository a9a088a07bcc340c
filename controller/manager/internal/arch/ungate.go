package arch

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// propagation is how long API servers may go on calling a webhook that has been removed.
const propagation = 2 * time.Second

// Ungate frees the pods that wait for their images to be looked up, which would wait for ever once the controller is gone. It removes the
// webhook, so that no new pod gets nodefit's scheduling gate, and then lifts the gate from every pod. It calls done for each of those pods.
func Ungate(ctx context.Context, clients fleet.Clients, install fleet.Install, done func(*corev1.Pod)) error {
	err := clients.Admission.Delete().Resource("mutatingwebhookconfigurations").Name(install.WebhookName()).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("remove the webhook: %w", err)
	}
	wait := propagation
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(wait):
		}
		pods, err := fleet.ListGated(ctx, clients.Core, install)
		if err != nil || len(pods) == 0 {
			return err
		}
		if err := liftAll(ctx, clients, install, pods, done); err != nil {
			return err
		}
		wait = propagation / 4 // Look again soon, for the pods that liftAll has skipped or that were gated late.
	}
}

// liftAll lifts the gate from each pod. It skips a pod that has changed, which the next round lists again.
func liftAll(ctx context.Context, clients fleet.Clients, install fleet.Install, pods []*corev1.Pod, done func(*corev1.Pod)) error {
	var errs []error
	for _, pod := range pods {
		err := lift(ctx, clients.Core, pod, install.Gate(), nil) // With nil, nothing else in the pod changes.
		if err == nil {
			done(pod)
		} else if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			errs = append(errs, fmt.Errorf("pod %s/%s: %w", pod.Namespace, pod.Name, err))
		}
	}
	return errors.Join(errs...)
}
