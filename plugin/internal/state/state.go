package state

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/statefile"
)

// Socket returns the path of the plugin's own API in a state directory.
func Socket(dir string) string { return filepath.Join(dir, "plugin.sock") }

// Dir is an open state directory.
type Dir struct {
	path string
	log  *slog.Logger

	mu   sync.Mutex
	lock *os.File
}

// Open makes the directory if need be, and takes it for this process alone.
func Open(path string, log *slog.Logger) (*Dir, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	d := &Dir{path: path, log: log}
	if err := d.hold(); err != nil {
		return nil, err
	}
	return d, nil
}

// hold makes and locks the directory, unless this process has the lock. A lock does not outlast the directory's removal, so each save
// calls hold again.
func (d *Dir) hold() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.isLocked() {
		return nil
	}
	_ = d.lock.Close() // It may be nil.
	d.lock = nil
	if err := os.MkdirAll(d.path, 0o750); err != nil {
		return err
	}
	lock, err := os.Open(d.path)
	if err != nil {
		return err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return fmt.Errorf("another process is using the state directory %s", d.path)
		}
		return &fs.PathError{Op: "lock", Path: d.path, Err: err}
	}
	d.lock = lock
	return nil
}

// isLocked reports whether this process has locked the directory, and that has not been removed since. The caller holds d.mu.
func (d *Dir) isLocked() bool {
	if d.lock == nil {
		return false
	}
	var stat unix.Stat_t
	err := unix.Fstat(int(d.lock.Fd()), &stat)
	return err == nil && stat.Nlink > 0
}

// Path returns the path of an entry. An absolute name stays as it is.
func (d *Dir) Path(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(d.path, name)
}

// Close lets the directory go. Its content stays, links included.
func (d *Dir) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	_ = d.lock.Close()
}

// Load reads the file called name. A missing file gives the zero value. So does a file that is corrupt or that check refuses, which is
// set aside as <name>.corrupt. A file from a later release is an error, and is left alone.
func Load[T any](d *Dir, name string, check func(T) error) (T, error) {
	var zero T
	path := d.Path(name)
	data, err := statefile.Read[T](path)
	if errors.Is(err, fs.ErrNotExist) {
		return zero, nil
	}
	if err != nil && !errors.Is(err, statefile.ErrCorrupt) { // The file cannot be read, or is from a later release.
		return zero, err
	}
	if err == nil {
		err = check(data)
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
func Save[T any](d *Dir, name string, data T) error {
	if err := d.hold(); err != nil {
		return err
	}
	return statefile.Write(d.Path(name), data)
}

// SaveAhead is as durable as [Save] but quicker, for a caller that somebody waits for. It usually writes only to a log beside the file, so a
// Save of the file should follow.
func SaveAhead[T any](d *Dir, name string, data T) error {
	if err := d.hold(); err != nil {
		return err
	}
	return statefile.WriteAhead(d.Path(name), data)
}
