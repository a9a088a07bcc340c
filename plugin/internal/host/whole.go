package host

import (
	"errors"
	"io/fs"
	"path"

	"github.com/nodefit/nodefit/internal/fswatch"
)

// wholeRoot leads to all of the host's files, even those that systemd hides from a unit.
// A container whose [Root] holds only some of the host's files mounts the host's / at this path.
const wholeRoot = "/proc/1/root"

var errPartialRoot = errors.New("the host's / is not mounted at " + wholeRoot + " under --host-root")

// wholeDir returns the directory below the root that has all of the host's files.
func (r Root) wholeDir() (string, error) {
	switch {
	case r.Exists(wholeRoot + "/dev"):
		return wholeRoot, nil
	case r.live() && r.Local("/") != "/":
		return "", errPartialRoot
	}
	return "/", nil
}

// Lacks reports whether the host has nothing at a path, which need not be an allowed one. With an error, the answer is unknown.
func (v *View) Lacks(name string) (bool, error) {
	top, err := v.root.wholeDir()
	if err != nil {
		return false, err
	}
	whole := Root(v.root.Local(top))
	r, err := TimedRead(v.Inventory, "the host's file", name, func(reader Reader) (r resolution) {
		_, r.err = whole.walk(name, func(entry string) (fs.FileInfo, error) {
			r.entries = append(r.entries, entry)
			return whole.lookUp(entry)
		})
		reader.Fail(r.err)
		return r
	})
	for _, entry := range r.entries { // A change of any entry on the way may change the answer.
		v.watch(path.Join(top, path.Dir(entry)), fswatch.Literal(path.Base(entry)))
	}
	return IsAbsent(r.err), err
}
