package companion_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/nodefit/nodefit/api/v1alpha1"
	"github.com/nodefit/nodefit/controller/companion"
	"github.com/nodefit/nodefit/controller/companion/internal/report"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const patience = 30 * time.Second

// node is a Node, the files on it and its companion, which reaches the API server
// through a proxy that records and refuses requests.
type node struct {
	t     *testing.T
	name  string
	uid   types.UID
	dir   string
	proxy *httptest.Server

	nodes, policies, devices, features, topologies, slices, claims, setups, previews dynamic.ResourceInterface

	mu       sync.Mutex
	requests []string
	refusing *regexp.Regexp
	refusals int
	log      strings.Builder
}

func newNode(t *testing.T, server *testenv.Server, name string) *node {
	t.Helper()
	config := rest.CopyConfig(server.Config)
	config.QPS = -1
	client, err := dynamic.NewForConfig(config)
	must(t, err)
	dir, err := os.MkdirTemp("", "node") //nolint:usetesting // The test's name would make socket paths too long.
	must(t, err)
	n := &node{
		t: t, name: name, dir: dir,
		nodes:      client.Resource(schema.GroupVersionResource{Version: "v1", Resource: "nodes"}),
		policies:   client.Resource(v1alpha1.GroupVersion.WithResource("devicepolicies")),
		setups:     client.Resource(v1alpha1.GroupVersion.WithResource("hostsetups")),
		previews:   client.Resource(v1alpha1.GroupVersion.WithResource("previews")),
		devices:    client.Resource(report.NodeDevices.Resource),
		topologies: client.Resource(report.NodeResourceTopology.Resource),
		slices:     client.Resource(resourcev1.SchemeGroupVersion.WithResource("resourceslices")),
		claims:     client.Resource(resourcev1.SchemeGroupVersion.WithResource("resourceclaims")).Namespace("default"),
		features:   client.Resource(report.NodeFeature.Resource).Namespace("default"),
	}
	t.Cleanup(func() {
		must(t, os.RemoveAll(dir))
		must(t, n.policies.DeleteCollection(context.Background(), metav1.DeleteOptions{}, metav1.ListOptions{}))
		if t.Failed() {
			t.Log(n.log.String())
		}
	})
	n.register()
	n.startProxy(config)
	return n
}

func (n *node) register() {
	n.uid = n.create(n.nodes, fmt.Sprintf(`{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {pool: a}}}`, n.name)).GetUID()
}

func (n *node) startProxy(config *rest.Config) {
	target, err := url.Parse(config.Host)
	must(n.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(config)
	must(n.t, err)
	n.proxy = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if n.admit(r) {
			proxy.ServeHTTP(w, r)
		} else {
			http.Error(w, "refused by the test", http.StatusInternalServerError)
		}
	}))
	n.t.Cleanup(n.proxy.Close)
	must(n.t, os.WriteFile(filepath.Join(n.dir, "kubeconfig"), fmt.Appendf(nil,
		`{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}`, n.proxy.URL), 0o600))
}

// admit records a request as "METHOD resource selector", where WATCH is a method.
func (n *node) admit(r *http.Request) bool {
	method, query := r.Method, r.URL.Query()
	if query.Has("watch") {
		method = "WATCH"
	}
	resource := filepath.Base(strings.TrimSuffix(r.URL.Path, "/"+n.name))
	request := strings.TrimSpace(method + " " + resource + " " + query.Get("fieldSelector"))
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.refusing != nil && n.refusing.MatchString(request) {
		n.refusals++
		return false
	}
	n.requests = append(n.requests, request)
	return true
}

// refuse fails the requests that match pattern, until the returned function has
// seen the companion retry and lets them through again.
func (n *node) refuse(pattern string) (allow func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.refusing, n.refusals = regexp.MustCompile(pattern), 0
	return func() {
		n.t.Helper()
		testenv.Eventually(n.t, patience, func() error {
			n.mu.Lock()
			defer n.mu.Unlock()
			if n.refusals < 3 {
				return fmt.Errorf("only %d requests were refused", n.refusals)
			}
			n.refusing = nil
			return nil
		})
	}
}

// requested returns the requests so far that match pattern.
func (n *node) requested(pattern string) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	matches := regexp.MustCompile(pattern).MatchString
	return slices.DeleteFunc(slices.Clone(n.requests), func(request string) bool { return !matches(request) })
}

// Write takes the companion's log.
func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *node) startCompanion(args ...string) (stop func()) {
	ctx, cancel := context.WithCancel(n.t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		err := companion.Run(ctx, append([]string{
			"--node-name", n.name, "--namespace", "default", "--kubeconfig", filepath.Join(n.dir, "kubeconfig"),
			"--state-dir", n.dir, "--kubelet-root-dir", filepath.Join(n.dir, "root"),
			"--listen", "127.0.0.1:0", "--pod-resources-interval", "1h", "--topology=false",
		}, args...), io.Discard, n)
		if err != nil || ctx.Err() == nil {
			n.t.Errorf("the companion ended: %v", err)
		}
	})
	stop = func() {
		cancel()
		running.Wait()
	}
	n.t.Cleanup(stop)
	return stop
}

var listening = regexp.MustCompile(`msg=listening address=(\S+)`)

// awaitPage waits until the newest companion answers with code and all the lines, and returns the page.
func (n *node) awaitPage(path string, code int, lines ...string) (page string) {
	n.t.Helper()
	testenv.Eventually(n.t, patience, func() error {
		n.mu.Lock()
		addresses := listening.FindAllStringSubmatch(n.log.String(), -1)
		n.mu.Unlock()
		if len(addresses) == 0 {
			return fmt.Errorf("no log line matches %s", listening)
		}
		request, err := http.NewRequestWithContext(n.t.Context(), http.MethodGet, "http://"+addresses[len(addresses)-1][1]+path, nil)
		must(n.t, err)
		response, err := (&http.Client{Timeout: patience}).Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		page = string(body)
		if response.StatusCode != code || slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(page, line) }) {
			return fmt.Errorf("%s gave %s, want %d with %q:\n%s", path, response.Status, code, lines, page)
		}
		return err
	})
	return page
}

func (n *node) awaitReady() {
	n.t.Helper()
	n.awaitPage("/readyz", http.StatusOK)
}

func (n *node) create(in dynamic.ResourceInterface, manifest string) *unstructured.Unstructured {
	n.t.Helper()
	var object unstructured.Unstructured
	must(n.t, yaml.Unmarshal([]byte(manifest), &object))
	created, err := in.Create(n.t.Context(), &object, metav1.CreateOptions{})
	must(n.t, err)
	return created
}

func (n *node) createPolicy(name, selector string) {
	n.t.Helper()
	n.create(n.policies, fmt.Sprintf(`{apiVersion: nodefit.io/v1alpha1, kind: DevicePolicy, metadata: {name: %s},
		spec: {nodeSelector: %s, devices: [{virtual: {}}]}}`, name, selector))
}

func (n *node) patch(in dynamic.ResourceInterface, name, patch string, subresource ...string) {
	n.t.Helper()
	_, err := in.Patch(n.t.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	must(n.t, err)
}

// stored returns the node's report, or the zero T if there is none.
func stored[T any](n *node, in dynamic.ResourceInterface) T {
	n.t.Helper()
	list, err := in.List(n.t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=" + n.name})
	must(n.t, err)
	var typed T
	for _, item := range list.Items {
		must(n.t, runtime.DefaultUnstructuredConverter.FromUnstructured(item.Object, &typed))
	}
	return typed
}

func await[T any](t *testing.T, want T, get func() T) {
	t.Helper()
	testenv.Eventually(t, patience, func() error {
		if diff := cmp.Diff(want, get(), protocmp.Transform()); diff != "" {
			return fmt.Errorf("(-want +got):\n%s", diff)
		}
		return nil
	})
}

func equal[T any](t *testing.T, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
