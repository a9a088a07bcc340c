package proc

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

func TestHugeMountTable(t *testing.T) {
	const size = 4 << 20
	table := strings.Repeat("35 27 0:31 / /a rw - ramfs none rw\n", size/64) +
		"36 27 0:32 / /" + strings.Repeat("x", size) + " rw - ext4 none rw\n" +
		"37 27 0:33 / /dev rw,nosuid shared:2 - tmpfs none rw\n"
	procDir := t.TempDir()
	if err := os.Mkdir(filepath.Join(procDir, "7"), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(procDir, "7", "mountinfo"), []byte(table), 0o644); err != nil {
		t.Fatal(err)
	}
	process, err := Open(procDir, 7)
	if err != nil {
		t.Fatal(err)
	}
	defer process.Close()

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for minor, want := range map[uint32]string{31: "ramfs", 33: "tmpfs", 34: ""} {
		if got, err := process.FilesystemType(0, minor); got != want || err != nil {
			t.Errorf("0:%d is %q, %v; want %q", minor, got, err, want)
		}
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/4 {
		t.Errorf("reading the table has allocated %d bytes", allocated)
	}
	if got, err := process.FilesystemType(0, 32); err == nil {
		t.Errorf("got %q and no error for a line that is too long", got)
	}
}
