package handover

import (
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/nodefit/nodefit/internal/deviceid"
	"github.com/nodefit/nodefit/plugin/internal/cri"
	"github.com/nodefit/nodefit/plugin/internal/device"
	"github.com/nodefit/nodefit/plugin/internal/host"
)

// The kubelet replays the reply to Allocate at every start of a container, when /dev/ttyUSB0 may be another stick. So the reply names a
// symlink in the state directory, which each sync points at the right file.
//
// The link must also stop resolving when the hardware goes, even before the next sync. So its target starts with a detour, which goes into
// the hardware's directory in sysfs and back to the root: /sys/devices/<hardware>/../../../dev/ttyUSB0.
//
// A "node" in this file is a device file that the plugin makes itself, with [Writer.MakeNode].

// The directories of the state directory that a sync keeps tidy.
const (
	linksDir = "links" // symlinks that follow the hardware, which the kubelet is given in place of the host's paths
	nodesDir = "nodes" // device files of the plugin's own, which any user may open
	udevDir  = "udev"  // a directory for each holder, which its containers see as /run/udev
)

// noDevice is the device number 0:0, for a file that stands in for one which has gone. Opening such a file fails.
var noDevice = host.Number{Type: host.Char}

// HostPath returns the path to give the kubelet for one of a device's files. A file with a slot gets a link that is named after the slot.
// Any other file is handed over by its own path.
func (w *Writer) HostPath(ref device.Ref, file device.File) string {
	if file.Slot == "" {
		return file.Path
	}
	return w.link(ref, file.Slot)
}

// link returns links/<resource>/<device ID>/<slot>. Stored replies depend on this layout, so it can never change.
// w.path puts the state directory in front, and deviceid.New shortens a slot that is too long or has odd characters.
func (w *Writer) link(ref device.Ref, slot string) string {
	return w.path(linksDir, ref.Resource, fileName(ref.ID), fileName(deviceid.New(slot)))
}

func (w *Writer) nodePath(number host.Number) string { return w.path(nodesDir, number.Name()) }

// fileName escapes s so that it is one element of a path, and not a dot file.
func fileName(s string) string {
	name := url.PathEscape(s)
	if name == "" || name[0] == '.' {
		return "%" + name
	}
	return name
}

// LinkTarget returns where the link for a slot leads, or "".
func (w *Writer) LinkTarget(ref device.Ref, slot string) string {
	target, _ := os.Readlink(w.link(ref, slot))         // It need not exist.
	if i := strings.LastIndex(target, "/../"); i >= 0 { // Drop the detour through sysfs.
		return target[i+len("/.."):]
	}
	return target
}

// writeLink makes the link for a file that has a slot. It adds each path that it needs to files, so that removeOthers spares the path.
//
// A runtime gives the container's file the mode of the link's target. So with ownNodes, if the host's file is not open to every user, the
// link leads instead to a device file that the plugin makes with mode 0666.
func (w *Writer) writeLink(files fileSet, ref device.Ref, file device.File, ownNodes bool) error {
	if file.Slot == "" {
		return nil
	}
	link := w.link(ref, file.Slot)
	isOpenToAll := file.Mode&0o006 == 0o006
	switch {
	// Some runtimes do not follow a link to a directory, so put a copy in the link's place. MakeNode is nil under --live=false.
	case file.Type == host.Directory && w.MakeNode != nil:
		return w.copyDirectory(files, link, file)
	case ownNodes && file.IsDevice() && !isOpenToAll:
		detour := strings.TrimSuffix(file.Target, file.Path) // A target is any detour through sysfs, followed by the file's path.
		return w.linkToNode(files, link, detour, file.Number())
	}
	return w.point(files, link, file.Target)
}

// linkToNode points a link at the plugin's own file for a number. detour is a prefix that resolves only while the hardware is there.
func (w *Writer) linkToNode(files fileSet, link, detour string, number host.Number) error {
	if err := w.makeNode(files, w.nodePath(number), number); err != nil {
		return err
	}
	return w.point(files, link, detour+w.nodePath(number))
}

// copyDirectory makes a directory at path, with a device file of the plugin's own for each one in dir.
func (w *Writer) copyDirectory(files fileSet, path string, dir device.File) error {
	files.keep(path)
	err := w.makeDirs(path)
	for _, content := range dir.Contents {
		err = cmp.Or(err, w.makeNode(files, filepath.Join(path, strings.TrimPrefix(content.Path, dir.Path)), content.Number()))
	}
	return err
}

func (w *Writer) makeNode(files fileSet, path string, number host.Number) error {
	if files[path] == kept { // This sync has made it already.
		return nil
	}
	if err := w.makeDirs(filepath.Dir(path)); err != nil {
		return err
	}
	if err := w.MakeNode(path, number); err != nil {
		return err
	}
	files.keep(path)
	return nil
}

// point makes link lead to target, with no moment at which it leads nowhere.
func (w *Writer) point(files fileSet, link, target string) error {
	if current, err := os.Readlink(link); err != nil || current != target {
		if err := w.replaceLink(link, target); err != nil {
			return err
		}
	}
	files.keep(link)
	return nil
}

func (w *Writer) replaceLink(link, target string) error {
	if err := w.makeDirs(filepath.Dir(link)); err != nil {
		return err
	}
	temporary := filepath.Join(filepath.Dir(link), ".new")
	_ = os.RemoveAll(temporary) // A crash may have left one.
	if err := os.Symlink(target, temporary); err != nil {
		return err
	}
	if isDir(link) {
		_ = os.RemoveAll(link) // copyDirectory may have made it. If it stays, the rename reports the failure.
	}
	return os.Rename(temporary, link)
}

func isDir(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && info.IsDir()
}

// makeDirs is os.MkdirAll, but replaces whatever else stands in a directory's place.
func (w *Writer) makeDirs(dir string) error {
	if dir == w.path() { // This is the state directory itself.
		return os.MkdirAll(dir, 0o750)
	}
	if err := w.makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if isDir(dir) {
		return nil
	}
	_ = syscall.Unlink(dir)
	// Allocate may make the directory at the same time, which is no error for MkdirAll. The mode lets any user of a container read it.
	return os.MkdirAll(dir, 0o755)
}

// removeOthers removes the paths that are not in files, so that a replayed reply leads to the right hardware or to nothing. It returns the
// first error.
//
// Allocate can run during a sync, and writes udev/<token> for its new holder. files does not list that yet, so isNew spares it.
func (w *Writer) removeOthers(files fileSet, isNew func(token string) bool) (first error) {
	visit := func(path string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil
		case err != nil:
			first = cmp.Or(first, err)
		case files[path] == kept: // Keep it. What is in it must be listed too.
		case files[path] == keptWithContents && entry.IsDir():
			return fs.SkipDir
		case path == w.path(udevDir) && entry.IsDir(): // Keep even an empty udev directory: an allocation may be writing there.
		case filepath.Dir(path) == w.path(udevDir) && isNew(entry.Name()):
			return fs.SkipDir
		default:
			first = cmp.Or(first, os.RemoveAll(path))
			if entry.IsDir() {
				return fs.SkipDir
			}
		}
		return nil // A file that cannot be removed must not stop the walk.
	}
	for _, dir := range []string{linksDir, nodesDir, udevDir, cri.ClaimsDir} {
		_ = filepath.WalkDir(w.path(dir), visit) // Its errors are in first.
	}
	return first
}
