package statefile_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodefit/nodefit/internal/statefile"
)

// newFile returns the path of a file that has "old", and that of its log.
func newFile(t *testing.T) (path, log string) {
	t.Helper()
	dir := t.TempDir()
	path = filepath.Join(dir, "file")
	must(t, statefile.Write(path, "old"))
	return path, filepath.Join(dir, ".file.log")
}

func expect(t *testing.T, path, want string) {
	t.Helper()
	if got, err := statefile.Read[string](path); got != want || err != nil {
		t.Errorf("it reads as %q, %v, want %q", got, err, want)
	}
}

func TestTheLastWriteOfEitherKindHolds(t *testing.T) {
	path, _ := newFile(t)
	write, ahead := statefile.Write[string], statefile.WriteAhead[string]
	for _, step := range []struct {
		store func(path, data string) error
		text  string
	}{
		{ahead, "long, and with a\nline break"},
		{write, "old"}, // The file itself has this already.
		{ahead, "short"},
		{ahead, "again"},
		{ahead, "and again"},
		{write, "new"},
	} {
		must(t, step.store(path, step.text))
		expect(t, path, step.text)
	}
}

func TestAWriteAheadThatIsCutShortLeavesTheEarlierData(t *testing.T) {
	path, log := newFile(t)
	must(t, statefile.WriteAhead(path, "stale"))
	must(t, statefile.Write(path, "old"))
	before, err := os.ReadFile(log)
	must(t, err)
	must(t, statefile.WriteAhead(path, "fresh"))
	after, err := os.ReadFile(log)
	must(t, err)

	// A disk writes whole sectors, so the checksum at the start is all old or all new.
	const checksumLine = 65
	for written := checksumLine; string(after[written:]) != string(before[written:]); written++ {
		must(t, os.WriteFile(log, []byte(string(after[:written])+string(before[written:])), 0o600))
		expect(t, path, "old")
	}
	must(t, statefile.WriteAhead(path, "later"))
	expect(t, path, "later")
}

func TestASecondWriteAheadDoesNotPutTheFirstAtRisk(t *testing.T) {
	path, log := newFile(t)
	must(t, statefile.WriteAhead(path, "first"))
	must(t, statefile.WriteAhead(path, "second"))
	must(t, os.Remove(log))
	expect(t, path, "second")
}

func TestASymlinkInALogsPlaceIsNotFollowed(t *testing.T) {
	path, log := newFile(t)
	outside, _ := newFile(t)
	must(t, os.Symlink(outside, log))
	expect(t, path, "old")
	must(t, statefile.Write(path, "new"))
	must(t, statefile.WriteAhead(path, "newer"))
	expect(t, path, "newer")
	expect(t, outside, "old")
}
