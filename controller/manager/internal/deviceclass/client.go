package deviceclass

import (
	"context"

	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
)

// client lists and watches DeviceClasses.
type client struct{ rest rest.Interface }

func (c client) request(options metav1.ListOptions) *rest.Request {
	return c.rest.Get().Resource(resource).VersionedParams(&options, metav1.ParameterCodec)
}

func (c client) List(ctx context.Context, options metav1.ListOptions) (*resourcev1.DeviceClassList, error) {
	list := new(resourcev1.DeviceClassList)
	return list, c.request(options).Timeout(timeout).Do(ctx).Into(list)
}

func (c client) Watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	return c.request(options).Watch(ctx)
}
