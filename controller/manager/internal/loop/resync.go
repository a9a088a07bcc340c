package loop

import (
	"context"
	"time"
)

// Resync calls pass at once, and then again whenever changed fires, the configuration is reloaded or the resync period has gone by. It
// returns when ctx ends. changed may be nil.
func (e Env) Resync(ctx context.Context, changed <-chan struct{}, pass func()) {
	for {
		config, reloaded := e.Config.Watch()
		pass()
		var period <-chan time.Time
		if config.ResyncPeriod.Duration > 0 {
			period = time.After(config.ResyncPeriod.Duration)
		}
		select {
		case <-ctx.Done():
			return
		case <-changed:
		case <-reloaded:
		case <-period:
		}
	}
}
