package host

import (
	"errors"
	"io/fs"
	"path"

	"github.com/nodefit/nodefit/internal/fswatch"
)

// The plugin's container mounts only parts of the host, such as /sys and /dev. This file checks whether any other path exists on the host,
// such as a library that a vendor's CDI spec wants mounted.

// wholeRoot is the path, below the [Root], that leads to all of the host's files. On the host itself it is the root of process 1, which has
// even the files that systemd hides from a unit. In a container, the host's / has to be mounted there.
const wholeRoot = "/proc/1/root"

var errPartialRoot = errors.New("the host's / is not mounted at " + wholeRoot + " under --host-root")

// Lacks reports whether the host has nothing at a path, even one that policies may not hand out. With an error, the answer is unknown.
func (v *View) Lacks(name string) (bool, error) {
	top, err := v.root.wholeDir()
	if err != nil {
		return false, err
	}
	whole := Root(v.root.Local(top))
	// Follow the path one entry at a time, through its symlinks, and note each entry that is looked up.
	walked, err := TimedRead(v.Inventory, "the host's file", name, func(reader Reader) (walked resolution) {
		_, walked.err = whole.walk(name, func(entry string) (fs.FileInfo, error) {
			walked.entries = append(walked.entries, entry)
			return whole.lookUp(entry)
		})
		reader.Fail(walked.err) // This becomes TimedRead's error, unless it is nil or only says that the path is absent.
		return walked
	})
	for _, entry := range walked.entries { // A change of any entry on the way may change the answer.
		v.watch(path.Join(top, path.Dir(entry)), fswatch.Literal(path.Base(entry)))
	}
	return IsAbsent(walked.err), err
}

// wholeDir returns the directory below the root that has all of the host's files. It fails if the root has only some of them.
func (r Root) wholeDir() (string, error) {
	switch {
	case r.Exists(wholeRoot + "/dev"): // Every host has /dev, so this shows that wholeRoot can be entered and is not empty.
		return wholeRoot, nil
	case r.hasRealSysfs() && r.Local("/") != "/": // This is a container on a real host, and it lacks that mount.
		return "", errPartialRoot
	}
	return "/", nil // The root is this machine's own /, or a copy of a host's files.
}
