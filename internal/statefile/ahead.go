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

// A state file may have a write-ahead log beside it, which holds one newer version of the file's content. The log is quicker to write:
// it is overwritten in place, which takes one flush and no change of metadata. Replacing the file takes two commits of the filesystem's
// journal.
//
// The log's first line is a checksum, and its second line is the content. Any further bytes are left from an earlier, longer write. If the
// first line is empty, the log has no content. If the checksum is wrong, a crash has cut the write short, and the file's own content holds.

// emptyLog is how a log with no content starts.
const emptyLog = "\n"

// WriteAhead stores data as durably as [Write], and more quickly, for a caller that must answer soon, as when a pod's start waits for it.
// It writes to the file's log, where only [Read] sees the data. So the caller should also call Write, after it has answered.
func WriteAhead[T any](path string, data T) error {
	content, err := encode(data)
	if err != nil {
		return err
	}
	logHasContent, err := hasContent(logPath(path))
	switch {
	case isAbsent(err): // Create an empty log and flush it to the disk. It is overwritten below.
		if err := replace(logPath(path), []byte(emptyLog), 0o600, (*os.File).Sync); err != nil {
			return err
		}
	case err != nil:
		return err
	case logHasContent: // Replace the file instead: a crash while overwriting this log would lose the only copy of the previous data.
		return store(path, content) // This also empties the log.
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
	logHasContent, err := hasContent(log)
	if isAbsent(err) {
		return nil
	} else if err != nil {
		return err
	}
	if !logHasContent {
		return nil
	}
	return overwrite(log, []byte(emptyLog))
}

// hasContent reports whether a log has been written since it was last emptied. It does not verify the checksum.
func hasContent(log string) (bool, error) {
	file, _, err := openRegular(log, os.O_RDONLY)
	if err != nil {
		return false, err
	}
	defer file.Close()
	start, err := io.ReadAll(io.LimitReader(file, int64(len(emptyLog))))
	return string(start) != emptyLog, err
}

// isAbsent reports whether an error from opening a log says that there is no log, or that something else, such as a symlink, is in its
// place.
func isAbsent(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, ErrCorrupt) }

func logPath(path string) string {
	return filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".log")
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

// overwrite replaces the start of a file, and waits for the disk.
func overwrite(path string, content []byte) error {
	file, _, err := openRegular(path, os.O_WRONLY|syscall.O_DSYNC)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}
