package testenv

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// MissingError reports a prerequisite that this machine lacks and that could not be fetched.
type MissingError struct {
	Need string
	Err  error
}

func (e *MissingError) Error() string { return fmt.Sprintf("needs %s: %v", e.Need, e.Err) }
func (e *MissingError) Unwrap() error { return e.Err }

// Require ends the test if err is not nil. A [MissingError] skips it, and is appended to the file named by
// $NODEFIT_SKIP_LOG, which `make test` prints. Any other error fails it, as does a MissingError when CI=true.
func Require(tb testing.TB, err error) {
	tb.Helper()
	if err == nil {
		return
	}
	missing, ok := errors.AsType[*MissingError](err)
	if !ok || os.Getenv("CI") == "true" {
		tb.Fatal(err)
	}
	if path := os.Getenv("NODEFIT_SKIP_LOG"); path != "" {
		reason, _, _ := strings.Cut(missing.Error(), "\n")
		if err := appendLine(path, tb.Name()+" "+reason); err != nil {
			tb.Fatal(err)
		}
	}
	tb.Skip(missing)
}

func appendLine(path, line string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(f, line)
	return errors.Join(err, f.Close())
}

// Eventually fails the test with check's last error unless check returns nil within timeout.
func Eventually(tb testing.TB, timeout time.Duration, check func() error) {
	tb.Helper()
	// Do not use tb.Context, which is already cancelled in clean-up functions.
	if err := Poll(context.Background(), timeout, check); err != nil {
		tb.Fatal(err)
	}
}

// Poll calls check, at first often, until it returns nil. It gives up after timeout or when ctx ends.
func Poll(ctx context.Context, timeout time.Duration, check func() error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("gave up after %v", timeout))
	defer cancel()
	pause := 2 * time.Millisecond
	for {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("%w: %w", context.Cause(ctx), err)
		case <-time.After(pause):
			pause = min(2*pause, 100*time.Millisecond)
		}
	}
}

// Path returns the absolute path of a file in the checkout that holds the working directory.
func Path(elem ...string) (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(dir, filepath.Join(elem...)), nil
		}
	}
	return "", errors.New("the working directory is not in a checkout of nodefit")
}

// ReadFile returns the content of a file, given by its path in the checkout.
func ReadFile(tb testing.TB, name string) string {
	tb.Helper()
	path, err := Path(name)
	Require(tb, err)
	content, err := os.ReadFile(path)
	Require(tb, err)
	return string(content)
}

// Tail returns the last lines of a log file, for an error message.
func Tail(path string, lines int) string {
	data, err := os.ReadFile(path)
	if err != nil {
		return err.Error()
	}
	all := strings.Split(strings.TrimSpace(string(data)), "\n")
	return strings.Join(all[max(0, len(all)-lines):], "\n")
}

// locked runs f while holding an exclusive lock named after path. Test packages run as concurrent processes.
func locked(path string, f func() error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	lock, err := os.Create(path + ".lock")
	if err != nil {
		return err
	}
	defer lock.Close()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	return f()
}

// run runs cmd, and puts its output in the error.
func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", filepath.Base(cmd.Path), err, bytes.TrimSpace(out))
	}
	return nil
}
