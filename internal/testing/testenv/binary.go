package testenv

import (
	"context"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"sync"
	"testing"
)

// built is the set of binaries that this process has brought up to date.
var built sync.Map

// Binary returns the path of the named program of cmd/, built as it is shipped: static and stripped.
func Binary(tb testing.TB, name string) string {
	tb.Helper()
	binary, err := Build(tb.Context(), "cmd/"+name)
	Require(tb, err)
	return binary
}

// Build is [Binary] for any main package, given by its path in the checkout. It costs little when the binary is up to date, since go build
// then leaves the file alone.
func Build(ctx context.Context, pkg string) (string, error) {
	root, err := Path()
	if err != nil {
		return "", err
	}
	return BuildIn(ctx, root, pkg)
}

// BuildIn is [Build] for the source tree at root, such as that of a release.
func BuildIn(ctx context.Context, root, pkg string) (string, error) {
	binary := filepath.Join(root, ".cache", "build", path.Base(pkg))
	if _, ok := built.Load(binary); ok {
		return binary, nil
	}
	cmd := exec.CommandContext(ctx, "go", "build", "-tags", "grpcnotrace", "-ldflags", "-s -w", "-o", binary, "./"+pkg)
	cmd.Dir = root
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	if err := locked(binary, func() error { return run(cmd) }); err != nil {
		return "", err
	}
	built.Store(binary, struct{}{})
	return binary, nil
}
