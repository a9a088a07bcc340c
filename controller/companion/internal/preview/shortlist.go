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

// A Preview is a short-lived object by which `kubectl nodefit plan` asks the nodes that it selects what an edit would do. Nothing limits
// the number of Previews, so a node keeps and answers only the newest few.

// maxKept bounds the Previews that are answered at once. The newest come first, so that abandoned Previews keep nobody waiting.
const maxKept = 4

// shortlist is the Previews that a node should answer, built up from the events of one watch.
type shortlist struct {
	nodeLabels labels.Set
	// kept lists the newest Previews that select the node, the newest first.
	kept []*v1alpha1.Preview
	// overflowed is true once an older Preview has been dropped to make room. The watch must then start over when there is room again.
	overflowed bool
	// existing counts all Previews, whichever nodes they select. While there are any, the watch must start over when the node's
	// labels change.
	existing int
}

// apply takes in one event. It fails if the Preview cannot be decoded.
func (s *shortlist) apply(change watch.EventType, object *unstructured.Unstructured) error {
	// Drop the old version, if it was kept. The new version is added below, if it qualifies.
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
	if !time.Now().Before(p.Expiry()) || !p.Spec.Asks(s.nodeLabels) { // It has expired, or is for other nodes.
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

// newestFirst orders Previews by creation: they all have the same lifetime, so the newest expires last.
func newestFirst(a, b *v1alpha1.Preview) int {
	return cmp.Or(b.Expiry().Compare(a.Expiry()), cmp.Compare(a.Name, b.Name))
}
