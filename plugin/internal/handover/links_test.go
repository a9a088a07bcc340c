package handover_test

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/state"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) (dir *state.Dir, links string) {
	path := t.TempDir()
	dir, err := state.Open(path, slog.New(slog.DiscardHandler))
	must(t, err)
	t.Cleanup(dir.Close)
	return dir, filepath.Join(path, "links")
}

func TestAnIDOrASlotIsOneElementOfALinksPath(t *testing.T) {
	dir, links := open(t)
	for _, name := range []string{".", "..", "../../../x", "a/../../..", "/etc/passwd", ".new"} {
		link := dir.HostPath("a.io/r", name, device.File{Slot: name})
		if filepath.Dir(filepath.Dir(link)) != links+"/a.io/r" || filepath.Base(link)[0] == '.' {
			t.Errorf("%q has the link %s", name, link)
		}
	}
}

func TestALinkInADirectorysPlaceIsNotFollowed(t *testing.T) {
	dir, links := open(t)
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "theirs"), nil, 0o600))
	must(t, os.Mkdir(links, 0o750))
	for _, domain := range []string{"a.io", "gone.io"} {
		must(t, os.Symlink(outside, filepath.Join(links, domain)))
	}
	file := device.File{File: host.File{Path: "/dev/ttyS0"}, Slot: "tty", Target: "/dev/ttyS0"}
	must(t, dir.SyncLinks([]device.Resource{{Name: "a.io/r", Devices: []device.Device{{ID: "id", Files: []device.File{file}}}}}))

	if entries, err := os.ReadDir(outside); err != nil || len(entries) != 1 || entries[0].Name() != "theirs" {
		t.Errorf("outside the state directory there is now %v, %v", entries, err)
	}
	if target, err := os.Readlink(dir.HostPath("a.io/r", "id", file)); err != nil || target != "/dev/ttyS0" {
		t.Errorf("the link leads to %q, %v", target, err)
	}
}
