package cluster

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// Fuse is a device that nearly every machine has, that containers do not get by default, and that is harmless to open.
const Fuse = "/dev/fuse"

// CheckFuse returns a [testenv.MissingError] if this machine has no [Fuse].
func CheckFuse() error {
	if _, err := os.Stat(Fuse); err != nil {
		return &testenv.MissingError{Need: Fuse + " (modprobe fuse)", Err: err}
	}
	return nil
}

// ErrCannotOpen means that the pod ran the command, and could not open the device.
var ErrCannotOpen = errors.New("the pod cannot open the device")

// Open makes a pod open a character device for reading and writing. If the open fails, the error is [ErrCannotOpen].
func (c *Cluster) Open(ctx context.Context, pod *corev1.Pod, path string) error {
	// The shell's < opens a file for reading, and <> for reading and writing. Try < first, since <> would create a missing file.
	_, err := c.Shell(ctx, pod, fmt.Sprintf("true <%[1]s && true <>%[1]s && test -c %[1]s", path))
	if err != nil && strings.Contains(err.Error(), "can't open "+path) {
		return fmt.Errorf("%w: %w", ErrCannotOpen, err)
	}
	return err
}

// SpareMajor is a major device number that Linux reserves for local use, so that opening it touches no hardware.
const SpareMajor = 60

// Reaches makes a pod open a device file with the [SpareMajor], and returns the file's minor number. If the pod is not allowed to, the
// error is [ErrCannotOpen].
//
// The open always fails, since no driver has that number. But the kernel looks for a driver only once the file's mode and the container's
// device rules have let the pod through, so the error "No such device or address" proves that the pod has access.
func (c *Cluster) Reaches(ctx context.Context, pod *corev1.Pod, path string) (minor uint32, err error) {
	out, err := c.Shell(ctx, pod, fmt.Sprintf("stat -Lc %%T %[1]s 2>&1 && cat %[1]s 2>&1; true", path))
	if err != nil {
		return 0, err
	}
	// stat has printed the minor number in hex, and cat its error.
	if lookedForDriver := strings.Contains(out, "No such device or address"); !lookedForDriver {
		return 0, fmt.Errorf("%w: %s", ErrCannotOpen, strings.TrimSpace(out))
	}
	_, err = fmt.Sscanf(out, "%x", &minor)
	return minor, err
}

// WaitToReach waits until [Cluster.Reaches] returns the minor number want.
func (c *Cluster) WaitToReach(ctx context.Context, pod *corev1.Pod, path string, want uint32) error {
	return testenv.Poll(ctx, Timeout, func() error {
		got, err := c.Reaches(ctx, pod, path)
		if err == nil && got != want {
			return fmt.Errorf("%s has the minor number %d at %s, want %d", pod.Name, got, path, want)
		}
		return err
	})
}

// WaitForAllocatable waits until the Node offers n of a resource.
func (c *Cluster) WaitForAllocatable(ctx context.Context, name corev1.ResourceName, n int64) error {
	return testenv.Poll(ctx, Timeout, func() error {
		node, err := c.Node(ctx)
		if err != nil {
			return err
		}
		if got, ok := node.Status.Allocatable[name]; !ok || got.Value() != n {
			return fmt.Errorf("the node offers %s of %s, want %d", &got, name, n)
		}
		return nil
	})
}

// Registrations returns how often a resource has been registered with the kubelet that is running now, by the
// kubelet's own count. The Node lags behind, and so cannot tell whether a plugin is back.
func (c *Cluster) Registrations(ctx context.Context, name corev1.ResourceName) (int, error) {
	// 10255 is the kubelet's read-only port.
	metrics, err := c.Exec(ctx, "busybox", "wget", "-qO-", "http://127.0.0.1:10255/metrics")
	if err != nil {
		return 0, err
	}
	series := fmt.Sprintf("kubelet_device_plugin_registration_total{resource_name=%q} ", name)
	for line := range strings.Lines(metrics) {
		if count, ok := strings.CutPrefix(line, series); ok {
			return strconv.Atoi(strings.TrimSpace(count))
		}
	}
	return 0, nil
}

// WaitForRegistrations waits until [Cluster.Registrations] is at least n.
func (c *Cluster) WaitForRegistrations(ctx context.Context, name corev1.ResourceName, n int) error {
	return testenv.Poll(ctx, Timeout, func() error {
		got, err := c.Registrations(ctx, name)
		if err == nil && got < n {
			return fmt.Errorf("%s has been registered %d times, want %d", name, got, n)
		}
		return err
	})
}

// WaitForHolders waits until NodeDevices names just these containers, as namespace/pod/container, for a resource.
func (c *Cluster) WaitForHolders(ctx context.Context, name corev1.ResourceName, want ...string) error {
	return testenv.Poll(ctx, Timeout, func() error {
		got, err := c.holders(ctx, name)
		if err == nil && !slices.Equal(got, want) {
			return fmt.Errorf("the holders of %s are %q, want %q", name, got, want)
		}
		return err
	})
}

func (c *Cluster) holders(ctx context.Context, name corev1.ResourceName) ([]string, error) {
	var report v1alpha1.NodeDevices
	if err := c.Client.Get(ctx, client.ObjectKey{Name: NodeName}, &report); err != nil {
		return nil, err
	}
	for _, resource := range report.Status.Resources {
		if resource.Name != string(name) {
			continue
		}
		var holders []string
		for _, device := range resource.Devices {
			for _, h := range device.Holders {
				holders = append(holders, h.Namespace+"/"+h.Pod+"/"+h.Container)
			}
		}
		return holders, nil
	}
	return nil, fmt.Errorf("NodeDevices does not list %s", name)
}

// WaitForLabel waits until the Node's label has a value. The value "" stands for no label.
func (c *Cluster) WaitForLabel(ctx context.Context, key, want string) error {
	return testenv.Poll(ctx, Timeout, func() error {
		node, err := c.Node(ctx)
		if err == nil && node.Labels[key] != want {
			return fmt.Errorf("the label %s is %q, want %q", key, node.Labels[key], want)
		}
		return err
	})
}
