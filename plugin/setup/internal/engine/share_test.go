package engine

import (
	"slices"
	"testing"

	"github.com/nodefit/nodefit/api/setup"
)

func TestAChangeCountsOnlyForWhatUnblockedItDirectly(t *testing.T) {
	for range 100 { // Each run has its own order of the map.
		e := engine{stored: stored{Unblocked: map[string][]string{"a": {"b"}, "c": {"a"}}}}
		changes := []progress{{setups: []string{"b"}, state: setup.Applying}}
		e.shareProgress(changes)
		if got := changes[0].setups; !slices.Equal(got, []string{"b", "a"}) || len(e.stored.Unblocked) != 1 {
			t.Fatalf("the change is for %q, and Unblocked is %v", got, e.stored.Unblocked)
		}
	}
}
