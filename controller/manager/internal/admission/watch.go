package admission

import (
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"github.com/nodefit/nodefit/controller/internal/relist"
)

// watched is the cache of one object. It asks by name, so RBAC needs to grant access to that object only.
type watched[T runtime.Object] struct{ cache.SharedInformer }

// watch returns a cache of the named object, which calls changed after each change. kind is an empty object of the right type. The cache
// starts over if etcd may have been restored.
func watch[T runtime.Object](client rest.Interface, resource string, name cache.ObjectName, kind T, changed func()) watched[T] {
	source := cache.NewListWatchFromClient(client, resource, name.Namespace, fields.OneTermEqualSelector("metadata.name", name.Name))
	informer := cache.NewSharedInformer(relist.AfterRestore(source, source.ListWithContext), kind, 0 /* no resync */)
	if _, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: func(any) { changed() }, UpdateFunc: func(_, _ any) { changed() }, DeleteFunc: func(any) { changed() },
	}); err != nil {
		panic(fmt.Sprintf("a new informer has stopped: %v", err))
	}
	return watched[T]{informer}
}

// get returns the object, which must not be changed, or nil.
func (w watched[T]) get() (object T) {
	if items := w.GetStore().List(); len(items) > 0 {
		return items[0].(T)
	}
	return object
}
