package fswatch

import (
	"path/filepath"

	"github.com/fsnotify/fsnotify"
)

// overflow is sent in place of a path when events were lost, so that anything may have changed.
const overflow = ""

// A notifier reports the paths of changed entries in the directories added to it.
type notifier interface {
	add(dir string) error
	remove(dir string)
	events() <-chan string
	close()
}

// fsnotifier is the notifier that uses the fsnotify library.
type fsnotifier struct {
	watcher *fsnotify.Watcher
	paths   chan string
	done    chan struct{}
}

func openFsnotify() (notifier, error) {
	watcher, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	n := &fsnotifier{watcher: watcher, paths: make(chan string), done: make(chan struct{})}
	go n.forward()
	return n, nil
}

// forward passes fsnotify's events to n.paths through a queue. It is always ready to receive, because fsnotify can send an error while
// it holds the lock that add and remove need. An error or a full queue replaces all that is queued with one overflow.
func (n *fsnotifier) forward() {
	defer close(n.done)
	const maxQueued = 256
	var queue []string
	for {
		var out chan<- string // It stays nil while there is nothing to send, which turns its case off.
		var next string
		if len(queue) > maxQueued {
			queue = []string{overflow}
		}
		if len(queue) > 0 {
			out, next = n.paths, queue[0]
		}
		select {
		case event, open := <-n.watcher.Events:
			if !open {
				return
			}
			queue = append(queue, filepath.Clean(event.Name))
		case _, open := <-n.watcher.Errors:
			if !open {
				return
			}
			queue = []string{overflow}
		case out <- next:
			queue = queue[1:]
		}
	}
}

func (n *fsnotifier) events() <-chan string { return n.paths }

func (n *fsnotifier) add(dir string) error { return n.watcher.Add(dir) }

// remove ignores errors, because the kernel drops the watch of a removed directory.
func (n *fsnotifier) remove(dir string) { _ = n.watcher.Remove(dir) }

func (n *fsnotifier) close() {
	_ = n.watcher.Close()
	<-n.done
}
