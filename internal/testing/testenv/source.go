package testenv

import (
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// FirstRelease is the commit of version 0.1.0.
const FirstRelease = "058956ab73f25366e657441d2da7714f3c734934"

// unpacking keeps two tests from unpacking a release at once.
var unpacking sync.Mutex

// Source unpacks the source tree of an earlier commit from git, and returns its directory. The directory stays the same between runs, so
// that Go's build cache applies.
func Source(tb testing.TB, commit string) string {
	tb.Helper()
	unpacking.Lock()
	defer unpacking.Unlock()
	root, err := Path()
	Require(tb, err)
	dir := filepath.Join(root, ".cache", "release-"+commit[:7])
	if _, err := os.Stat(dir); err == nil {
		return dir
	}
	// In the script, $0 is the commit and $1 is dir. The files go into a temporary directory, "$1.$$", which is named with the shell's
	// process ID. It is renamed to dir only once it is complete, so dir is never half filled.
	const script = `mkdir -p "$1.$$" && git archive "$0" | tar -x -C "$1.$$" && mv -T "$1.$$" "$1"`
	cmd := exec.CommandContext(tb.Context(), "bash", "-o", "pipefail", "-c", script, commit, dir)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		tb.Fatalf("take %s from git, which needs the whole history: %v\n%s", commit, err, out)
	}
	return dir
}
