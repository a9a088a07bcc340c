package daemon

import (
	"errors"
	"reflect"
	"time"

	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/yamlfile"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

// storedConfigFile, in the state directory, has a copy of the last valid settings from the --config file. The plugin starts with the copy
// if that file has become invalid.
const storedConfigFile = "config.json"

// loadConfig finds the settings to start with: those of the file, else the last good ones. It does not report a fault in the file that it
// can get past, since readConfig reads the file again and does so.
func (d *daemon) loadConfig() error {
	d.config = discovery.Default()
	if d.options.ConfigFile == "" {
		return nil
	}
	lastGood, err := state.Load(d.state, storedConfigFile, validateStoredConfig)
	if err != nil {
		return err
	}
	config, err := discovery.Load(d.options.ConfigFile)
	switch {
	case err == nil:
		d.config = config
	case lastGood != nil:
		d.config = lastGood
	case errors.Is(err, yamlfile.ErrEmpty): // Keep the defaults.
	default:
		return err
	}
	return nil
}

func validateStoredConfig(c *discovery.Config) error {
	if c == nil { // No settings are stored.
		return nil
	}
	return c.Validate()
}

// readConfig applies the settings in the file, unless they are invalid.
func (d *daemon) readConfig() {
	if d.options.ConfigFile == "" {
		return
	}
	// Renew the watch before reading, since the file may be behind a symlink that has changed, as in a ConfigMap's volume.
	d.configWatch.Set(fswatch.Content(d.options.ConfigFile)...)
	config, err := discovery.Load(d.options.ConfigFile)
	if errors.Is(err, yamlfile.ErrEmpty) && reflect.DeepEqual(d.config, discovery.Default()) {
		config, err = d.config, nil // Accept an empty file while the defaults apply: even if it is only half written, nothing changes.
	}
	d.setProblem("config", err) // A nil error clears this entry in the node's list of problems.
	if err != nil {
		return
	}
	d.setProblem("stored config", state.Save(d.state, storedConfigFile, config))
	if !reflect.DeepEqual(config, d.config) {
		d.options.Log.Info("the settings have changed", "file", d.options.ConfigFile)
		d.config = config
		d.scanner.Configure(config)
		d.ticker.Reset(d.period())
	}
}

// period returns the period of the slow timer. The settings can shorten it, but cannot make it longer than resyncPeriod.
func (d *daemon) period() time.Duration {
	if interval := d.config.Core.Interval(); interval != 0 { // This is core.sleepInterval, where 0 means never.
		return min(interval, resyncPeriod)
	}
	return resyncPeriod
}

// countTick counts a tick of the slow timer, and returns what to read again: everything if core.sleepInterval has passed, else only the
// buses.
func (d *daemon) countTick() host.Change {
	d.sinceFullScan += d.period()
	if interval := d.config.Core.Interval(); interval == 0 || d.sinceFullScan < interval {
		return host.ChangeBuses
	}
	d.sinceFullScan = 0
	return host.ChangeAll
}
