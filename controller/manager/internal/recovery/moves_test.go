package recovery

import (
	"slices"
	"testing"
	"time"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
)

func TestADeviceHasMovedOnlyIfItArrivedAroundItsLoss(t *testing.T) {
	stick := devices.Key{Resource: "x.io/stick", ID: "usb:1"}
	type report struct {
		second int
		node   string
		// state is empty, lost, free or held.
		state string
	}
	for name, tc := range map[string]struct {
		reports []report
		moved   bool
	}{
		"after the loss":           {[]report{{0, "b", "empty"}, {60, "a", "lost"}, {600, "b", "free"}}, true},
		"just before the loss":     {[]report{{0, "b", "empty"}, {58, "b", "free"}, {60, "a", "lost"}}, true},
		"long before the loss":     {[]report{{0, "b", "empty"}, {30, "b", "free"}, {60, "a", "lost"}}, false},
		"but it is held":           {[]report{{0, "b", "empty"}, {60, "a", "lost"}, {61, "b", "held"}}, false},
		"but it has come back":     {[]report{{0, "b", "empty"}, {60, "a", "lost"}, {61, "b", "free"}, {62, "a", "held"}}, false},
		"a twin that becomes free": {[]report{{0, "b", "held"}, {60, "a", "lost"}, {61, "b", "free"}}, false},
		"a twin that is replugged": {[]report{{0, "b", "free"}, {60, "a", "lost"}, {61, "b", "empty"}, {62, "b", "free"}}, false},
		"a twin in a first report": {[]report{{0, "a", "lost"}, {0, "b", "free"}}, false},
	} {
		m, start := newMoves(), time.Now()
		for _, r := range tc.reports {
			inventory := devices.Inventory{stick.Resource: nil}
			var impaired []devices.ImpairedDevice
			switch r.state {
			case "lost":
				impaired = []devices.ImpairedDevice{{Resource: stick.Resource, Device: v1alpha1.Device{ID: stick.ID, Gone: true}}}
			case "free", "held":
				inventory[stick.Resource] = []devices.Portable{{ID: stick.ID, Free: r.state == "free"}}
			}
			m.observe(r.node, inventory, impaired, start.Add(time.Duration(r.second)*time.Second))
		}
		if got := m.destinations("a", stick); slices.Equal(got, []string{"b"}) != tc.moved {
			t.Errorf("%s: it has moved to %q", name, got)
		}
	}
}
