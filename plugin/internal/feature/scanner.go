package feature

import (
	"maps"
	"slices"
	"time"

	"github.com/nodefit/nodefit/internal/discovery"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// Scanner keeps a host's features up to date. It is not safe for concurrent use.
type Scanner struct {
	options   Options
	inventory *host.Inventory
	root      host.Root
	processor processor
	readers   []featureReader
	// files are the "feature files" that other programs leave on the host. They make up the source "local".
	files featureFiles

	// features includes every feature that has been read, even if it was found not to exist.
	features Set
	// failures has the error of each feature whose last read failed.
	failures map[string]string
	// unsaved lists the sources that have changed since Save. A source is the first part of a feature's name, such as cpu.
	unsaved map[string]bool
	// configApplied is false at first and after Configure, until Refresh has read everything with the new settings.
	configApplied bool
}

// Options are what a Scanner needs besides a host.
type Options struct {
	NodeName string
	Config   *discovery.Config
	// Store may be nil.
	Store Store
}

// Store keeps a [Stored] for each source, so that a feature which cannot be read after a restart still has its last value.
type Store interface {
	// Load returns the zero Stored if it has none.
	Load(source string) Stored
	Save(source string, value Stored) error
}

// Stored is what is kept on disk of one source across restarts.
type Stored struct {
	Features Set `json:"features,omitzero"`
	// Files is set only for the source "local". It maps each feature file to its text. The text is stored, and not the features, because it
	// includes their expiry times.
	Files map[string]string `json:"files,omitzero"`
}

// A featureReader says how and when to read one feature, such as cpu.cpuid.
type featureReader struct {
	name string
	// rereadOn is the set of changes to the host after which the feature is read again.
	rereadOn host.Change
	// read returns the zero Feature if the machine has no such thing. After a failure, it returns as much as it is sure of.
	read func(*reading) Feature
}

func allReaders() []featureReader {
	return slices.Concat(
		cpuReaders(), kernelReaders(), memoryReaders(), deviceReaders(),
		hardwareReaders(), networkReaders(), systemReaders(), localReaders(),
	)
}

// NewScanner returns a Scanner that has read nothing yet.
func NewScanner(inventory *host.Inventory, options Options) *Scanner {
	return &Scanner{
		options:   options,
		inventory: inventory,
		root:      inventory.Root(),
		processor: thisProcessor(),
		readers:   allReaders(),
		features:  Set{},
		failures:  map[string]string{},
		unsaved:   map[string]bool{},
	}
}

// Configure replaces the settings, which must be valid. The next Refresh reads everything.
func (s *Scanner) Configure(config *discovery.Config) {
	s.options.Config, s.configApplied = config, false
}

// Refresh reads the features that a change may affect, and reports whether
// [Scanner.Features] or [Scanner.Labels] may differ. What cannot be read keeps
// its last value.
func (s *Scanner) Refresh(changed host.Change) (differs bool) {
	sources := s.options.Config.Core.FeatureSources
	if !s.configApplied {
		changed, differs = host.ChangeAll, true
	}
	if !sources.Has(localSource) {
		s.files = featureFiles{}
	} else if changed&host.ChangeFiles != 0 {
		s.refreshFiles()
	}
	for _, r := range s.readers {
		source := sourceOf(r.name)
		if !sources.Has(source) { // The settings turn this source off.
			delete(s.features, r.name)
			delete(s.failures, r.name)
			delete(s.unsaved, source)
			continue
		}
		if r.rereadOn&changed == 0 {
			continue
		}
		if isNew := s.read(r); isNew {
			s.unsaved[source] = true
			differs = true
		}
	}
	s.configApplied = true
	return differs
}

// refreshFiles reads the feature files again. The first call starts from the stored texts, which stand in for files that cannot be read.
func (s *Scanner) refreshFiles() {
	if s.files.texts == nil {
		s.files.texts = s.stored(localSource).Files
	}
	if textsDiffer := s.files.refresh(s.inventory); textsDiffer {
		s.unsaved[localSource] = true
	}
}

// read reads one feature, and reports whether it has changed.
func (s *Scanner) read(r featureReader) bool {
	previous, wasRead := s.features[r.name]
	feature, err := s.runReader(r)
	delete(s.failures, r.name)
	if err != nil {
		s.failures[r.name] = err.Error()
		feature = feature.completedFrom(s.last(r.name)) // What could not be read keeps its last value.
	}
	if wasRead && feature.equal(previous) {
		return false
	}
	s.features[r.name] = feature
	return true
}

// inlineFeatures lists the features that are read on the Scanner's own goroutine, with no overall timeout. A read of sysfs can hang, but
// their readers put a timeout on each device, or use only what the Inventory or refreshFiles has already read.
var inlineFeatures = []string{
	"pci.device", "usb.device", "storage.block", "memory.nv", "network.device", "network.virtual", "local.feature", "local.label",
	"storage.disk", "network.uplink", "pci.mediated", "pci.auxiliary", "pci.vdpa",
}

// runReader reads one feature. Unless the feature is in inlineFeatures, its reader runs under a timeout and has no access to the Scanner.
func (s *Scanner) runReader(r featureReader) (Feature, error) {
	attempt := reading{name: r.name, inventory: s.inventory, options: s.options, processor: s.processor}
	if s.configApplied && s.failures[r.name] == "" {
		attempt.reusable = s.features[r.name] // A reader may return this in place of reading a large file again.
	}
	if slices.Contains(inlineFeatures, r.name) {
		attempt.reader, attempt.scanner = s.root.Reader(), s
		feature := r.read(&attempt)
		return feature, attempt.reader.Err()
	}
	return host.TimedRead(s.inventory, "the feature", r.name, func(reader host.Reader) Feature {
		attempt.reader = reader
		return r.read(&attempt)
	})
}

// last returns a feature's last value, which may be from before a restart.
func (s *Scanner) last(name string) Feature {
	if feature, known := s.features[name]; known {
		return feature
	}
	return s.stored(sourceOf(name)).Features[name]
}

func (s *Scanner) stored(source string) Stored {
	if s.options.Store == nil {
		return Stored{}
	}
	return s.options.Store.Load(source)
}

// Save gives the Store each source that has changed since it was last saved.
func (s *Scanner) Save() error {
	for _, source := range slices.Sorted(maps.Keys(s.unsaved)) {
		value := Stored{Files: s.files.texts}
		if source != localSource {
			value = Stored{Features: s.matching(func(name string) bool { return sourceOf(name) == source })}
		}
		if err := s.options.Store.Save(source, value); err != nil {
			return err
		}
		delete(s.unsaved, source)
	}
	return nil
}

// matching returns a copy of the features that exist and for whose names keep returns true.
func (s *Scanner) matching(keep func(name string) bool) Set {
	set := maps.Clone(s.features)
	maps.DeleteFunc(set, func(name string, f Feature) bool { return !f.exists() || !keep(name) })
	return set
}

// Features returns the features to publish. Later calls to Refresh do not change them.
func (s *Scanner) Features() Set {
	return s.matching(func(name string) bool { return !s.options.Config.Core.Withholds(name) })
}

// Failures says, by feature or feature file, what is wrong with it.
func (s *Scanner) Failures() map[string]string {
	failures := maps.Clone(s.failures)
	maps.Copy(failures, s.files.failures)
	return failures
}

// Expiry returns when the feature files' features will next change without any file changing, as when a line expires. Call Refresh with
// [host.ChangeFiles] at that time. The zero time means never.
func (s *Scanner) Expiry() time.Time { return s.files.expiry }
