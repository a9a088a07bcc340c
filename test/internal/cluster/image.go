package cluster

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// Busybox is an image that every cluster has. It sleeps, unless told otherwise.
const Busybox = "localhost/busybox:test"

// An Image is a one-layer container image.
type Image struct {
	Name       string
	Files      map[string]string // path in the image to the file on this machine, which becomes executable
	Symlinks   map[string]string // path in the image to target
	Entrypoint []string
	Env        []string // besides PATH
	User       string
}

// LoadImage puts an image straight into the node's containerd.
func (c *Cluster) LoadImage(ctx context.Context, image Image) error {
	archive, err := image.Archive()
	if err != nil {
		return fmt.Errorf("build %s: %w", image.Name, err)
	}
	path := filepath.Join(c.Dir(), fmt.Sprintf("image-%x.tar", sha256.Sum256([]byte(image.Name))))
	if err := os.WriteFile(path, archive, 0o600); err != nil {
		return err
	}
	defer os.Remove(path)
	return c.importImage(ctx, path)
}

func (c *Cluster) importImage(ctx context.Context, archive string) error {
	_, err := c.Exec(ctx, "ctr", "--namespace=k8s.io", "images", "import", archive)
	return err
}

func (c *Cluster) loadBusybox(ctx context.Context) error {
	image, err := c.BusyboxImage(ctx)
	if err != nil {
		return err
	}
	return c.LoadImage(ctx, image)
}

// BusyboxImage returns the image that is named [Busybox].
func (c *Cluster) BusyboxImage(ctx context.Context) (Image, error) {
	applets, err := c.Exec(ctx, "busybox", "--list")
	if err != nil {
		return Image{}, err
	}
	links := map[string]string{}
	for applet := range strings.FieldsSeq(applets) {
		links["/bin/"+applet] = "/busybox"
	}
	return Image{
		Name:       Busybox,
		Files:      map[string]string{"/busybox": filepath.Join(c.Dir(), "bin", "busybox")},
		Symlinks:   links,
		Entrypoint: []string{"/bin/sleep", "2147483647"}, // 68 years
	}, nil
}

// Archive returns the image as `docker save` would write it.
func (image Image) Archive() ([]byte, error) {
	files := map[string][]byte{}
	for path, source := range image.Files {
		var err error
		files[path], err = os.ReadFile(source)
		if err != nil {
			return nil, err
		}
	}
	layer, err := tarball(files, image.Symlinks)
	if err != nil {
		return nil, err
	}
	type object = map[string]any
	config, configErr := json.Marshal(object{
		"os": "linux", "architecture": runtime.GOARCH,
		"config": object{"Entrypoint": image.Entrypoint, "User": image.User, "Env": append([]string{"PATH=/bin"}, image.Env...)},
		"rootfs": object{"type": "layers", "diff_ids": []string{fmt.Sprintf("sha256:%x", sha256.Sum256(layer))}},
	})
	manifest, manifestErr := json.Marshal([]object{
		{"Config": "config.json", "RepoTags": []string{image.Name}, "Layers": []string{"layer.tar"}},
	})
	if err := errors.Join(configErr, manifestErr); err != nil {
		return nil, err
	}
	return tarball(map[string][]byte{"manifest.json": manifest, "config.json": config, "layer.tar": layer}, nil /* symlinks */)
}

func tarball(files map[string][]byte, symlinks map[string]string) ([]byte, error) {
	var buf bytes.Buffer
	w := tar.NewWriter(&buf)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		header := &tar.Header{Name: strings.TrimPrefix(path, "/"), Mode: 0o755, Size: int64(len(files[path]))}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := w.Write(files[path]); err != nil {
			return nil, err
		}
	}
	for _, path := range slices.Sorted(maps.Keys(symlinks)) {
		header := &tar.Header{Name: strings.TrimPrefix(path, "/"), Typeflag: tar.TypeSymlink, Linkname: symlinks[path]}
		if err := w.WriteHeader(header); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return buf.Bytes(), nil
}
