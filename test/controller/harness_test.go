package controller

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	nfd "sigs.k8s.io/node-feature-discovery/api/nfd/v1alpha1"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/controller/manager"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const (
	waitTimeout = time.Minute

	nodes   = "/api/v1/nodes"
	rules   = "/apis/nfd.k8s-sigs.io/v1alpha1/nodefeaturerules"
	reports = "/apis/nfd.k8s-sigs.io/v1alpha1/namespaces/default/nodefeatures"
)

// cluster is a real API server, as one test sees it.
type cluster struct {
	*testing.T
	server *testenv.Server
	admin  *core.CoreV1Client
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	server := testenv.APIServer(t)
	admin, err := core.NewForConfig(server.Config)
	testenv.Require(t, err)
	return &cluster{t, server, admin}
}

func (c *cluster) must(err error) {
	c.Helper()
	if err != nil {
		c.Fatal(err)
	}
}

// fromYAML is for the tests' own literals.
func fromYAML[T any](c *cluster, text string) (value T) {
	c.Helper()
	c.must(yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

// put creates a custom resource, or replaces its spec.
func (c *cluster) put(collection, name string, object any) {
	c.Helper()
	body, err := json.Marshal(object)
	c.must(err)
	var parts struct{ Spec json.RawMessage }
	c.must(json.Unmarshal(body, &parts))
	patch := fmt.Appendf(nil, `[{"op": "replace", "path": "/spec", "value": %s}]`, parts.Spec)
	err = c.admin.RESTClient().Patch(types.JSONPatchType).AbsPath(collection, name).Body(patch).Do(c.Context()).Error()
	if apierrors.IsNotFound(err) {
		err = c.admin.RESTClient().Post().AbsPath(collection).Body(body).Do(c.Context()).Error()
	}
	c.must(err)
}

func (c *cluster) putRules(name string, list ...nfd.Rule) {
	c.Helper()
	c.put(rules, name, nfd.NodeFeatureRule{
		TypeMeta:   metav1.TypeMeta{APIVersion: nfd.SchemeGroupVersion.String(), Kind: "NodeFeatureRule"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       nfd.NodeFeatureRuleSpec{Rules: list},
	})
}

// putReport writes a NodeFeature, which is the node's own if it has the node's name.
func (c *cluster) putReport(name, node string, spec nfd.NodeFeatureSpec) {
	c.Helper()
	c.put(reports, name, nfd.NodeFeature{
		TypeMeta:   metav1.TypeMeta{APIVersion: nfd.SchemeGroupVersion.String(), Kind: "NodeFeature"},
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{nfd.NodeFeatureObjNodeNameLabel: node}},
		Spec:       spec,
	})
}

func (c *cluster) delete(collection, name string) {
	c.Helper()
	c.must(c.admin.RESTClient().Delete().AbsPath(collection, name).Do(c.Context()).Error())
}

// addNode creates a Node with the given further fields, in YAML.
func (c *cluster) addNode(name, fields string) *corev1.Node {
	c.Helper()
	n := fromYAML[corev1.Node](c, fields)
	n.Name = name
	created, err := c.admin.Nodes().Create(c.Context(), &n, metav1.CreateOptions{})
	c.must(err)
	return created
}

func (c *cluster) node(name string) *corev1.Node {
	c.Helper()
	n, err := c.admin.Nodes().Get(c.Context(), name, metav1.GetOptions{})
	c.must(err)
	return n
}

// contents is what is on a Node, keyed like "label example.com/a" or
// "taint example.com/a:NoSchedule".
type contents map[string]string

// contentsOf leaves out the tracking annotations, and what the API server adds.
func contentsOf(n *corev1.Node) contents {
	all := contents{}
	for key, value := range n.Labels {
		all["label "+key] = value
	}
	for key, value := range n.Annotations {
		if !strings.HasPrefix(key, nfd.AnnotationNs+"/") {
			all["annotation "+key] = value
		}
	}
	for key, amount := range n.Status.Capacity {
		all["resource "+string(key)] = strconv.FormatInt(amount.Value(), 10)
	}
	for key, amount := range n.Status.Allocatable {
		if !amount.Equal(n.Status.Capacity[key]) {
			all["allocatable "+string(key)] = amount.String()
		}
	}
	for _, taint := range n.Spec.Taints {
		if taint.Key != corev1.TaintNodeNotReady {
			all["taint "+taint.Key+":"+string(taint.Effect)] = taint.Value
		}
	}
	return all
}

func (c *cluster) await(name string, want contents) {
	c.Helper()
	testenv.Eventually(c, waitTimeout, func() error {
		if diff := cmp.Diff(want, contentsOf(c.node(name))); diff != "" {
			return fmt.Errorf("node %s, -want +got:\n%s", name, diff)
		}
		return nil
	})
}

// settle adds a node and waits until it is labelled, by when the controller has seen
// every earlier change of Nodes and reports.
func (c *cluster) settle(name string) {
	c.Helper()
	c.addNode(name, "")
	c.putReport(name, name, nfd.NodeFeatureSpec{Labels: map[string]string{"example.com/marker": "true"}})
	testenv.Eventually(c, waitTimeout, func() error {
		if c.node(name).Labels["example.com/marker"] == "" {
			return fmt.Errorf("%s is not labelled", name)
		}
		return nil
	})
}

// An interceptor stands between a controller and the API server.
type interceptor func(w http.ResponseWriter, r *http.Request, server http.Handler)

func passAll(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) }

func writesNode(r *http.Request) bool {
	return r.Method != http.MethodGet && strings.HasPrefix(r.URL.Path, nodes+"/")
}

// arguments returns the command line of a controller, with taints on, whose requests
// all go through intercept.
func (c *cluster) arguments(intercept interceptor) []string {
	c.Helper()
	target, err := url.Parse(c.server.Config.Host)
	c.must(err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(c.server.Config)
	c.must(err)
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { intercept(w, r, proxy) }))
	c.Cleanup(front.Close)

	dir := c.TempDir()
	kubeconfig, config := filepath.Join(dir, "kubeconfig"), filepath.Join(dir, "config.yaml")
	c.must(os.WriteFile(kubeconfig, fmt.Appendf(nil, `{current-context: test,
  contexts: [{name: test, context: {cluster: test}}], clusters: [{name: test, cluster: {server: %q}}]}`, front.URL), 0o600))
	c.must(os.WriteFile(config, []byte("enableTaints: true\n"), 0o600))
	return []string{"--kubeconfig", kubeconfig, "--config", config, "--namespace=default"}
}

// start runs the program in this process, until stop is called or the test ends.
func (c *cluster) start(intercept interceptor) (stop func()) {
	c.Helper()
	args := c.arguments(intercept)
	ctx, cancel := context.WithCancel(c.Context())
	var running sync.WaitGroup
	running.Go(func() {
		if err := manager.Run(ctx, args, io.Discard, c.Output()); err != nil {
			c.Error(err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	c.Cleanup(stop)
	return stop
}

// refuse answers as the API server does for an error.
func refuse(w http.ResponseWriter, code int, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	fmt.Fprint(w, failure(code, reason))
}

func failure(code int, reason metav1.StatusReason) string {
	return fmt.Sprintf(`{"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": %d, "reason": %q, "message": "refused by the test"}`, code, reason)
}
