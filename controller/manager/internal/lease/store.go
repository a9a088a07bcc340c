package lease

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/client-go/rest"
)

// Object is the Store of a Lease in the API server.
type Object struct {
	Client          rest.Interface
	Namespace, Name string
}

// Get reads the Lease.
func (o Object) Get(ctx context.Context) (*coordinationv1.Lease, error) {
	return o.do(ctx, o.Client.Get().Name(o.Name))
}

// Put creates the Lease or, if lease has a resource version, replaces that version.
func (o Object) Put(ctx context.Context, lease *coordinationv1.Lease) (*coordinationv1.Lease, error) {
	lease.Namespace, lease.Name = o.Namespace, o.Name
	if lease.ResourceVersion == "" {
		return o.do(ctx, o.Client.Post().Body(lease))
	}
	return o.do(ctx, o.Client.Put().Name(o.Name).Body(lease))
}

func (o Object) do(ctx context.Context, request *rest.Request) (*coordinationv1.Lease, error) {
	var lease coordinationv1.Lease
	return &lease, request.Namespace(o.Namespace).Resource("leases").Do(ctx).Into(&lease)
}
