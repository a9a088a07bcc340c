package fswatch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// watchSet keeps the inotify watches for a list of Dirs. inotify can watch only a directory that exists, and loses the watch when the
// directory is removed. So watchSet also watches parent directories, to see a Dir being created or replaced.
type watchSet struct {
	// open makes the notifier, which is nil until there is something to watch.
	open     func() (notifier, error)
	notifier notifier
	// names maps each watched directory's real path to the globs of the entries that matter. A directory that is watched only as a parent
	// maps to nil.
	names map[string][]string
	// rewatchOn is the set of paths whose creation or removal means that the watches must be made again.
	rewatchOn map[string]bool
}

// rewatch removes all watches and makes those for dirs. It cannot tell which of the old watches are still valid, because a directory that
// is removed and made again often gets the same inode.
func (s *watchSet) rewatch(dirs []Dir) error {
	for path := range s.names {
		s.notifier.remove(path)
	}
	s.names, s.rewatchOn = map[string][]string{}, map[string]bool{}
	if s.notifier == nil && len(dirs) > 0 {
		n, err := s.open()
		if err != nil {
			return err
		}
		s.notifier = n
	}
	var errs []error
	for _, dir := range dirs {
		path, err := filepath.Abs(dir.Path)
		if err == nil {
			err = s.watchWithParent(path, dir.Names)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// watchWithParent watches the directory at path for the entries that match names. It also watches the nearest ancestor that exists, to see
// path being created or replaced. It works downwards from that ancestor, so that a directory that is made meanwhile is not missed.
func (s *watchSet) watchWithParent(path string, names []string) error {
	if len(names) == 0 { // A Dir without Names stands for all entries.
		names = []string{"*"}
	}
	chain := chainTo(path)
	for i, parent := range chain[:len(chain)-1] {
		resolved, err := s.watch(parent)
		switch {
		case err == nil:
			child := filepath.Base(chain[i+1])
			s.rewatchOn[filepath.Join(resolved, child)] = true
		case isMissing(err) && i == 0:
			return s.watchWithParent(path, names) // Start over: the nearest ancestor has just been removed.
		case isMissing(err):
			return nil // Its parent's watch tells when it appears.
		case errors.Is(err, fs.ErrPermission): // Go on: a parent that cannot be read may still let us reach its child.
		default:
			return err
		}
	}
	resolved, err := s.watch(path)
	if isMissing(err) {
		return nil // Its parent's watch tells when it appears.
	} else if err != nil {
		return err
	}
	s.names[resolved] = append(s.names[resolved], names...)
	return nil
}

// chainTo returns the directories from the nearest existing ancestor of path down to path itself. If /a exists and /a/b does not, /a/b/c
// gives /a, /a/b and /a/b/c.
func chainTo(path string) []string {
	chain := []string{path}
	for path != "/" {
		path = filepath.Dir(path)
		chain = append(chain, path)
		if info, err := os.Stat(path); err == nil && info.IsDir() {
			break
		}
	}
	slices.Reverse(chain)
	return chain
}

// watch adds a watch on one directory, unless it has one, and returns the directory's real path.
func (s *watchSet) watch(dir string) (resolved string, err error) {
	resolved, err = filepath.EvalSymlinks(dir)
	if err != nil {
		return "", err
	}
	if _, watched := s.names[resolved]; !watched {
		if err := s.notifier.add(resolved); err != nil {
			return "", err
		}
		s.names[resolved] = nil
		s.rewatchOn[resolved] = true
	}
	return resolved, nil
}

func isMissing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// matters reports whether a changed path matches the Names of the Dir that it is in.
func (s *watchSet) matters(path string) bool {
	for _, glob := range s.names[filepath.Dir(path)] {
		if matched, _ := filepath.Match(glob, filepath.Base(path)); matched { // A bad glob matches nothing.
			return true
		}
	}
	return false
}

// events delivers each path that changes. With nothing to watch it returns nil, which blocks for ever.
func (s *watchSet) events() <-chan string {
	if s.notifier == nil {
		return nil
	}
	return s.notifier.events()
}

func (s *watchSet) close() {
	if s.notifier != nil {
		s.notifier.close()
	}
}
