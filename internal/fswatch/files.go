package fswatch

import (
	"os"
	"path/filepath"
	"strings"
	"time"
)

// FileSettle is an [Options.Settle] that suits files that people and scripts write.
const FileSettle = 50 * time.Millisecond

// configMapData is the symlink that the kubelet swaps to update a mounted ConfigMap.
const configMapData = "..data"

// Content returns the directories to watch in order to see the content at path change, whether path is a file or a directory of files. It
// follows symlinks to their current targets, so call it again after each change.
func Content(path string) []Dir {
	dirs := linkChain(path)
	entries, err := os.ReadDir(path)
	if err != nil {
		return dirs
	}
	dirs = append(dirs, Dir{Path: path})
	for _, entry := range entries {
		// Skip hidden entries, such as a ConfigMap's ..data: the visible symlinks lead through them.
		if entry.Type()&os.ModeSymlink != 0 && !strings.HasPrefix(entry.Name(), ".") {
			// The symlink itself is covered by the watch on path, so add only its target.
			dirs = append(dirs, linkChain(filepath.Join(path, entry.Name()))[1:]...)
		}
	}
	return dirs
}

// linkChain returns first a Dir that watches path in its parent directory. If path leads through a symlink, a second Dir watches the final
// target in the same way.
func linkChain(path string) []Dir {
	dirs := []Dir{{Path: filepath.Dir(path), Names: []string{Literal(filepath.Base(path)), configMapData}}}
	if target, err := filepath.EvalSymlinks(path); err == nil && target != filepath.Clean(path) {
		dirs = append(dirs, Dir{Path: filepath.Dir(target), Names: []string{Literal(filepath.Base(target))}})
	}
	return dirs
}

// Literal returns the glob that matches name alone.
func Literal(name string) string {
	var glob strings.Builder
	for i := range len(name) {
		if strings.IndexByte(`*?[\`, name[i]) >= 0 {
			glob.WriteByte('\\')
		}
		glob.WriteByte(name[i])
	}
	return glob.String()
}
