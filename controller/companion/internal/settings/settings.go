// Package settings follows the policy and scope of the kubelet's topology manager.
package settings

import (
	"context"
	"log/slog"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/nodefit/nodefit/internal/kubeletconfig"
	"github.com/nodefit/nodefit/internal/latest"
)

// Source reads the settings, with defaults filled in.
type Source func(context.Context) (kubeletconfig.Settings, error)

// Follower reads the settings whenever they may have changed, and keeps the last ones that it could read.
type Follower struct {
	Log    *slog.Logger
	Source Source
	// Changed fires when the settings may have changed, as when the kubelet starts.
	Changed <-chan struct{}

	settings latest.Value[*kubeletconfig.Settings]
}

// Get returns the settings, which are nil until the first attempt to read them
// has ended, and a channel that is closed when they change.
func (f *Follower) Get() (*kubeletconfig.Settings, <-chan struct{}) { return f.settings.Get() }

// retryBackoff doubles the delay after each failed read. With jitter, it goes from at most a second to at most a minute.
var retryBackoff = wait.Backoff{Duration: 750 * time.Millisecond, Cap: 45 * time.Second, Factor: 2, Jitter: 1.0 / 3, Steps: math.MaxInt32}

// Run keeps the settings up to date until ctx ends.
func (f *Follower) Run(ctx context.Context) {
	backoff := retryBackoff
	var lastLoggedError string
	for {
		var retry <-chan time.Time
		settings, err := f.Source(ctx)
		// The first attempt always sets the settings, and they are empty if it fails. Later failures leave them as they are.
		if last, _ := f.Get(); last == nil || (err == nil && *last != settings) {
			f.settings.Set(&settings)
		}
		if err == nil {
			lastLoggedError, backoff = "", retryBackoff
		} else {
			retry = time.After(backoff.Step())
			if err.Error() != lastLoggedError && ctx.Err() == nil {
				lastLoggedError = err.Error()
				f.Log.Warn("cannot read the kubelet's settings; the topology names the last known policy, or else no policy", "error", err)
			}
		}
		select {
		case <-ctx.Done():
			return
		case <-f.Changed:
		case <-retry:
		}
	}
}
