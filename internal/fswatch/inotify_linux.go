package fswatch

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"
)

// inotifier is a notifier that uses inotify directly, for [Options.IgnoreWrites]. It does not ask the kernel to report writes, which the
// fsnotify library offers no way to leave out.
type inotifier struct {
	// fd and file are the same inotify instance. Reads go through file, so that closing it ends a read that waits.
	fd   int
	file *os.File
	// paths carries the path of each changed entry.
	paths chan string
	// closing tells the goroutine in read to stop, and done is closed when it has.
	closing, done chan struct{}

	mu   sync.Mutex
	dirs map[int]string // by watch descriptor
}

const inotifyMask = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVE | unix.IN_ATTRIB |
	unix.IN_DELETE_SELF | unix.IN_MOVE_SELF | unix.IN_ONLYDIR

func openInotify() (notifier, error) {
	fd, err := unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	if err != nil {
		return nil, os.NewSyscallError("inotify_init1", err)
	}
	n := &inotifier{
		fd: fd, file: os.NewFile(uintptr(fd), "inotify"), dirs: map[int]string{},
		paths: make(chan string), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go n.read()
	return n, nil
}

func (n *inotifier) events() <-chan string { return n.paths }

func (n *inotifier) add(dir string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	wd, err := unix.InotifyAddWatch(n.fd, dir, inotifyMask)
	if err != nil {
		return &os.PathError{Op: "watch", Path: dir, Err: err}
	}
	n.dirs[wd] = dir
	return nil
}

func (n *inotifier) remove(dir string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for wd, watched := range n.dirs {
		if watched == dir {
			_, _ = unix.InotifyRmWatch(n.fd, uint32(wd)) // The kernel drops the watch of a removed directory, so this may fail.
			delete(n.dirs, wd)
		}
	}
}

func (n *inotifier) close() {
	close(n.closing)
	_ = n.file.Close()
	<-n.done
}

func (n *inotifier) read() {
	defer close(n.done)
	buffer := make([]byte, 4096)
	for {
		size, err := n.file.Read(buffer)
		if err != nil {
			return
		}
		for _, event := range parseEvents(buffer[:size]) {
			n.mu.Lock()
			dir, watched := n.dirs[event.wd]
			n.mu.Unlock()
			if watched {
				n.send(filepath.Join(dir, event.name))
			} else if event.mask&unix.IN_Q_OVERFLOW != 0 {
				n.send(overflow) // This takes the place of a path, and says that events were lost.
			}
		}
	}
}

type inotifyEvent struct {
	wd   int // the watch descriptor
	mask uint32
	name string
}

// parseEvents reads the kernel's struct inotify_event: wd, mask, cookie and len, of four bytes each, and then a padded name.
func parseEvents(data []byte) (events []inotifyEvent) {
	for len(data) >= unix.SizeofInotifyEvent {
		end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(data[12:]))
		events = append(events, inotifyEvent{
			wd:   int(int32(binary.NativeEndian.Uint32(data))),
			mask: binary.NativeEndian.Uint32(data[4:]),
			name: unix.ByteSliceToString(data[unix.SizeofInotifyEvent:end]),
		})
		data = data[end:]
	}
	return events
}

func (n *inotifier) send(path string) {
	select {
	case n.paths <- path:
	case <-n.closing:
	}
}
