package fleet

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Source says which objects to read. An empty namespace or selector means all.
type Source struct {
	Client                       rest.Interface
	Resource, Namespace          string
	FieldSelector, LabelSelector string
	// OnFault, if set, is told by [Each] and [List] of each object that cannot be decoded in full.
	OnFault func(DecodeError)
	// metadata, if set, is a client that returns only the objects' metadata. Watches then use it in place of Client.
	metadata metadata.ResourceInterface
}

func (s Source) request(options metav1.ListOptions) *rest.Request {
	options.FieldSelector, options.LabelSelector = s.FieldSelector, s.LabelSelector
	return s.Client.Get().Namespace(s.Namespace).Resource(s.Resource).VersionedParams(&options, metav1.ParameterCodec)
}

func (s Source) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	options.Watch = true
	if s.metadata != nil {
		return s.metadata.Watch(ctx, options)
	}
	return s.request(options).Watch(ctx)
}
