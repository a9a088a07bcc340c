package live

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/host"
	"github.com/nodefit/nodefit/plugin/internal/live/proc"
	"github.com/nodefit/nodefit/plugin/internal/live/rootfs"
)

func TestLinks(t *testing.T) {
	for _, userNamespace := range []bool{false, true} {
		given := []cri.Device{{Path: "/dev/tty0", Number: numberA}, {Path: "/dev/stick", Number: numberA}, {Path: "/dev/alias", Number: numberA}}
		c := anyNode(t).start(pod{given: given, userNamespace: userNamespace})
		file := tty("/dev/tty0", numberA)
		file.Links = []string{"/dev/serial/by-id/x", "/dev/stick"}
		c.set(file)
		alias := "alias 201 600"
		if userNamespace {
			alias = "alias 201 666"
		}
		c.has(alias, "serial/by-id/x -> ../../tty0", "stick -> tty0", "tty0 201 666")

		file.Path, file.Number = "/dev/tty1", numberB
		c.set(file)
		c.has("serial/by-id/x -> ../../tty1", "stick -> tty1", "tty1 202 666")
		same(t, "the link opens", c.opens("/dev/serial/by-id/x", unix.O_RDWR), true)
		c.set()
		c.has()
	}
}

func TestFileGoesWhenItsNumberPassesToTheHoldersOtherDevice(t *testing.T) {
	c := anyNode(t).start(pod{given: []cri.Device{{Path: "/dev/left", Number: numberA}, {Path: "/dev/right", Number: numberB}}})
	c.set(tty("/dev/right", numberA))
	c.has("right 201 666")
}

func TestPathOutsideDev(t *testing.T) {
	c := anyNode(t).start(pod{})
	must(t, os.Mkdir(c.root+"/run", 0o755))
	must(t, os.Symlink("/run", c.root+"/var"))
	c.set(tty("/var/devices/tty", numberA))
	same(t, "/run", listing(t, c.root+"/run"), []string{"devices/tty 201 666"})
	c.set()
	same(t, "/run", listing(t, c.root+"/run"), nil)
}

func TestWhatAContainerPutsInTheWay(t *testing.T) {
	const wanted = "/dev/dir/tty"
	for _, test := range []struct {
		name  string
		put   func(dir, outside string) error
		fails bool
	}{
		{name: "link", put: func(dir, outside string) error { return os.Symlink(outside+"/tty", dir+"/tty") }},
		{name: "FIFO", put: func(dir, _ string) error { return unix.Mkfifo(dir+"/tty", 0o666) }},
		{name: "file", put: func(dir, _ string) error { return os.WriteFile(dir+"/tty", []byte("AT"), 0o644) }},
		{name: "empty directory", put: func(dir, _ string) error { return os.Mkdir(dir+"/tty", 0o755) }},
		{name: "link at the temporary name", put: func(dir, outside string) error { return os.Symlink(outside+"/tty", dir+"/.nodefit-"+pluginName) }},
		{name: "full directory", fails: true, put: func(dir, _ string) error { return os.MkdirAll(dir+"/tty/more", 0o755) }},
		{name: "link as parent", fails: true, put: func(dir, outside string) error { return errors.Join(os.Remove(dir), os.Symlink(outside, dir)) }},
		{name: "link to a volume as parent", fails: true, put: func(dir, _ string) error { return errors.Join(os.Remove(dir), os.Symlink("../volume", dir)) }},
		{name: "FIFO as parent", fails: true, put: func(dir, _ string) error { return errors.Join(os.Remove(dir), unix.Mkfifo(dir, 0o666)) }},
	} {
		t.Run(test.name, func(t *testing.T) {
			outside := t.TempDir()
			must(t, MakeNode(outside+"/tty", numberC))
			c := anyNode(t).start(pod{binds: map[string]string{"/volume": outside}})
			must(t, os.Mkdir(c.path("/dev/dir"), 0o755))
			must(t, test.put(c.path("/dev/dir"), outside))

			result := c.attempt(tty(wanted, numberA))
			if (result.Err != nil) != test.fails {
				t.Errorf("got error %v", result.Err)
			}
			if !test.fails {
				c.has("dir/tty 201 666")
			}
			same(t, "numbers", result.Numbers, []host.Number{numberA})
			same(t, "whether it is usable", slices.Contains(result.Usable, numberA), !test.fails)
			c.set()
			c.reaches()
			same(t, "outside", listing(t, outside), []string{"tty 203 666"})
		})
	}
}

func TestOtherMountsAreLeftAlone(t *testing.T) {
	for _, mount := range []struct{ inside, source string }{{"/dev", ""}, {"/dev/dir", "/dir"}, {"/dev/dir/tty", "/dir/tty"}} {
		t.Run(mount.inside, func(t *testing.T) {
			outside := t.TempDir()
			must(t, os.Mkdir(outside+"/dir", 0o755))
			must(t, MakeNode(outside+"/dir/tty", numberC))
			c := anyNode(t).start(pod{
				given: []cri.Device{{Path: "/dev/dir/other", Number: numberA}},
				binds: map[string]string{mount.inside: outside + mount.source},
			})
			c.set(tty("/dev/dir/tty", numberB))
			c.reaches(numberB)
			c.set()
			c.reaches()
			same(t, "outside", listing(t, outside), []string{"dir/tty 203 666"})
			c.has("dir/tty 203 666")
		})
	}
}

func TestTmpfsOfTheHostIsNotTheContainers(t *testing.T) {
	n := anyNode(t)
	c := n.start(pod{})
	n.show(1, c.helper) // Now the host has all the container's mounts.
	hostInit, err := proc.Open(n.options.ProcDir, 1)
	must(t, err)
	defer hostInit.Close()
	files := rootfs.Container{Process: hostInit, Init: hostInit, TemporaryName: "new"}
	must(t, files.Edit(func(tree *rootfs.Tree) error { return tree.PutDevice("/dev/tty0", numberA) }))
	c.has()
}

func TestChrootIntoAVolume(t *testing.T) {
	outside := t.TempDir()
	must(t, os.Mkdir(outside+"/dev", 0o755))
	c := anyNode(t).start(pod{binds: map[string]string{"/volume": outside}})
	dev, err := os.Open(c.path("/dev"))
	must(t, err)
	defer dev.Close()
	c.do(request{Op: "chroot", Path: "/volume"})
	c.set(tty("/dev/tty0", numberA))
	same(t, "outside", listing(t, outside), nil)
	names, err := dev.Readdirnames(0)
	must(t, err)
	same(t, "the real /dev", names, []string{"tty0"})
}

func TestMakeNode(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "node")
	must(t, os.Symlink("elsewhere", path))
	defer unix.Umask(unix.Umask(0o077))
	need(t, "the right to make device files", unix.Mknod(dir+"/.node.new", unix.S_IFCHR, int(unix.Mkdev(1, 3))))
	must(t, MakeNode(path, numberA))
	must(t, MakeNode(path, numberB))
	before, err := os.Lstat(path)
	must(t, err)
	must(t, MakeNode(path, numberB))
	after, err := os.Lstat(path)
	must(t, err)
	same(t, "the right file stays", os.SameFile(before, after), true)
	same(t, "the directory", listing(t, dir), []string{"node 202 666"})
}
