package events

import (
	"context"
	"os"

	"github.com/nodefit/nodefit/plugin/internal/host"
)

// pollMounts sends a change whenever a mount table or /proc/swaps changes, which the kernel signals through poll(2). It returns at once for
// a file that is missing or cannot be polled: the periodic scan then finds the changes.
func pollMounts(ctx context.Context, table string, changes chan<- host.Change) {
	file, err := os.Open(table)
	if err != nil {
		return
	}
	defer file.Close()
	stop := context.AfterFunc(ctx, func() { _ = file.Close() }) // Closing it ends the wait below.
	defer stop()
	conn, err := file.SyscallConn()
	if err != nil {
		return
	}
	// Read calls the function at once, which covers for changes before the file was open, and then at each wake-up.
	_ = conn.Read(func(uintptr) (done bool) {
		select {
		case changes <- host.ChangeMounts:
			return false
		case <-ctx.Done():
			return true
		}
	})
}
