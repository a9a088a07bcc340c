package deviceclass

import (
	"context"
	"errors"
	"maps"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/controller/internal/devices"
)

// sync writes the desired DeviceClasses, and deletes this installation's other classes. It records the resulting state of each class, which
// a DevicePolicy's status shows. desired is keyed by resource, and stored by class name.
func (l *Loop) sync(ctx context.Context, desired map[string]*resourcev1.DeviceClass, stored map[string]*resourcev1.DeviceClass) error {
	var errs []error
	states, wanted := map[string]devices.ClassState{}, map[string]bool{}
	for resourceName, class := range desired {
		state, err := l.write(ctx, class, stored[class.Name])
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) {
			// The watch is behind, and will cause another sync. Until then, keep the previous state.
			state, err = l.State(resourceName), nil
		}
		states[resourceName] = state
		wanted[class.Name] = true
		errs = append(errs, err)
	}
	for name, class := range stored {
		if l.isOurs(class) && !wanted[name] {
			errs = append(errs, l.delete(ctx, class))
		}
	}
	maps.DeleteFunc(l.fieldDroppedAt, func(name string, _ time.Time) bool { return !wanted[name] })
	if last, _ := l.states.Get(); !maps.Equal(last, states) {
		l.states.Set(states)
		l.OnChange()
	}
	return errors.Join(errs...)
}

// write creates or updates a class, unless it is right or is somebody else's. stored may be nil.
func (l *Loop) write(ctx context.Context, class, stored *resourcev1.DeviceClass) (devices.ClassState, error) {
	if stored == nil {
		return l.send(ctx, l.Clients.Resource.Post(), class)
	}
	if !l.isOurs(stored) {
		return devices.ClassForeign, nil
	}
	if l.isUpToDate(stored, class) {
		return stateOf(stored), nil
	}
	edited := stored.DeepCopy()
	edited.Spec = class.Spec
	return l.send(ctx, l.Clients.Resource.Put().Name(class.Name), edited)
}

// isUpToDate reports whether a stored class needs no write. Without the feature gate DRAExtendedResource, the API server silently drops
// extendedResourceName. If it has just done so, the missing field is accepted until recheckPeriod has passed. The class must also have the
// owner reference that send sets.
func (l *Loop) isUpToDate(stored, desired *resourcev1.DeviceClass) bool {
	expected := desired.Spec
	justDropped := time.Since(l.fieldDroppedAt[desired.Name]) < recheckPeriod
	if justDropped && stored.Spec.ExtendedResourceName == nil {
		expected.ExtendedResourceName = nil
	}
	return equality.Semantic.DeepEqual(stored.Spec, expected) && l.isOwned(stored)
}

// send makes a class the body of a POST or a PUT. It first sets the class's owner, a ClusterRole of the installation, so that the class is
// garbage-collected when nodefit is uninstalled.
func (l *Loop) send(ctx context.Context, request *rest.Request, class *resourcev1.DeviceClass) (devices.ClassState, error) {
	owners, err := l.owners(ctx)
	if err != nil {
		return devices.ClassUnknown, err
	}
	class.OwnerReferences = owners
	var result resourcev1.DeviceClass
	if err := request.Resource(resource).Timeout(timeout).Body(class).Do(ctx).Into(&result); err != nil {
		return devices.ClassUnknown, err
	}
	// The API server drops the field without an error while the feature gate DRAExtendedResource is off.
	if class.Spec.ExtendedResourceName != nil && result.Spec.ExtendedResourceName == nil {
		l.fieldDroppedAt[class.Name] = time.Now()
	}
	return stateOf(&result), nil
}

func stateOf(class *resourcev1.DeviceClass) devices.ClassState {
	if class.Spec.ExtendedResourceName == nil {
		return devices.ClassForClaimsOnly
	}
	return devices.ClassWithExtendedResource
}

func (l *Loop) delete(ctx context.Context, class *resourcev1.DeviceClass) error {
	options := metav1.NewPreconditionDeleteOptions(string(class.UID))
	err := l.Clients.Resource.Delete().Resource(resource).Name(class.Name).Timeout(timeout).Body(options).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
