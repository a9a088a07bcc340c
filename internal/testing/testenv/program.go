package testenv

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

const fetchTimeout = 10 * time.Minute

// A source is one download, such as a Debian package or a release of Kubernetes. It is unpacked into its own directory of .cache/programs,
// and may hold several programs.
type source struct {
	name  string // names the directory in the cache, so it changes with what is asked for
	fetch func(ctx context.Context, dir string) error
}

// A program says where to get one executable.
type program struct {
	source source
	path   string                 // below the source's directory
	also   []string               // where distributions install it, besides PATH
	usable func(path string) bool // optional: whether an installed copy will do
}

// Program is [Find] for a test.
func Program(tb testing.TB, name string) string {
	tb.Helper()
	path, err := Find(tb.Context(), name)
	Require(tb, err)
	return path
}

// Find returns the path of a third-party program: the installed one, else one that it fetches once.
// CNI plugins are named like "cni/bridge". With NODEFIT_PINNED=true, installed programs are ignored.
func Find(ctx context.Context, name string) (string, error) {
	p, ok := lookUp(name)
	if !ok {
		return "", fmt.Errorf("no source is known for the program %q", name)
	}
	if path, ok := p.installed(name); ok && os.Getenv("NODEFIT_PINNED") != "true" {
		return path, nil
	}
	dir, err := p.source.cached(ctx, name+", which is not installed and could not be fetched")
	if err != nil {
		return "", err
	}
	return filepath.Join(dir, p.path), nil
}

// lookUp says where to get each third-party program that tests use. bookworm, trixie and forky are Debian 12, 13 and 14.
func lookUp(name string) (program, bool) {
	switch name {
	case "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl", "helm":
		return program{source: kubernetes(), path: "bin/" + name}, true
	case "etcd":
		// With bookworm's etcd, the API server can neither stream a list nor serve one from its cache, as it does in real clusters.
		return program{source: fromDebian("trixie", "etcd-server"), path: "usr/bin/etcd"}, true
	case "containerd":
		return program{source: fromDebian("forky", "containerd"), path: "usr/bin/containerd", usable: hasVersion(` v?2\.`)}, true
	case "containerd-1.7":
		return program{source: fromDebian("trixie", "containerd"), path: "usr/bin/containerd"}, true
	case "buildah":
		return program{source: buildah(), path: "bin/buildah"}, true
	case "netavark":
		also := []string{"/usr/lib/podman/netavark", "/usr/libexec/podman/netavark"}
		return program{source: fromDebian("bookworm", "netavark"), path: "usr/lib/podman/netavark", also: also}, true
	case "docker-registry":
		return program{source: fromDebian("bookworm", "docker-registry"), path: "usr/bin/docker-registry"}, true
	case "promtool":
		return program{source: fromDebian("bookworm", "prometheus"), path: "usr/bin/promtool"}, true
	case "runc":
		// User namespaces need runc 1.2.
		return program{source: runc(), path: "bin/runc", also: []string{"/usr/sbin/runc"}, usable: hasVersion(`^runc version 1\.([2-9]|\d\d)`)}, true
	case "busybox":
		return program{source: fromDebian("bookworm", "busybox-static"), path: "bin/busybox", usable: isStatic}, true
	case "cni/bridge", "cni/host-local", "cni/loopback":
		also := []string{"/usr/lib/" + name, "/usr/libexec/" + name, "/opt/cni/bin/" + filepath.Base(name)}
		return program{source: fromDebian("bookworm", "containernetworking-plugins"), path: "usr/lib/" + name, also: also}, true
	}
	return program{}, false
}

// installed returns the path of a usable copy of the program that the machine already has.
func (p program) installed(name string) (string, bool) {
	for _, candidate := range append([]string{name}, p.also...) {
		path, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		if p.usable == nil || p.usable(path) {
			return path, true
		}
	}
	return "", false
}

// hasVersion returns a check that a program's --version matches a pattern.
func hasVersion(pattern string) func(path string) bool {
	return func(path string) bool {
		out, err := exec.Command(path, "--version").Output()
		return err == nil && regexp.MustCompile(pattern).Match(out)
	}
}

// isStatic reports whether a program can run in an image that holds no libraries.
func isStatic(path string) bool {
	f, err := elf.Open(path)
	if err != nil {
		return false
	}
	defer f.Close()
	return !slices.ContainsFunc(f.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
}

// cached returns the source's directory in the cache, which it fills on first use. If that fails, the error is a [MissingError], in which
// need says what the test lacks.
func (s source) cached(ctx context.Context, need string) (string, error) {
	dir, err := Path(".cache", "programs", s.name)
	if err != nil {
		return "", err
	}
	if err := s.ensure(ctx, dir); err != nil {
		if ctx.Err() != nil {
			return "", ctx.Err()
		}
		return "", &MissingError{Need: need, Err: err}
	}
	return dir, nil
}

// failed maps a directory to the error of fetching it, so that an offline machine waits once, not once a test.
var failed sync.Map

// ensure fetches the source into dir, unless that has been done. A marker file records success. Fetching elsewhere and renaming the
// directory would not work, since a conda environment cannot be moved.
func (s source) ensure(ctx context.Context, dir string) error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%s is fetched for Linux only", s.name)
	}
	marker := filepath.Join(dir, ".complete")
	return locked(dir, func() error {
		if _, err := os.Stat(marker); err == nil {
			return nil
		}
		if earlier, ok := failed.Load(dir); ok {
			return earlier.(error)
		}
		if err := os.RemoveAll(dir); err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "fetching %s into %s\n", s.name, filepath.Dir(dir))
		ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
		defer cancel()
		if err := s.fetch(ctx, dir); err != nil {
			failed.Store(dir, err)
			return err
		}
		return os.WriteFile(marker, nil, 0o644)
	})
}
