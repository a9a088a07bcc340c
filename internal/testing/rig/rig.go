// Package rig is for tests that run the whole controller against a real API server.
package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-logr/logr"
	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/manager"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// Patience bounds every wait.
const Patience = time.Minute

// Rig is a test, an API server, and a client with the administrator's rights. Methods such as Helper, Context and Cleanup are the test's,
// and those such as Get, Create and Patch are the client's.
type Rig struct {
	*testing.T
	client.Client
	Server *testenv.Server
}

// New starts an API server that has the namespace nodefit. The flags are for kube-apiserver.
func New(t *testing.T, flags ...string) *Rig {
	t.Helper()
	server, scheme := testenv.APIServer(t, flags...), runtime.NewScheme()
	testenv.Require(t, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme), nfd.AddToScheme(scheme)))
	config := rest.CopyConfig(server.Config)
	config.QPS = -1 // no rate limit
	config.WarningHandlerWithContext = rest.NoWarnings{}
	admin, err := client.New(config, client.Options{Scheme: scheme, Log: logr.FromSlogHandler(slog.DiscardHandler)})
	testenv.Require(t, err)
	r := &Rig{t, admin, server}
	r.ApplyYAML("{apiVersion: v1, kind: Namespace, metadata: {name: nodefit}}")
	return r
}

// Must ends the test on an error.
func (r *Rig) Must(err error) {
	r.Helper()
	testenv.Require(r, err)
}

// StartController runs the controller until stop is called or the test ends. A controller that is stopped writes nothing more, as if it had
// crashed.
func (r *Rig) StartController(flags ...string) (stop func()) {
	ctx, cancel := context.WithCancel(r.Context())
	done := make(chan error)
	go func() {
		done <- manager.Run(ctx, append(flags, "--kubeconfig", r.Server.Kubeconfig), io.Discard, r.Output())
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		r.Must(<-done)
	})
	r.Cleanup(stop)
	return stop
}

// ApplyYAML applies each document of a manifest.
func (r *Rig) ApplyYAML(manifest string) {
	r.Helper()
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifest))
	for {
		var object unstructured.Unstructured
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return
		}
		r.Must(err)
		r.Must(r.Apply(r.Context(), client.ApplyConfigurationFromUnstructured(&object), client.FieldOwner("test"), client.ForceOwnership))
	}
}

// AddNode makes a Node that is ready, and has room for pods and one CPU.
func (r *Rig) AddNode(name string, labels map[string]string, taints ...corev1.Taint) {
	r.Helper()
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}, Status: corev1.NodeStatus{
		Capacity:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourcePods: resource.MustParse("1000")},
		Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
	}}
	r.Must(r.Create(r.Context(), node))
	added := node.DeepCopy()
	node.Spec.Taints = taints // Remove the not-ready taint that the API server has added.
	r.Must(r.Patch(r.Context(), node, client.MergeFrom(added)))
}

// Node returns a Node.
func (r *Rig) Node(name string) *corev1.Node {
	r.Helper()
	var node corev1.Node
	r.Must(r.Get(r.Context(), client.ObjectKey{Name: name}, &node))
	return &node
}

// PatchNode applies a merge patch, written as YAML, to a Node, or to its status if the patch starts with status.
func (r *Rig) PatchNode(name, patch string) {
	r.Helper()
	data, err := yaml.ToJSON([]byte(patch))
	r.Must(err)
	merge := client.RawPatch(types.MergePatchType, data)
	if strings.HasPrefix(patch, "status:") {
		r.Must(r.Status().Patch(r.Context(), r.Node(name), merge))
	} else {
		r.Must(r.Patch(r.Context(), r.Node(name), merge))
	}
}

// Await waits until observe returns want.
func Await[T any](r *Rig, want T, observe func() T) {
	r.Helper()
	testenv.Eventually(r, Patience, func() error {
		if diff := cmp.Diff(want, observe()); diff != "" {
			return fmt.Errorf("-want +got:\n%s", diff)
		}
		return nil
	})
}
