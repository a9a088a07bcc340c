package config

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"sync"
	"sync/atomic"

	"github.com/nodefit/nodefit/internal/fswatch"
	"github.com/nodefit/nodefit/internal/latest"
	"github.com/nodefit/nodefit/internal/yamlfile"
)

// Source follows the config file, and holds the last configuration that was valid.
type Source struct {
	path      string
	current   latest.Value[*Config]
	lastError atomic.Pointer[string] // why the last reload failed, or nil if it succeeded
}

// Open reads the file at path. With no path, the configuration is the default.
func Open(path string) (*Source, error) {
	s, c := &Source{path: path}, Default()
	if path != "" {
		// At the start, an empty file means the defaults. A reload refuses an empty file, which is probably still being written.
		if loaded, err := Load(path); err == nil {
			c = loaded
		} else if !errors.Is(err, yamlfile.ErrEmpty) {
			return nil, err
		}
	}
	s.current.Set(c)
	return s, nil
}

// Get returns the configuration.
func (s *Source) Get() *Config {
	c, _ := s.current.Get()
	return c
}

// Watch returns the configuration, and a channel that is closed when it changes.
func (s *Source) Watch() (*Config, <-chan struct{}) { return s.current.Get() }

// Valid reports whether the configuration is what the file now says.
func (s *Source) Valid() bool { return s.lastError.Load() == nil }

// Run follows the file until ctx ends.
func (s *Source) Run(ctx context.Context, log *slog.Logger) {
	if s.path == "" {
		return
	}
	watcher := fswatch.New(fswatch.Options{Log: log, Settle: fswatch.FileSettle}, fswatch.Content(s.path)...)
	var running sync.WaitGroup
	defer running.Wait()
	running.Go(func() { watcher.Run(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case <-watcher.Changed():
			watcher.Set(fswatch.Content(s.path)...) // A symlink in the path may have a new target.
			s.reload(log)
		}
	}
}

func (s *Source) reload(log *slog.Logger) {
	c, err := Load(s.path)
	// An empty file is no error while the defaults are in force, since it then changes nothing.
	if errors.Is(err, yamlfile.ErrEmpty) && reflect.DeepEqual(s.Get(), Default()) {
		c, err = s.Get(), nil
	}
	if err != nil {
		// Log each error only once.
		if last := s.lastError.Swap(new(err.Error())); last == nil || *last != err.Error() {
			log.Error("Keeping the last good configuration", "error", err)
		}
		return
	}
	s.lastError.Store(nil)
	if !reflect.DeepEqual(c, s.Get()) {
		log.Info("Reloaded the configuration", "file", s.path)
		s.current.Set(c)
	}
}
