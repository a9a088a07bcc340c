package statefile_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nodefit/nodefit/internal/statefile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestAFileIsReplacedOnlyByOtherContent(t *testing.T) {
	path := filepath.Join(t.TempDir(), "dir", "file")
	write := func(text string) fs.FileInfo {
		must(t, statefile.Write(path, text))
		if got, err := statefile.Read[string](path); got != text || err != nil {
			t.Errorf("%q reads as %q, %v", text, got, err)
		}
		info, err := os.Stat(path)
		must(t, err)
		return info
	}
	if first := write("a"); first.Mode() != 0o600 || !os.SameFile(first, write("a")) || os.SameFile(first, write("b")) {
		t.Errorf("the file had the mode %v, or was not replaced just once", first.Mode())
	}
}

func TestWhatIsInAFilesPlaceIsCorruptAndIsReplaced(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	must(t, statefile.Write(outside, "theirs"))
	for name, put := range map[string]func(path string) error{
		"no JSON":     func(path string) error { return os.WriteFile(path, []byte("{"), 0o600) },
		"no version":  func(path string) error { return os.WriteFile(path, []byte(`{"data":"a"}`), 0o600) },
		"a symlink":   func(path string) error { return os.Symlink(outside, path) },
		"a directory": func(path string) error { return os.MkdirAll(filepath.Join(path, "inner"), 0o750) },
	} {
		path := filepath.Join(t.TempDir(), "file")
		must(t, put(path))
		if _, err := statefile.Read[string](path); !errors.Is(err, statefile.ErrCorrupt) {
			t.Errorf("%s gives %v", name, err)
		}
		must(t, statefile.Write(path, "ours"))
		if got, err := statefile.Read[string](path); got != "ours" {
			t.Errorf("in place of %s there is %q, %v", name, got, err)
		}
	}
	if got, err := statefile.Read[string](outside); got != "theirs" {
		t.Errorf("the symlink's target has %q, %v", got, err)
	}
}

func TestALaterFormatIsNotCorrupt(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(`{"version":2,"data":[]}`), 0o600))
	if _, err := statefile.Read[string](path); err == nil || errors.Is(err, statefile.ErrCorrupt) || !strings.Contains(err.Error(), "format version 2") {
		t.Errorf("it gives %v", err)
	}
}
