package daemon

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestTheWatchdogNoticesALoopThatStopsOrNeverStarts(t *testing.T) {
	for _, slowTurns := range []int{0, 10} {
		synctest.Test(t, func(t *testing.T) {
			hung := make(chan time.Time, 1)
			w := startWatchdog(func() { hung <- time.Now() })
			defer w.stop()
			for range slowTurns {
				time.Sleep(pingPeriod + hangTime - time.Second)
				<-w.pings
			}
			lastTurn := time.Now()
			if after := (<-hung).Sub(lastTurn); after != pingPeriod+hangTime {
				t.Errorf("after %d turns, the hang was noticed in %v", slowTurns, after)
			}
		})
	}
}

func TestAStoppedWatchdogNoticesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := startWatchdog(func() { t.Error("it has noticed a hang") })
		time.Sleep(pingPeriod + time.Second)
		w.stop()
		time.Sleep(time.Hour)
	})
}
