package daemon

import (
	"runtime/debug"
	"time"
)

const (
	// pingPeriod is how often the watchdog pings the main loop, and hangTime how long the loop may take to receive a ping.
	pingPeriod = time.Minute
	hangTime   = 2 * time.Minute
)

// A watchdog notices that the plugin hangs as it starts, runs or stops. It stands in for a liveness probe, which the plugin's container
// does not have.
//
// The time limit starts only with a ping, so that a process which was frozen with its machine or container does not seem to hang.
type watchdog struct {
	// pings must be received by the main loop.
	pings   chan struct{}
	stopped chan struct{}
}

func startWatchdog(onHang func()) watchdog {
	w := watchdog{pings: make(chan struct{}), stopped: make(chan struct{})}
	go w.run(onHang)
	return w
}

func (w watchdog) stop() { close(w.stopped) }

func (w watchdog) run(onHang func()) {
	for {
		select {
		case <-w.stopped:
			return
		case <-time.After(pingPeriod):
		}
		select {
		case <-w.stopped:
			return
		case w.pings <- struct{}{}:
		case <-time.After(hangTime):
			onHang()
			return
		}
	}
}

// crash ends the process. Only a new one can mend a hang, and the stacks say where it was.
func crash() {
	debug.SetTraceback("all")
	panic("the plugin hangs")
}
