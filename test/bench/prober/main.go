// Command prober is what the benchmarks' containers run, as prober FIFO NAME PATTERN. It writes a line to the FIFO when it starts, when
// it ends, and each time that a device file which matches the pattern can be opened or has gone: NAME, the event, and the time in nanoseconds.
package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

func main() {
	sigterm := make(chan os.Signal, 1)
	signal.Notify(sigterm, unix.SIGTERM)
	fifo, err := os.OpenFile(os.Args[1], os.O_WRONLY, 0)
	if err != nil {
		log.Fatal(err)
	}
	// The arguments are FIFO, NAME and PATTERN. A line is like: pod-1 open 1767225600000000000
	say := func(event string) {
		if _, err := fmt.Fprintln(fifo, os.Args[2], event, time.Now().UnixNano()); err != nil {
			log.Fatal(err)
		}
	}
	say("started")
	go func() { log.Fatal(probe(os.Args[3], say)) }()
	<-sigterm
	say("ended")
}

// probe calls say each time that the state of the device file changes. It waits for changes with inotify, since polling would take a core
// from the plugin.
func probe(pattern string, say func(event string)) error {
	inotify, err := unix.InotifyInit1(0)
	if err != nil {
		return err
	}
	if _, err := unix.InotifyAddWatch(inotify, filepath.Dir(pattern),
		unix.IN_CREATE|unix.IN_DELETE|unix.IN_MOVE|unix.IN_ATTRIB); err != nil {
		return err
	}
	buffer := make([]byte, 4096)
	var last string
	for {
		if now := state(pattern); now != last {
			last = now
			say(now)
		}
		// Block until something changes in the directory. The events themselves do not matter.
		if _, err := unix.Read(inotify, buffer); err != nil && !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// state returns "open", "gone" or "refused" for the first file that matches. A device number with no driver counts as open, since the
// kernel looks for a driver only after the cgroup has allowed the access.
func state(pattern string) string {
	files, _ := filepath.Glob(pattern)
	if len(files) == 0 {
		return "gone"
	}
	fd, err := unix.Open(files[0], unix.O_RDWR, 0)
	switch {
	case err == nil:
		_ = unix.Close(fd)
		return "open"
	case errors.Is(err, unix.ENXIO), errors.Is(err, unix.ENODEV):
		return "open"
	case errors.Is(err, unix.ENOENT):
		return "gone"
	}
	return "refused"
}
