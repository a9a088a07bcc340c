package daemon

import (
	"time"

	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/plugin/internal/feature"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

// savePause is the least time that the main loop leaves between two calls of saveFeatures, so that a network link that flaps does not wear
// out an SD card.
const savePause = 30 * time.Second

// refreshFeatures reads again the features that a change may affect.
func (d *daemon) refreshFeatures(changed host.Change) {
	if changed&host.ChangeFiles != 0 { // Other programs' feature files have changed. Their directory may have too, so renew the watch.
		dir, _ := d.options.Root.Resolve(feature.FilesDir) // It need not exist yet.
		d.fileWatch.Set(fswatch.Content(d.options.Root.Local(dir))...)
	}
	before := d.scanner.Failures()
	if d.scanner.Refresh(changed) && !d.config.Core.NoPublish {
		d.publishFeatures()
	}
	for source, reason := range d.scanner.Failures() {
		if reason != before[source] {
			d.options.Log.Error("cannot read all of a feature source", "source", source, "error", reason)
		}
	}
	// A line of a feature file can expire. d.expiry wakes the main loop when the next one does.
	d.expiry = nil
	if !d.scanner.Expiry().IsZero() {
		d.expiry = time.After(time.Until(d.scanner.Expiry()))
	}
}

// saveFeatures stores the features, so that a later process can fall back on them if it cannot read a feature source.
func (d *daemon) saveFeatures() {
	const problemKey = "stored features"
	before := d.problems[problemKey]
	d.setProblem(problemKey, d.scanner.Save())
	d.featuresSavedAt = time.Now()
	if d.problems[problemKey] != before {
		d.publishDevices() // Problems are reported together with the devices.
	}
}

// featureStore keeps a file for each source, so that a new network link does not rewrite the stored kernel configuration.
type featureStore struct{ dir *state.Dir }

func (s featureStore) load(source string) (feature.Stored, error) {
	return state.Load(s.dir, "features/"+source+".json", func(feature.Stored) error { return nil })
}

func (s featureStore) Load(source string) feature.Stored {
	stored, _ := s.load(source) // Save meets the same error, and it is reported then.
	return stored
}

func (s featureStore) Save(source string, stored feature.Stored) error {
	if _, err := s.load(source); err != nil { // Do not overwrite a file that a later release has written.
		return err
	}
	return state.Save(s.dir, "features/"+source+".json", stored)
}
