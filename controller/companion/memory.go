package companion

import (
	"context"
	"time"

	"github.com/nodefit/nodefit/internal/garbage"
)

// idleDelay is long enough for the reports to be written after the plugin's last message.
const idleDelay = 2 * time.Second

// releaseMemory returns memory to the system whenever the plugin has been quiet for a while. Most garbage comes from turning the plugin's
// messages into reports.
func (c *companion) releaseMemory(ctx context.Context) {
	idle := time.NewTimer(idleDelay)
	for ctx.Err() == nil {
		_, featuresChanged := c.plugin.Features()
		_, devicesChanged := c.plugin.Devices()
		select {
		case <-ctx.Done():
		case <-featuresChanged:
			idle.Reset(idleDelay)
		case <-devicesChanged:
			idle.Reset(idleDelay)
		case <-idle.C:
			garbage.Release()
		}
	}
}
