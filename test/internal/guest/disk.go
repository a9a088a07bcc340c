package guest

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/nodefit/nodefit/test/internal/cluster"
)

// etc has the guest's systemd units.
//
//go:embed etc
var etc embed.FS

// imageDir is where the system disk has the archives of container images.
const imageDir = "/var/images"

// nodePrograms maps a path in the guest to the name of the program in the cluster's bin directory that is copied there.
var nodePrograms = map[string]string{
	"/usr/local/bin/busybox":                 "busybox",
	"/usr/local/bin/containerd":              "containerd",
	"/usr/local/bin/containerd-shim-runc-v2": "containerd-shim-runc-v2",
	"/usr/local/bin/ctr":                     "ctr",
	"/usr/local/bin/kubelet":                 "kubelet",
	"/usr/local/bin/runc":                    "runc",
	"/opt/cni/bin/bridge":                    "cni/bridge",
	"/opt/cni/bin/host-local":                "cni/host-local",
	"/opt/cni/bin/loopback":                  "cni/loopback",
}

// writeDisks makes the images of the system disk, and of an empty NVMe disk and USB disk. system is the directory with Debian's unpacked
// packages. It is cached between runs, so the guest's own files go into a copy of it.
func (g *Guest) writeDisks(ctx context.Context, system tree, opts Options) error {
	root := tree(g.path("root"))
	defer os.RemoveAll(string(root))
	if _, err := output(ctx, "cp", "--archive", "--reflink=auto", string(system), string(root)); err != nil {
		return err
	}
	files, err := g.systemFiles(ctx, system, opts)
	if err != nil {
		return err
	}
	if err := root.write(files); err != nil {
		return err
	}
	if _, err := output(ctx, system.argv("usr/sbin/mke2fs", "-t", "ext4", "-d", string(root), g.path("system.img"), "4G")...); err != nil {
		return err
	}
	_, err = output(ctx, "truncate", "--size=64M", g.path("nvme.img"), g.path("usb.img"))
	return err
}

// systemFiles returns, by path, what the system disk has besides Debian's packages.
func (g *Guest) systemFiles(ctx context.Context, system tree, opts Options) (map[string][]byte, error) {
	kubelet := map[string]any{
		// Cut down the kubelet's periodic work, which would take most of the CPU under emulation.
		"nodeStatusUpdateFrequency":     "3s",
		"localStorageCapacityIsolation": false,
		// A container that could not start for want of its device is tried again soon.
		"featureGates":     map[string]bool{"KubeletCrashLoopBackOffMax": true},
		"crashLoopBackOff": map[string]string{"maxContainerRestartPeriod": "5s"},
	}
	maps.Copy(kubelet, opts.Kubelet)
	// Start with the files that a second node needs to join the cluster, given its name and its pods' subnet. Its containerd also gets a
	// handler for each RuntimeClass.
	files, err := g.cluster.JoinFiles(NodeName, "10.244.1.0/24", kubelet)
	if err != nil {
		return nil, err
	}
	files[containerdConfig] = append(files[containerdConfig], runtimeHandlers...)
	files["/etc/hostname"] = []byte(NodeName + "\n")
	files["/etc/hosts"] = []byte("127.0.0.1 localhost\n")
	files["/etc/machine-id"] = []byte("0123456789abcdef0123456789abcdef\n")

	sources := map[string]string{} // This maps a path in the guest to the file on this machine to copy.
	for path, program := range nodePrograms {
		sources[path] = filepath.Join(g.cluster.Dir(), "bin", program)
	}
	maps.Copy(sources, opts.Files)
	for path, source := range opts.LibusbPrograms {
		sources[path] = g.path(filepath.Base(path))
		if err := system.compileWithLibusb(ctx, source, sources[path]); err != nil {
			return nil, err
		}
	}
	for path, source := range sources {
		files[path], err = os.ReadFile(source)
		if err != nil {
			return nil, err
		}
	}

	busybox, err := g.cluster.BusyboxImage(ctx)
	if err != nil {
		return nil, err
	}
	for i, image := range append([]cluster.Image{busybox}, opts.Images...) {
		files[fmt.Sprintf("%s/%d.tar", imageDir, i)], err = image.Archive()
		if err != nil {
			return nil, fmt.Errorf("build %s: %w", image.Name, err)
		}
	}

	return files, addEtc(files)
}

// addEtc adds the embedded directory etc to files.
func addEtc(files map[string][]byte) error {
	return fs.WalkDir(etc, ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files["/"+path], err = etc.ReadFile(path)
		}
		return err
	})
}

// write adds files to the tree. Those outside /etc are executable.
func (t tree) write(files map[string][]byte) error {
	for path, content := range files {
		mode := fs.FileMode(0o755)
		if strings.HasPrefix(path, "/etc/") {
			mode = 0o644
		}
		if err := errors.Join(os.MkdirAll(filepath.Dir(t.path(path)), 0o755), os.WriteFile(t.path(path), content, mode)); err != nil {
			return err
		}
	}
	return nil
}
