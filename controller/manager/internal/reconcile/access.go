package reconcile

import (
	"context"
	"encoding/json"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

const (
	accessResource = "deviceaccesses"
	// accessPeriod is how soon a DeviceAccess that somebody has changed or deleted is put right.
	accessPeriod = time.Minute
)

// accessWriter keeps the cluster's one DeviceAccess up to date. That object lists the namespaces that may use each restricted resource. The
// chart's ValidatingAdmissionPolicy reads it, so that the API server refuses other namespaces' pods and claims before a node has to.
type accessWriter struct {
	client rest.Interface
	// The timer calls requestSync when it is time for another sync.
	requestSync func()
	timer       *time.Timer

	// stored is the last spec that was written or found. Until expires, it is trusted without a read.
	stored  v1alpha1.DeviceAccessSpec
	expires time.Time
}

// sync writes the DeviceAccess if it differs. In a cluster where nothing is restricted, it creates none and sets no timer.
func (w *accessWriter) sync(ctx context.Context, desired v1alpha1.DeviceAccessSpec) error {
	if time.Now().Before(w.expires) && equality.Semantic.DeepEqual(w.stored, desired) {
		return nil
	}
	if err := w.write(ctx, desired); err != nil {
		w.expires = time.Time{}
		w.syncAfter(policyInterval) // Retry at the pace at which policies' statuses are written.
		return err
	}
	w.stored, w.expires = desired, time.Now().Add(accessPeriod)
	if len(desired.Resources) > 0 {
		w.syncAfter(accessPeriod)
	}
	return nil
}

func (w *accessWriter) syncAfter(delay time.Duration) {
	if w.timer != nil {
		w.timer.Stop()
	}
	w.timer = time.AfterFunc(delay, w.requestSync)
}

// write reads the DeviceAccess, and applies the desired spec if it differs. A missing object counts as one with an empty spec.
func (w *accessWriter) write(ctx context.Context, desired v1alpha1.DeviceAccessSpec) error {
	var current v1alpha1.DeviceAccess
	err := w.client.Get().Resource(accessResource).Name(v1alpha1.DeviceAccessName).Timeout(statusTimeout).Do(ctx).Into(&current)
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	if equality.Semantic.DeepEqual(current.Spec, desired) {
		return nil
	}
	body, err := json.Marshal(v1alpha1.DeviceAccess{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "DeviceAccess"},
		ObjectMeta: metav1.ObjectMeta{Name: v1alpha1.DeviceAccessName}, Spec: desired,
	})
	if err != nil {
		return err
	}
	return w.client.Patch(types.ApplyPatchType).Resource(accessResource).Name(v1alpha1.DeviceAccessName).
		Param("fieldManager", "nodefit-controller").Param("force", "true").Timeout(statusTimeout).Body(body).Do(ctx).Error()
}
