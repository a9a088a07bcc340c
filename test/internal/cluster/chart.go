package cluster

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const (
	// Namespace is where Install puts nodefit, and the name of its Helm release.
	Namespace = "nodefit"

	releaseSelector = "app.kubernetes.io/instance=" + Namespace
	repository      = "localhost/nodefit"
	checkoutTag     = "test"
)

// NodefitImage builds the checkout's programs, and lays them out as the Dockerfile does.
func NodefitImage(ctx context.Context) (Image, error) {
	root, err := testenv.Path()
	if err != nil {
		return Image{}, err
	}
	return imageFrom(ctx, root, checkoutTag)
}

// imageFrom is [NodefitImage] for the source tree at root.
func imageFrom(ctx context.Context, root, tag string) (Image, error) {
	image := Image{
		Name:       repository + ":" + tag,
		Files:      map[string]string{},
		Entrypoint: []string{"/nodefit-plugin"},
		User:       "65532:65532",
	}
	for _, name := range []string{"nodefit-plugin", "nodefit-companion", "nodefit-controller", "nodefit-setup"} {
		_, err := os.Stat(filepath.Join(root, "cmd", name))
		if errors.Is(err, fs.ErrNotExist) { // An earlier release has fewer programs.
			continue
		}
		image.Files["/"+name], err = testenv.BuildIn(ctx, root, "cmd/"+name)
		if err != nil {
			return Image{}, err
		}
	}
	return image, nil
}

// Install installs or upgrades the checkout's chart with [NodefitImage], and waits until its pods are ready.
// helmFlags, such as "--set=a=b", are passed on.
func (c *Cluster) Install(ctx context.Context, helmFlags ...string) error {
	root, err := testenv.Path()
	if err != nil {
		return err
	}
	return c.InstallFrom(ctx, root, checkoutTag, helmFlags...)
}

// InstallFrom is [Cluster.Install] for the chart and programs of the source tree at root. Their image gets the given tag.
func (c *Cluster) InstallFrom(ctx context.Context, root, tag string, helmFlags ...string) error {
	chart := filepath.Join(root, "deployment/helm/nodefit")
	image, err := imageFrom(ctx, root, tag)
	if err != nil {
		return err
	}
	if err := c.LoadImage(ctx, image); err != nil {
		return err
	}
	if _, err := c.Helm(ctx, append([]string{
		"upgrade", "--install", Namespace, chart, "--namespace=" + Namespace, "--create-namespace",
		"--set=image.repository=" + repository + ",image.tag=" + tag + ",image.pullPolicy=Never",
	}, helmFlags...)...); err != nil {
		return err
	}
	return c.WaitForNodefit(ctx)
}

// WaitForNodefit waits until the chart's workloads are rolled out and ready.
func (c *Cluster) WaitForNodefit(ctx context.Context) error {
	_, err := c.Kubectl(ctx, "rollout", "status", "daemonset,deployment", "--namespace="+Namespace,
		"--selector="+releaseSelector, "--timeout="+Timeout.String())
	return err
}
