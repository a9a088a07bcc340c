package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// BuildDockerfile builds the checkout's Dockerfile on the node, with Buildah, and imports the result into containerd under a name.
//
// The node can reach no registry, so the Dockerfile cannot start from the golang image. A builder image of busybox takes its place, and
// this machine's Go, module cache and build cache are mounted into the build.
func (c *Cluster) BuildDockerfile(ctx context.Context, name string, buildArgs ...string) error {
	buildah, err := testenv.Find(ctx, "buildah")
	if err != nil {
		return err
	}
	netavark, err := testenv.Find(ctx, "netavark") // Buildah needs it even for a build with no network.
	if err != nil {
		return err
	}
	checkout, err := testenv.Path()
	if err != nil {
		return err
	}
	golang, err := findGo(ctx)
	if err != nil {
		return err
	}
	builder, built := filepath.Join(c.Dir(), "builder.tar"), filepath.Join(c.Dir(), "built.tar")
	if err := c.writeBuilder(ctx, builder, golang); err != nil {
		return err
	}
	policy := filepath.Join(c.Dir(), "policy.json")
	if err := os.WriteFile(policy, []byte(builderPolicy), 0o644); err != nil {
		return err
	}
	argv := []string{
		// Buildah keeps the Dockerfile's cache mount in TMPDIR.
		"busybox", "env", "TMPDIR=" + c.Dir(), "CONTAINERS_HELPER_BINARY_DIR=" + filepath.Dir(netavark),
		buildah, "build", "--storage-driver=overlay", "--isolation=chroot", "--signature-policy=" + policy,
		"--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096", // Buildah's defaults are more than a container may have.
		"--build-arg=BUILDER=docker-archive:" + builder,
		// Build at the checkout's own path and without -trimpath, since only then does Go reuse this machine's compiled packages.
		"--build-arg=TRIMPATH=", "--build-arg=SOURCE_DIR=" + checkout,
		"--volume=" + golang.Root + ":" + golang.Root + ":ro",
		"--volume=" + golang.Modules + ":" + golang.Modules + ":ro",
		"--volume=" + golang.Cache + ":/cache:O", // O mounts an overlay, so what root adds to the cache is thrown away.
		"--tag=docker-archive:" + built + ":" + name,
	}
	for _, arg := range buildArgs {
		argv = append(argv, "--build-arg="+arg)
	}
	if _, err := c.Exec(ctx, append(argv, checkout)...); err != nil {
		return err
	}
	return c.importImage(ctx, built)
}

// builderPolicy lets Buildah take images from archives alone.
const builderPolicy = `{"default": [{"type": "reject"}], "transports": {"docker-archive": {"": [{"type": "insecureAcceptAnything"}]}}}`

// goDirectories is where this machine's Go keeps things.
type goDirectories struct {
	Root    string `json:"GOROOT"`
	Modules string `json:"GOMODCACHE"`
	Cache   string `json:"GOCACHE"`
}

// findGo returns the directories of this machine's Go. It first downloads the modules that the Dockerfile needs, since the build cannot.
func findGo(ctx context.Context) (goDirectories, error) {
	if out, err := exec.CommandContext(ctx, "go", "mod", "download").CombinedOutput(); err != nil {
		return goDirectories{}, fmt.Errorf("go mod download: %w: %s", err, out)
	}
	out, err := exec.CommandContext(ctx, "go", "env", "-json").Output()
	if err != nil {
		return goDirectories{}, fmt.Errorf("go env: %w", err)
	}
	var dirs goDirectories
	err = json.Unmarshal(out, &dirs)
	return dirs, err
}

// writeBuilder writes the archive of the builder image to path.
func (c *Cluster) writeBuilder(ctx context.Context, path string, golang goDirectories) error {
	image, err := c.BusyboxImage(ctx)
	if err != nil {
		return err
	}
	image.Files["/etc/ssl/certs/ca-certificates.crt"] = c.authority.CertFile // The Dockerfile copies this file, and any certificate will do.
	image.Symlinks["/bin/go"] = filepath.Join(golang.Root, "bin", "go")
	image.Env = []string{"GOROOT=" + golang.Root, "GOMODCACHE=" + golang.Modules, "GOCACHE=/cache", "GOPROXY=off", "TMPDIR=/"}
	archive, err := image.Archive()
	if err != nil {
		return err
	}
	return os.WriteFile(path, archive, 0o644)
}
