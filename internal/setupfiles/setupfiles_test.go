package setupfiles_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nodefit/nodefit/internal/setupfiles"
)

func TestAFileIsNilUnlessItHasBeenWritten(t *testing.T) {
	dir, file := t.TempDir(), setupfiles.RequestFile
	if err := file.Write(dir, setupfiles.Request{ID: "1"}); err != nil {
		t.Fatal(err)
	}
	if got, err := file.Read(dir); err != nil || got == nil || got.ID != "1" {
		t.Errorf("it reads as %+v, %v", got, err)
	}
	for range 2 {
		if err := file.Remove(dir); err != nil {
			t.Error(err)
		}
		if got, err := file.Read(dir); err != nil || got != nil {
			t.Errorf("once removed, it reads as %+v, %v", got, err)
		}
	}
}

func TestAFileWithNoDataIsNotTakenForAMissingOne(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, string(setupfiles.DesiredFile)), []byte(`{"version":1}`), 0o600); err != nil {
		t.Fatal(err)
	}
	if got, err := setupfiles.DesiredFile.Read(dir); err == nil {
		t.Errorf("it reads as %+v", got)
	}
}
