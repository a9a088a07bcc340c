package handover_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/handover"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/ledger"
	"github.com/nodefit/nodefit/plugin/internal/testing/fakenode"
)

func open(t *testing.T) (w *handover.Writer, links string) {
	dir := t.TempDir()
	return &handover.Writer{Plugin: ledger.Plugin{StateDir: dir}, CDIDir: t.TempDir()}, filepath.Join(dir, "links")
}

func TestAnIDOrASlotIsOneElementOfALinksPath(t *testing.T) {
	w, links := open(t)
	for _, name := range []string{".", "..", "../../../x", "a/../../..", "/etc/passwd", ".new"} {
		link := w.HostPath(device.Ref{Resource: "a.io/r", ID: name}, device.File{Slot: name})
		if filepath.Dir(filepath.Dir(link)) != links+"/a.io/r" || filepath.Base(link)[0] == '.' {
			t.Errorf("%q has the link %s", name, link)
		}
	}
}

func TestALinkInADirectorysPlaceIsNotFollowed(t *testing.T) {
	w, links := open(t)
	outside := t.TempDir()
	testenv.Require(t, os.WriteFile(filepath.Join(outside, "theirs"), nil, 0o600))
	testenv.Require(t, os.Mkdir(links, 0o750))
	for _, domain := range []string{"a.io", "gone.io"} {
		testenv.Require(t, os.Symlink(outside, filepath.Join(links, domain)))
	}
	file := device.File{File: host.File{Path: "/dev/ttyS0"}, Slot: "tty", Target: "/dev/ttyS0"}
	testenv.Require(t, w.Sync(handover.Input{Resources: []device.Resource{{Name: "a.io/r", Devices: []device.Device{{ID: "id", Files: []device.File{file}}}}}}).State)

	if entries, err := os.ReadDir(outside); err != nil || len(entries) != 1 || entries[0].Name() != "theirs" {
		t.Errorf("outside the state directory there is now %v, %v", entries, err)
	}
	if target, err := os.Readlink(w.HostPath(device.Ref{Resource: "a.io/r", ID: "id"}, file)); err != nil || target != "/dev/ttyS0" {
		t.Errorf("the link leads to %q, %v", target, err)
	}
}

func TestASyncLooksOnlyAtTheLinksOfResourcesThatHaveChanged(t *testing.T) {
	w, _ := open(t)
	file := func(path string) device.File {
		return device.File{File: host.File{Path: path}, Slot: "tty", Target: path}
	}
	link := func(resource string) string { return w.HostPath(device.Ref{Resource: resource, ID: "id"}, file("")) }
	sync := func(changing string) {
		t.Helper()
		testenv.Require(t, w.Sync(handover.Input{Resources: []device.Resource{
			{Name: "a.io/changing", Devices: []device.Device{{ID: "id", Files: []device.File{file(changing)}}}},
			{Name: "a.io/steady", Devices: []device.Device{{ID: "id", Files: []device.File{file("/dev/ttyS0")}}}},
		}}).State)
	}
	expect := func(resource, want string) {
		t.Helper()
		if target, _ := os.Readlink(link(resource)); target != want {
			t.Errorf("the link of %s leads to %q, want %q", resource, target, want)
		}
	}
	sync("/dev/ttyS1")
	sync("/dev/ttyS2")
	expect("a.io/changing", "/dev/ttyS2")
	expect("a.io/steady", "/dev/ttyS0")

	testenv.Require(t, os.Remove(link("a.io/steady")))
	sync("/dev/ttyS2")
	expect("a.io/steady", "")
	w.Forget()
	sync("/dev/ttyS2")
	expect("a.io/steady", "/dev/ttyS0")
}

func TestALinkLeadsToANodeOfThePluginsOwnUnlessAnyUserMayOpenTheHosts(t *testing.T) {
	n := fakenode.New(t, "p", fakenode.TTYs)
	n.OwnNodes = true
	n.Char("/dev/tty1", 240, 1)
	holder := n.Run("holder", "p", "/dev/tty1")
	own := filepath.Join(n.Writer.Plugin.StateDir, "nodes", "c240:1")
	if target, _ := os.Readlink(holder.HostPaths["/dev/tty1"]); target != own {
		t.Errorf("the link leads to %q", target)
	}
	holder.Has("tty1=240:1")

	testenv.Require(t, os.Chmod(n.Path("/dev/tty1"), 0o666))
	n.Sync()
	if target, _ := os.Readlink(holder.HostPaths["/dev/tty1"]); target != "/dev/tty1" || exists(own) {
		t.Errorf("the link leads to %q, and the plugin's node exists: %v", target, exists(own))
	}
}

func TestAContainerRestartsWithoutAnOptionalFileThatHasGone(t *testing.T) {
	for cdi, want := range map[bool][]string{false: {"ctl=240:0", "extra=0:0"}, true: {"ctl=240:0"}} {
		n := fakenode.New(t, "p", `devices: [{paths: [{path: /dev/ctl}, {path: /dev/extra, optional: true}]}]`)
		n.OwnNodes, n.CDI = true, cdi
		n.Char("/dev/ctl", 240, 0)
		n.Char("/dev/extra", 240, 1)
		holder := n.Run("holder", "p", "/dev/ctl")
		n.Remove("/dev/extra")
		n.Sync()
		holder.MustStart()
		holder.Has(want...)

		n.Char("/dev/extra", 240, 2)
		n.Sync()
		holder.MustStart()
		holder.Has("ctl=240:0", "extra=240:2")
	}
}

func TestADirectoryIsHandedOverWithoutAnotherPolicysFiles(t *testing.T) {
	n := fakenode.New(t, "dir", fakenode.Glob("/dev/dir"), "one", fakenode.Glob("/dev/dir/b"))
	n.Char("/dev/dir/a", 240, 0)
	n.Char("/dev/dir/b", 240, 1)
	n.After(0, "dir: dir = dir ! dir has files of another policy...", "dir: # dir/b is left out...", "one: dir/b = dir/b")

	n.OwnNodes = true
	n.Sync()
	copied := n.Admit("copied", "dir", "/dev/dir")
	if got := namesIn(t, copied.HostPaths["/dev/dir"]); !slices.Equal(got, []string{"a"}) {
		t.Errorf("the directory has %q", got)
	}
	copied.Forget()

	n.CDI, n.Now = true, n.Now.Add(time.Minute)
	n.Run("holder", "dir", "/dev/dir").Has("dir/a=240:0")
}
