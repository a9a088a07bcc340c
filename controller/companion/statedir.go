package companion

import (
	"context"
	"fmt"
	"time"

	"github.com/nodefit/nodefit/internal/statefile"
)

// stateDirInterval is how often the state directory is checked. inotify says nothing when a directory that is still mounted is removed.
const stateDirInterval = 5 * time.Second

// watchStateDir fails once dir has been removed on the host, which ends the program. The container's mount would go on showing the removed
// directory, and only a new container mounts the new one.
func watchStateDir(ctx context.Context, dir string) error {
	for {
		if statefile.IsRemoved(dir) {
			return fmt.Errorf("the state directory %s has been removed on the host: exiting, so that a new container mounts it again", dir)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(stateDirInterval):
		}
	}
}
