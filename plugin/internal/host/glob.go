package host

import (
	"fmt"
	"path"
	"strings"

	"github.com/nodefit/nodefit/api/policy"
	"github.com/nodefit/nodefit/internal/fswatch"
)

// maxMatches bounds what one glob may match, at each of its levels.
const maxMatches = 8192

// Contents returns the device files that a container runtime finds in a directory, down to three levels, as /dev/bus/usb/001/002 is below
// /dev/bus. Runtimes skip symlinks, so the symlinks that lead to device files outside the directory are returned separately, as links.
func (v *View) Contents(dir File) (files, links []File) {
	for _, pattern := range []string{"/*", "/*/*", "/*/*/*"} {
		deeper := false
		for _, file := range v.Glob(fswatch.Literal(dir.Path) + pattern) {
			isSymlink := file.Path != file.Name // Name is the path that matched, and Path is that with symlinks resolved.
			switch {
			case file.Refusal != "": // Skip a file that may not be handed out.
			case file.Type == Directory && !isSymlink:
				deeper = true
			case file.Type != Char && file.Type != Block: // Skip what is no device file.
			case !isSymlink:
				files = append(files, file)
			case !within(file.Path, dir.Path):
				links = append(links, file)
			}
		}
		if !deeper {
			break
		}
	}
	return files, links
}

// Glob returns the existing files that a path or glob matches, in natural order (tty2 before tty10). If there are too many matches, it
// returns a single File whose Refusal says so.
func (v *View) Glob(pattern string) []File {
	files, known := v.globs[pattern]
	if known {
		return files
	}
	// Expand one element of the path at a time: /dev/tty* goes from / to /dev, and then to /dev/tty0, /dev/tty1 and so on.
	names := []string{"/"}
	for part := range strings.SplitSeq(path.Clean(pattern)[1:], "/") {
		names = v.expand(names, part)
		if len(names) > maxMatches {
			names, files = nil, []File{{Name: pattern, Refusal: fmt.Sprintf("%s has more than %d matches", pattern, maxMatches)}}
		}
	}
	for _, name := range names {
		if file := v.File(name); !file.Missing {
			files = append(files, file)
		}
	}
	v.globs[pattern] = files
	return files
}

// expand returns the entries of dirs that match one element of a glob.
func (v *View) expand(dirs []string, part string) (names []string) {
	for _, dir := range dirs {
		if !policy.IsGlob(part) {
			names = append(names, path.Join(dir, part))
			continue
		}
		resolved := v.resolve(dir)
		if resolved.err != nil || !v.allowed.reachableFrom(resolved.path) {
			continue
		}
		reader := v.root.Reader()
		entries, found := reader.List(resolved.path)
		if found || reader.Err() != nil { // Watch the directory unless it is absent, even if it cannot be read.
			v.watch(resolved.path, part)
		}
		for _, entry := range entries {
			if matched, _ := path.Match(part, entry); matched {
				names = append(names, path.Join(dir, entry))
			}
		}
		if len(names) > maxMatches { // The caller refuses the glob.
			break
		}
	}
	return names
}
