package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	nrt "github.com/k8stopologyawareschedwg/noderesourcetopology-api/pkg/apis/topology/v1alpha2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/discovery"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nfdv1alpha1 "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/internal/testing/testenv"
	"github.com/nodefit/nodefit/test/internal/sandbox"
)

const (
	// NodeName names the cluster's one node.
	NodeName = sandbox.Hostname
	// Timeout bounds every wait for the cluster. It leaves room for a small machine that is busy compiling.
	Timeout = 2 * time.Minute
)

// Options are the ways in which clusters differ.
type Options struct {
	// Kubelet holds top-level fields of KubeletConfiguration, which replace the harness's own.
	Kubelet map[string]any
	// Tmpfs maps directories of the node to the options of a tmpfs to mount there, such as "size=1m".
	Tmpfs map[string]string
	// FeatureGates are turned on in every component.
	FeatureGates []string
	// PodsOwnDevices sets containerd's device_ownership_from_security_context, which makes a container's user own its device files.
	PodsOwnDevices bool
	// OldContainerd runs containerd 1.7, where CDI is off, in place of containerd 2.
	OldContainerd bool
	// KubernetesDir holds the [KubernetesPrograms] of another release, to run in place of the usual ones.
	KubernetesDir string
}

// KubernetesPrograms are the programs that a cluster takes from a release of Kubernetes.
var KubernetesPrograms = []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubelet", "kubectl"}

// A Cluster is a running cluster, as its administrator sees it from outside.
type Cluster struct {
	Config     *rest.Config
	Kubeconfig string        // path of a file with the same contents
	Client     client.Client // uncached; knows the built-in kinds, nodefit's and NFD's

	// box is the set of Linux namespaces in which all of the cluster's programs run. It serves as the node.
	box       *sandbox.Sandbox
	authority *testenv.Authority         // signs the cluster's certificates
	discovery *discovery.DiscoveryClient // probes the API server
	flags     map[Component][]string
}

// New starts a cluster, and returns once it can run pods. ctx bounds the start only: the cluster lives until Close, or
// until this process ends. If the machine cannot run one, the error is a [testenv.MissingError].
func New(ctx context.Context, opts Options) (*Cluster, error) {
	box, err := newSandbox(ctx, opts)
	if errors.Is(err, sandbox.ErrNotPermitted) {
		return nil, &testenv.MissingError{Need: "root, or sudo, with the right to make namespaces and cgroups", Err: err}
	} else if err != nil {
		return nil, err
	}
	c := &Cluster{box: box, Kubeconfig: filepath.Join(box.Dir, "outside.kubeconfig")}
	if err := c.boot(ctx, opts); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// ForTest starts a cluster for one test alone.
func ForTest(tb testing.TB, opts Options) *Cluster {
	tb.Helper()
	c, err := New(tb.Context(), opts)
	testenv.Require(tb, err)
	tb.Cleanup(func() {
		if tb.Failed() {
			tb.Log(c.Describe(context.Background()))
		}
		if err := c.Close(); err != nil {
			tb.Error(err)
		}
	})
	return c
}

// newSandbox finds or fetches the cluster's programs, and makes the namespaces in which they will run. It starts none of them.
func newSandbox(ctx context.Context, opts Options) (*sandbox.Sandbox, error) {
	// Check this first, so that nothing is downloaded for a cluster that cannot run.
	if err := sandbox.Authorize(ctx); err != nil {
		return nil, err
	}
	programs := map[string]string{}
	for _, name := range append(
		[]string{"etcd", "helm", "runc", "busybox", "cni/bridge", "cni/host-local", "cni/loopback"}, KubernetesPrograms...,
	) {
		var err error
		programs[name], err = testenv.Find(ctx, name)
		if err != nil {
			return nil, err
		}
	}
	if opts.KubernetesDir != "" {
		for _, name := range KubernetesPrograms {
			programs[name] = filepath.Join(opts.KubernetesDir, name)
		}
	}
	version := "containerd"
	if opts.OldContainerd {
		version = "containerd-1.7"
	}
	containerd, err := testenv.Find(ctx, version)
	if err != nil {
		return nil, err
	}
	// The shim and ctr must match containerd, so take them from the same directory.
	for _, name := range []string{"containerd", "containerd-shim-runc-v2", "ctr"} {
		programs[name] = filepath.Join(filepath.Dir(containerd), name)
	}
	sandboxd, err := testenv.Build(ctx, "test/internal/sandbox/sandboxd")
	if err != nil {
		return nil, err
	}
	return sandbox.New(ctx, sandboxd, programs)
}

// boot configures and starts the components, and waits until pods can be created and scheduled.
func (c *Cluster) boot(ctx context.Context, opts Options) error {
	if err := c.configure(opts); err != nil { // This writes the components' files, and sets c.Config and c.flags.
		return err
	}
	for dir, options := range opts.Tmpfs {
		if _, err := c.Exec(ctx, "busybox", "sh", "-c", `mkdir -p "$0" && mount -t tmpfs -o "$1" tmpfs "$0"`, dir, options); err != nil {
			return err
		}
	}
	scheme := runtime.NewScheme()
	if err := errors.Join(
		clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), nfdv1alpha1.AddToScheme(scheme), nrt.AddToScheme(scheme),
	); err != nil {
		return err
	}
	// Without a logger of its own, a client that is made late in a process's life prints a stack trace.
	options := client.Options{Scheme: scheme, Log: logr.FromSlogHandler(slog.Default().Handler())}
	var err error
	c.Client, err = client.New(c.Config, options)
	if err != nil {
		return err
	}
	c.discovery, err = discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	if err := c.Start(ctx, Etcd, Containerd, APIServer); err != nil {
		return err
	}
	if err := c.loadBusybox(ctx); err != nil { // This gives containerd the busybox image.
		return err
	}
	if err := c.Start(ctx, ControllerManager, Scheduler, Kubelet); err != nil {
		return err
	}
	return testenv.Poll(ctx, Timeout, func() error { return c.takesPods(ctx) })
}

func (c *Cluster) takesPods(ctx context.Context) error {
	node, err := c.Node(ctx)
	if err != nil {
		return err
	}
	// A Node is created with a taint that goes once it is Ready.
	if len(node.Spec.Taints) > 0 {
		return fmt.Errorf("the node has the taints %v\n%s", node.Spec.Taints, testenv.Tail(c.LogFile(Kubelet), 20))
	}
	// The API server refuses pods until the controller manager has made their service account.
	return c.Client.Get(ctx, client.ObjectKey{Namespace: "default", Name: "default"}, &corev1.ServiceAccount{})
}

// Close ends the cluster, and removes every trace of it.
func (c *Cluster) Close() error { return c.box.Close() }

// Dir returns a directory that has the same path on the node as outside, and is removed with the cluster.
func (c *Cluster) Dir() string { return c.box.Dir }

// NodeKubeconfig returns the path of the administrator's kubeconfig for programs on the node.
func (c *Cluster) NodeKubeconfig() string { return filepath.Join(c.Dir(), "admin.kubeconfig") }

// Exec runs a command on the node, as root, and returns its standard output. ctr and busybox are on its PATH.
func (c *Cluster) Exec(ctx context.Context, argv ...string) (string, error) {
	return c.box.Exec(ctx, argv...)
}

// StartProgram runs a command on the node, as root, for as long as the cluster lives.
func (c *Cluster) StartProgram(ctx context.Context, argv ...string) error {
	return c.box.Start(ctx, argv...)
}

// Node returns the cluster's Node.
func (c *Cluster) Node(ctx context.Context) (*corev1.Node, error) {
	node := &corev1.Node{}
	return node, c.Client.Get(ctx, client.ObjectKey{Name: NodeName}, node)
}

// Describe returns what is worth reading after a failure: pods, warnings, and the ends of the logs.
func (c *Cluster) Describe(ctx context.Context) string {
	var b strings.Builder
	for _, args := range [][]string{
		{"get", "pods", "--all-namespaces"},
		{"get", "events", "--all-namespaces", "--field-selector=type=Warning"},
		{"logs", "--namespace=" + Namespace, "--selector=" + releaseSelector, "--all-containers", "--prefix", "--tail=30", "--ignore-errors"},
	} {
		out, err := c.Kubectl(ctx, args...)
		if err != nil {
			out = err.Error()
		}
		fmt.Fprintf(&b, "--- kubectl %s\n%s\n", strings.Join(args, " "), out)
	}
	fmt.Fprintf(&b, "--- kubelet\n%s\n", testenv.Tail(c.LogFile(Kubelet), 20))
	return b.String()
}
