package testenv

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A DebianTree is a directory into which packages of a Debian release are unpacked, so that tests can use them without installing them. The
// packages are at the release's current versions, since the archive drops a version soon after it has been replaced.
type DebianTree struct {
	Name     string
	Release  string
	Packages []string
	// Standalone adds all that the packages depend on, so that the tree needs none of the machine's libraries.
	Standalone bool
	// Configure is optional. It stands in for the packages' maintainer scripts, which do not run.
	Configure func(ctx context.Context, dir string) error
}

// Fetch returns the tree's directory, which it fills on first use.
func (t DebianTree) Fetch(ctx context.Context) (string, error) {
	return t.source().cached(ctx, "Debian's packages for "+t.Name+", which could not be fetched")
}

// source returns the name of the tree's directory in the cache, and the function that fills it. The name has a hash of the list of
// packages, so a changed list is fetched anew.
func (t DebianTree) source() source {
	sum := sha256.Sum256([]byte(strings.Join(t.Packages, " ")))
	return source{
		name: fmt.Sprintf("%s-%s-%x", t.Name, t.Release, sum[:4]),
		fetch: func(ctx context.Context, dir string) error {
			mirror, err := machineArchive(ctx)
			if err != nil {
				return err
			}
			return t.unpack(ctx, mirror, dir)
		},
	}
}

// unpack downloads the tree's packages from a mirror, and extracts them into dir.
func (t DebianTree) unpack(ctx context.Context, mirror archive, dir string) error {
	downloads, err := os.MkdirTemp("", "nodefit-deb-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(downloads)
	// All trees of a release share one directory for apt's package lists, which is why apt-get runs under a lock.
	state := filepath.Join(filepath.Dir(dir), "apt-"+t.Release)
	command := []string{"download"}
	if t.Standalone {
		command = []string{"install", "--download-only", "--yes", "--no-install-recommends", "--option=Dir::Cache::Archives=" + downloads}
	}
	command = append(command, t.Packages...)
	if err := locked(state, func() error { return mirror.aptGet(ctx, t.Release, state, downloads, command...) }); err != nil {
		return err
	}
	debs, err := filepath.Glob(filepath.Join(downloads, "*.deb"))
	if err != nil {
		return err
	}
	for _, deb := range debs {
		if err := run(exec.CommandContext(ctx, "dpkg-deb", "--extract", deb, dir)); err != nil {
			return err
		}
	}
	if t.Configure == nil {
		return nil
	}
	return t.Configure(ctx, dir)
}

// fromDebian returns the source of one package, whose programs run with the machine's libraries.
func fromDebian(release, name string) source {
	return DebianTree{Name: name, Release: release, Packages: []string{name}}.source()
}
