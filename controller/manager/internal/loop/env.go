// Package loop is what the leader's loops have in common.
package loop

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/manager/internal/event"
)

// Env is the caches, clients and reporting that every loop uses. A loop subscribes to the caches when it is created, and runs once they
// have synced. While the dry-run setting noPublish is on, every write through Clients fails with [config.ErrNoPublish].
type Env struct {
	// Fleet has the caches of the cluster's objects, and this installation's settings, such as its namespace.
	Fleet   *fleet.Fleet
	Clients fleet.Clients
	Config  *config.Source

	Log     *slog.Logger
	Metrics prometheus.Registerer
	Events  *event.Recorder
}

// Counter registers a counter with one label. It exports a zero for each of the label's values from the start, since
// Prometheus' rate() would otherwise miss the first increment.
func (e Env) Counter(options prometheus.CounterOpts, label string, values ...string) *prometheus.CounterVec {
	counter := promauto.With(e.Metrics).NewCounterVec(options, []string{label})
	for _, value := range values {
		counter.WithLabelValues(value)
	}
	return counter
}
