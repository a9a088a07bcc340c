package preview

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/nodefit/nodefit/api/v1alpha1"
)

// maxKept bounds the Previews that are answered at once. The newest come first, so that abandoned Previews keep nobody waiting.
const maxKept = 4

// shortlist is what is kept of the events of one watch.
type shortlist struct {
	node labels.Set
	// kept lists the newest Previews that ask the node, the newest first.
	kept []*v1alpha1.Preview
	// overflowed is true once an older Preview has been dropped to make room.
	overflowed bool
	// existing counts all Previews, whichever nodes they ask.
	existing int
}

// apply takes in one event. It fails if the Preview cannot be decoded.
func (s *shortlist) apply(change watch.EventType, object *unstructured.Unstructured) error {
	s.kept = slices.DeleteFunc(s.kept, func(p *v1alpha1.Preview) bool { return p.Name == object.GetName() })
	if change == watch.Deleted {
		s.existing--
		return nil
	}
	if change == watch.Added {
		s.existing++
	}

	var p v1alpha1.Preview
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &p); err != nil {
		return err
	}
	if !time.Now().Before(p.Expiry()) || !p.Spec.Asks(s.node) {
		return nil
	}
	s.kept = append(s.kept, &p)
	slices.SortFunc(s.kept, newestFirst)
	if len(s.kept) > maxKept {
		s.kept = slices.Delete(s.kept, maxKept, len(s.kept))
		s.overflowed = true
	}
	return nil
}

func newestFirst(a, b *v1alpha1.Preview) int {
	return cmp.Or(b.Expiry().Compare(a.Expiry()), cmp.Compare(a.Name, b.Name))
}
