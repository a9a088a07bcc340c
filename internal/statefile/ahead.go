package statefile

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
)

// A file's log holds content that is newer than the file's own. It is overwritten in place, so the disk needs one flush and no
// change of metadata, where replacing the file takes two commits of the filesystem's journal.
//
// Its first line is a checksum, and its second the content. Any bytes after that are left over. If the first line is empty, so is
// the log. If the checksum is wrong, a crash has cut the write short, and the file's own content holds.

// emptyLog is how a log with no content starts.
const emptyLog = "\n"

func logPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".log")
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// WriteAhead is as durable as [Write], and quicker, but leaves the file itself as it is. Only [Read] sees the new data, so a
// Write should follow once nobody is waiting.
func WriteAhead[T any](path string, data T) error {
	content, err := encode(data)
	if err != nil {
		return err
	}
	inUse, err := isInUse(logPath(path))
	switch {
	case isAbsent(err):
		if err := replace(logPath(path), []byte(emptyLog), 0o600, (*os.File).Sync); err != nil {
			return err
		}
	case err != nil:
		return err
	case inUse: // A crash while it is overwritten would lose the only copy of the last data.
		return store(path, content)
	}
	return overwrite(logPath(path), fmt.Appendf(nil, "%s\n%s\n", checksum(content), content))
}

// readLog returns the content in a log, or nil if it has none that is whole.
func readLog(log string) ([]byte, error) {
	stored, err := readRegular(log)
	if isAbsent(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	sum, rest, _ := bytes.Cut(stored, []byte("\n"))
	content, _, _ := bytes.Cut(rest, []byte("\n"))
	if string(sum) != checksum(content) {
		return nil, nil
	}
	return content, nil
}

// clearLog empties a log, if there is one.
func clearLog(log string) error {
	inUse, err := isInUse(log)
	if isAbsent(err) {
		return nil
	} else if err != nil || !inUse {
		return err
	}
	return overwrite(log, []byte(emptyLog))
}

func isInUse(log string) (bool, error) {
	file, _, err := openRegular(log, os.O_RDONLY)
	if err != nil {
		return false, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(emptyLog))))
	return string(start) != emptyLog, err
}

// isAbsent reports whether an error says that there is no log, or something else in its place.
func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrCorrupt) }

// overwrite replaces the start of a file, and waits for the disk.
func overwrite(path string, content []byte) error {
	file, _, err := openRegular(path, os.O_WRONLY|syscall.O_DSYNC)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
