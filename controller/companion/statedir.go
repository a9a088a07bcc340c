package companion

import (
	"context"
	"fmt"
	"syscall"
	"time"
)

// stateDirInterval is how often the state directory is checked. inotify says nothing when a directory that is still mounted is removed.
const stateDirInterval = 5 * time.Second

// watchStateDir fails once dir has been removed on the host. A container's mount stays on the removed directory, so only a new
// container can see the one that takes its place.
func watchStateDir(ctx context.Context, dir string) error {
	for {
		var stat syscall.Stat_t
		if err := syscall.Stat(dir, &stat); err == nil && stat.Nlink == 0 {
			return fmt.Errorf("the state directory %s has been removed on the host: exiting, so that a new container mounts it again", dir)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(stateDirInterval):
		}
	}
}
