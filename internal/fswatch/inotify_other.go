//go:build !linux

package fswatch

// Only the kubectl plugin is built for other systems, and it watches nothing.
func openInotify() (notifier, error) { return openFsnotify() }
