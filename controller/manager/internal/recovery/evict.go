package recovery

import (
	"context"
	"encoding/json"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// blockedRetry is how soon to try again an eviction that a disruption budget has refused.
const blockedRetry = 10 * time.Second

// replace evicts the pod that holds a device, so that its controller makes a new one. It records the outcome in an Event on the pod. why
// is a clause that gives the cause in that Event. recheck is when to try again after a disruption budget has refused, and otherwise zero.
func (l *Loop) replace(ctx context.Context, h *holding, why string) (recheck time.Time, err error) {
	switch err := l.evict(ctx, h.pod); {
	case apierrors.IsTooManyRequests(err): // A disruption budget forbids the eviction for now.
		l.record(h, "ReplacementBlocked", "This pod must be replaced, since %s. %v", why, err)
		return time.Now().Add(blockedRetry), nil
	case apierrors.IsNotFound(err) || apierrors.IsConflict(err): // The pod has gone, or another pod has its name.
		return time.Time{}, err
	case err != nil: // For example, the pod has two disruption budgets, or an admission policy refused.
		l.record(h, "ReplacementBlocked", "This pod must be replaced, since %s. %v", why, err)
		return time.Time{}, err
	}
	l.replaced.WithLabelValues("evicted").Inc() // This metric counts the replaced pods.
	l.record(h, "Replaced", "Evicted, so that its controller replaces it: %s.", why)
	return time.Time{}, nil
}

// evict waits for the cluster-wide rate limit, and asks the API server to evict the pod with this UID.
func (l *Loop) evict(ctx context.Context, pod *corev1.Pod) error {
	eviction, err := json.Marshal(policyv1.Eviction{
		TypeMeta:      metav1.TypeMeta{APIVersion: policyv1.SchemeGroupVersion.String(), Kind: "Eviction"},
		ObjectMeta:    metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
		DeleteOptions: metav1.NewPreconditionDeleteOptions(string(pod.UID)),
	})
	if err != nil {
		return err
	}
	if err := l.evictions.Wait(ctx); err != nil {
		return err
	}
	// MaxRetries(0) keeps client-go from waiting and trying again by itself when a disruption budget refuses.
	return l.Clients.Core.Post().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource("eviction").
		SetHeader("Content-Type", runtime.ContentTypeJSON).MaxRetries(0).Timeout(timeout).Body(eviction).Do(ctx).Error()
}
