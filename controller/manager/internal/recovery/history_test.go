package recovery

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/internal/devices"
)

func TestAFlappingDeviceIsGivenEverLongerPauses(t *testing.T) {
	h, start := history{}, time.Now()
	var rounds []time.Duration
	flap := func(at time.Duration) {
		now := start.Add(at)
		h.keepOnly(nil, now) // Its holder has gone, too.
		device := &devices.ImpairedDevice{Device: v1alpha1.Device{ID: "a", Healthy: true}}
		if !h.update(device, "", now).evictions.join(now, now).After(now) {
			rounds = append(rounds, at/time.Second)
		}
	}
	for at := time.Duration(0); at < 50*time.Minute; at += 10 * time.Second {
		flap(at)
	}
	flap(3 * time.Hour)
	flap(3*time.Hour + firstPause)
	if want := []time.Duration{0, 30, 90, 210, 450, 930, 1830, 2730, 10800, 10830}; !slices.Equal(rounds, want) {
		t.Errorf("pods were evicted at %d s, want %d", rounds, want)
	}
	h.keepOnly(nil, start.Add(5*time.Hour))
	if len(h) > 0 {
		t.Error("a quiet device is remembered")
	}
}

func TestOnlyPodsThatWereAlreadyBrokenJoinARound(t *testing.T) {
	var b backoff
	start := time.Now()
	round := start.Add(settleTime)
	for range 2 {
		if due := b.join(start, round); !due.Equal(round) {
			t.Errorf("a pod of the first round waits for %v", due.Sub(round))
		}
	}
	if due := b.join(round.Add(time.Second), round.Add(settleTime)); due.Sub(round) != firstPause {
		t.Errorf("its successor waits for %v", due.Sub(round))
	}
}

func TestEachLossIsToldOnceAndFlappingIsBounded(t *testing.T) {
	told, now := newTally(), time.Now()
	expect := func(losses int64, gone bool, want string) {
		t.Helper()
		changes, recheck := told.catchUp(losses, gone, now)
		if got := fmt.Sprint(changes, !recheck.IsZero()); got != want {
			t.Errorf("after %d losses: got %s, want %s", losses, got, want)
		}
	}
	expect(0, false, "[] false")
	expect(1, true, "[{1 false}] false")
	expect(1, true, "[] false")
	expect(3, false, "[{1 true} {2 false} {2 true} {3 false} {3 true}] false")
	if changes, _ := told.catchUp(100, false, now); len(changes) != 2*(lossBurst-3) || changes[len(changes)-1].loss != 100 {
		t.Errorf("a burst is told as %v", changes)
	}
	expect(200, true, "[] true")
	now = now.Add(lossInterval + time.Second)
	expect(300, true, "[{300 false}] false")
	expect(300, false, "[{300 true}] false")
}
