// Package state is the plugin's state directory: what it must remember across restarts. nodefit-setup keeps its record
// in such a directory too.
package state

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/statefile"
)

// Socket returns the path of the plugin's own API in a state directory.
func Socket(dir string) string { return filepath.Join(dir, "plugin.sock") }

// Dir is an open state directory.
type Dir struct {
	path string
	lock *os.File
	log  *slog.Logger
}

// Open makes the directory if need be, and takes it for this process alone.
func Open(path string, log *slog.Logger) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(path, 0o750); err != nil {
		return nil, err
	}
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("another process is using the state directory %s", path)
		}
		return nil, &fs.PathError{Op: "lock", Path: path, Err: err}
	}
	return &Dir{path: path, lock: lock, log: log}, nil
}

// Path returns the path of an entry. An absolute name stays as it is.
func (d *Dir) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.path, name)
}

// Close lets the directory go. Its content stays, links included.
func (d *Dir) Close() { _ = d.lock.Close() }

// Load reads the file called name. One that is missing gives the zero value. So does one that is corrupt or that check
// refuses, which is set aside as <name>.corrupt. One from a later release is an error, and is left alone.
func Load[T any](d *Dir, name string, check func(T) error) (T, error) {
	var zero T
	path := d.Path(name)
	data, err := statefile.Read[T](path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return zero, nil
	case err == nil:
		err = check(data)
	case !errors.Is(err, statefile.ErrCorrupt):
		return zero, err
	}
	if err != nil {
		d.log.Error("setting a corrupt state file aside", "file", path, "error", err)
		_ = os.RemoveAll(path + ".corrupt")
		_ = os.Rename(path, path+".corrupt") // If this fails, so will Save, which is reported.
		return zero, nil
	}
	return data, nil
}

// Save replaces the file called name durably and all at once, unless it has that content.
func Save[T any](d *Dir, name string, data T) error { return statefile.Write(d.Path(name), data) }
