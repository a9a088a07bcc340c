package rootfs

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// Alpine's /var/run is a link to ../run. The kernel gives up on a ".." if anything on the host is renamed or mounted meanwhile.
func TestLinkUpwardsIsFollowedOnABusyHost(t *testing.T) {
	image, elsewhere := t.TempDir(), t.TempDir()
	for _, dir := range []string{"var", "run"} {
		testenv.Require(t, os.Mkdir(filepath.Join(image, dir), 0o750))
	}
	testenv.Require(t, os.Symlink("../run", filepath.Join(image, "var/run")))
	root, err := open(unix.AT_FDCWD, image, unix.O_DIRECTORY, 0)
	if errors.Is(err, unix.ENOSYS) {
		err = &testenv.MissingError{Need: "openat2", Err: err}
	}
	testenv.Require(t, err)
	tree := &Tree{root: root, dev: -1}
	defer tree.close()

	var renaming sync.WaitGroup
	defer renaming.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	from, to := filepath.Join(elsewhere, "a"), filepath.Join(elsewhere, "b")
	testenv.Require(t, os.WriteFile(from, nil, 0o600))
	renaming.Go(func() {
		for ctx.Err() == nil {
			if err := os.Rename(from, to); err != nil {
				t.Error(err)
				return
			}
			from, to = to, from
		}
	})

	for range 100_000 {
		dir, err := tree.openParent("/var/run/stick", false)
		testenv.Require(t, err)
		unix.Close(dir)
	}
}
