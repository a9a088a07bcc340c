package manager

import (
	"context"
	"log/slog"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/nodefit/nodefit/controller/manager/internal/loop"
)

// followConfig reloads the config file until ctx ends. After each change it sets the log level and logs warnings.
func followConfig(ctx context.Context, env loop.Env, level *slog.LevelVar) {
	promauto.With(env.Metrics).NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nodefit_config_valid", Help: "0 while the config file is bad, and the last good one is in force.",
	}, func() float64 {
		if env.Config.Valid() {
			return 1
		}
		return 0
	})
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { env.Config.Run(ctx, env.Log) })

	levelFromFlag := level.Level()
	for {
		settings, reloaded := env.Config.Watch()
		if settings.LogLevel != nil {
			level.Set(settings.LogLevel.Level)
		} else {
			level.Set(levelFromFlag)
		}
		// The file may have come from Node Feature Discovery's nfd-master, some of whose settings mean nothing here.
		if keys := settings.Ineffective(); len(keys) > 0 {
			env.Log.Warn("These settings of nfd-master have no effect", "keys", keys)
		}
		if settings.NoPublish {
			env.Log.Warn("noPublish is set: changes are logged, and nothing is written")
		}
		select {
		case <-ctx.Done():
			return
		case <-reloaded:
		}
	}
}
