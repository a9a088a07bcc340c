// Package statefile reads and writes the files that nodefit's programs keep on a node.
package statefile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

const (
	// formatVersion is that of every file. A release that raises it must still read all earlier ones.
	formatVersion = 1
	maxSize       = 64 << 20
)

// ErrCorrupt marks a file that no release could read.
var ErrCorrupt = errors.New("is corrupt")

// envelope is the JSON in a state file.
type envelope[T any] struct {
	Version int `json:"version"`
	Data    T   `json:"data"`
}

// Read returns what [Write] or [WriteAhead] has stored. A missing file gives an error that is [fs.ErrNotExist].
func Read[T any](path string) (T, error) {
	var zero T
	logged, err := readLog(logPath(path)) // WriteAhead writes to a separate log. Anything in that log is newer than the file at path.
	if err != nil {
		return zero, err
	}
	if logged != nil {
		return decode[T](logPath(path), logged)
	}
	content, err := readRegular(path)
	if err != nil {
		return zero, err
	}
	return decode[T](path, content)
}

func encode[T any](data T) ([]byte, error) { return json.Marshal(envelope[T]{formatVersion, data}) }

func decode[T any](path string, content []byte) (T, error) {
	var zero T
	var stored envelope[T]
	err := json.Unmarshal(content, &stored) // It reads the version even if the data has another shape.
	switch {
	case stored.Version > formatVersion:
		return zero, fmt.Errorf("%s has format version %d, and this release reads up to %d: run the release that wrote it, or remove the file",
			path, stored.Version, formatVersion)
	case err != nil:
		return zero, fmt.Errorf("%s %w: %w", path, ErrCorrupt, err)
	case stored.Version < 1:
		return zero, fmt.Errorf("%s %w: it has no format version", path, ErrCorrupt)
	}
	return stored.Data, nil
}

// openRegular opens a regular file of at most maxSize bytes, and gives [ErrCorrupt] for anything else. It follows no symlink, since the
// reader may have more privileges than the program that can write to the directory. O_NONBLOCK keeps a FIFO from blocking the open.
func openRegular(path string, flag int) (file *os.File, size int64, err error) {
	file, err = os.OpenFile(path, flag|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, 0, fmt.Errorf("%s %w: it is a symlink", path, ErrCorrupt)
	} else if err != nil {
		return nil, 0, err
	}
	info, err := file.Stat()
	if err == nil && (!info.Mode().IsRegular() || info.Size() > maxSize) {
		err = fmt.Errorf("%s %w: it is not a regular file of at most %d bytes", path, ErrCorrupt, maxSize)
	}
	if err != nil {
		_ = file.Close()
		return nil, 0, err
	}
	return file, info.Size(), nil
}

func readRegular(path string) ([]byte, error) {
	file, size, err := openRegular(path, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	content := make([]byte, size)
	_, err = io.ReadFull(file, content)
	return content, err
}

// Write stores data as JSON, with the format's version, in a file that only its owner may read. It is on disk when Write returns.
func Write[T any](path string, data T) error {
	content, err := encode(data)
	if err != nil {
		return err
	}
	return store(path, content)
}

// store replaces a state file, and empties its write-ahead log (see ahead.go), whose content is now the older.
func store(path string, content []byte) error {
	if err := replace(path, content, 0o600, (*os.File).Sync); err != nil {
		return err
	}
	return clearLog(logPath(path))
}

// Replace gives a file some content all at once. It does not wait for the disk, so it is for files that are made again at each start.
func Replace(path string, content []byte, mode fs.FileMode) error {
	return replace(path, content, mode, func(*os.File) error { return nil })
}

// replace writes a temporary file and renames it to path, unless path has the content already. It calls flush on the new file, and then
// on the directory.
func replace(path string, content []byte, mode fs.FileMode, flush func(*os.File) error) error {
	stored, err := readRegular(path)
	if err == nil && bytes.Equal(stored, content) {
		return nil
	} else if errors.Is(err, ErrCorrupt) {
		_ = os.RemoveAll(path) // Something such as a directory is in the way. If it stays there, the rename below fails.
	}
	dir := filepath.Dir(path)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// CDI specs are written this way too. Older container runtimes notice one only if it is renamed within its own directory.
	temporary := filepath.Join(dir, "."+filepath.Base(path)+".new")
	_ = os.RemoveAll(temporary) // A crash may have left one.
	file, err := os.OpenFile(temporary, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	err = errors.Join(err, flush(file), file.Close())
	if err == nil {
		err = os.Rename(temporary, path)
	}
	if err != nil {
		_ = os.Remove(temporary)
		return err
	}
	parent, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(flush(parent), parent.Close())
}

// IsRemoved reports whether a directory that is mounted in a container has been removed on the host. The mount stays on the removed
// directory, so only a new container can see the one that takes its place.
func IsRemoved(dir string) bool {
	var stat syscall.Stat_t
	return syscall.Stat(dir, &stat) == nil && stat.Nlink == 0
}
