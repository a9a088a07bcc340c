package testenv

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
)

// This file fetches the third-party programs that do not come from Debian. A source says how to fetch some programs into a directory of the
// cache. Each source here tries conda-forge first, and then the project's own releases, if it has any.

const (
	kubernetesVersion = "1.34.3"
	helmVersion       = "4.2.0"
	runcVersion       = "1.4.1"
	buildahVersion    = "1.43.0"
)

// kubernetes returns the source of the control plane, the kubelet, kubectl and helm.
func kubernetes() source {
	return source{
		name: "kubernetes-" + kubernetesVersion + "-helm-" + helmVersion,
		fetch: func(ctx context.Context, dir string) error {
			condaErr := fromConda(ctx, dir,
				"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion, "kubernetes-helm="+helmVersion)
			if condaErr == nil {
				return nil
			}
			if err := fromReleases(ctx, dir, "https://dl.k8s.io", "https://get.helm.sh"); err != nil {
				return errors.Join(err, condaErr)
			}
			return nil
		},
	}
}

// runc returns the source of runc. Debian's builds that support user namespaces need a newer C library than Debian 12 has.
func runc() source {
	return source{
		name: "runc-" + runcVersion,
		fetch: func(ctx context.Context, dir string) error {
			condaErr := fromConda(ctx, dir, "runc="+runcVersion)
			if condaErr == nil {
				return nil
			}
			const release = "https://github.com/opencontainers/runc/releases/download/v" + runcVersion
			if err := downloadVerified(ctx, release+"/runc."+runtime.GOARCH, release+"/runc.sha256sum", filepath.Join(dir, "bin", "runc")); err != nil {
				return errors.Join(err, condaErr)
			}
			return nil
		},
	}
}

// buildah returns the source of Buildah, which is conda-forge alone. Debian's build needs libraries that few machines have, and Buildah's
// makers publish no binaries.
func buildah() source {
	return source{
		name:  "buildah-" + buildahVersion,
		fetch: func(ctx context.Context, dir string) error { return fromConda(ctx, dir, "buildah="+buildahVersion) },
	}
}

// fromConda creates a conda environment in dir with some packages of conda-forge.
func fromConda(ctx context.Context, dir string, packages ...string) error {
	downloads := dir + ".downloads"
	defer os.RemoveAll(downloads)
	// Turn register_envs off, or micromamba would list the prefix in the user's home directory.
	if err := errors.Join(
		os.MkdirAll(downloads, 0o755),
		os.WriteFile(filepath.Join(downloads, ".mambarc"), []byte("register_envs: false\n"), 0o644),
	); err != nil {
		return err
	}
	args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
	cmd := exec.CommandContext(ctx, "micromamba", append(args, packages...)...)
	cmd.Env = append(os.Environ(), "MAMBA_ROOT_PREFIX="+downloads, "XDG_CACHE_HOME="+downloads)
	return run(cmd)
}

// fromReleases downloads the projects' own builds into dir/bin.
func fromReleases(ctx context.Context, dir, kubernetesSite, helmSite string) error {
	bin := filepath.Join(dir, "bin")
	for _, name := range []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"} {
		url := fmt.Sprintf("%s/release/v%s/bin/linux/%s/%s", kubernetesSite, kubernetesVersion, runtime.GOARCH, name)
		if err := downloadVerified(ctx, url, url+".sha256", filepath.Join(bin, name)); err != nil {
			return err
		}
	}
	url := fmt.Sprintf("%s/helm-v%s-linux-%s.tar.gz", helmSite, helmVersion, runtime.GOARCH)
	archive := filepath.Join(dir, "helm.tar.gz")
	defer os.Remove(archive)
	if err := downloadVerified(ctx, url, url+".sha256sum", archive); err != nil {
		return err
	}
	return run(exec.CommandContext(ctx, "tar", "-xzf", archive, "-C", bin, "--strip-components=1",
		"linux-"+runtime.GOARCH+"/helm"))
}

// downloadVerified saves url as an executable file, if its SHA-256 sum is among those published at sumURL.
func downloadVerified(ctx context.Context, url, sumURL, path string) error {
	published, err := download(ctx, sumURL)
	if err != nil {
		return err
	}
	content, err := download(ctx, url)
	if err != nil {
		return err
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(content))
	if !strings.Contains(string(published), sum) {
		return fmt.Errorf("%s has the SHA-256 sum %s, which is not in %s", filepath.Base(path), sum, sumURL)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, 0o755)
}

func download(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("get %s: %s", url, resp.Status)
	}
	return io.ReadAll(resp.Body)
}
