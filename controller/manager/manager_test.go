package manager

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/nodefit/nodefit/controller/internal/endpoints"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/internal/program"
	"github.com/nodefit/nodefit/internal/testing/testenv"
)

const patience = 30 * time.Second

func TestBadCommandLines(t *testing.T) {
	err := Run(t.Context(), []string{"--namespace=No_Such"}, io.Discard, io.Discard)
	if _, ok := errors.AsType[program.UsageError](err); !ok {
		t.Errorf("a bad namespace: %v", err)
	}
	missing := filepath.Join(t.TempDir(), "missing")
	if err := Run(t.Context(), []string{"--kubeconfig", missing}, io.Discard, io.Discard); err == nil || !strings.Contains(err.Error(), missing) {
		t.Errorf("a missing kubeconfig: %v", err)
	}
}

func TestAliveButNotReadyUntilSynced(t *testing.T) {
	handler := endpoints.Handler(readinessCheck(func() []string { return []string{"nodes"} }), prometheus.NewRegistry())
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, path, nil))
		if response.Code != want {
			t.Errorf("%s: %d %s", path, response.Code, response.Body)
		}
	}
}

func TestStandbyTakesOver(t *testing.T) {
	t.Parallel()
	server := testenv.APIServer(t)
	clients, err := fleet.NewClients(server.Config)
	if err != nil {
		t.Fatal(err)
	}
	addNode := func(name string) {
		t.Helper()
		for path, body := range map[string]string{
			"/api/v1/nodes": `{"metadata": {"name": %[1]q}}`,
			"/apis/nfd.k8s-sigs.io/v1alpha1/namespaces/default/nodefeatures": `{"apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature",
				"metadata": {"name": %[1]q, "annotations": {"nodefit.io/node-name": %[1]q}}, "spec": {"labels": {"a": "b"}}}`,
		} {
			if err := clients.NFD.Post().AbsPath(path).Body(fmt.Appendf(nil, body, name)).Do(t.Context()).Error(); err != nil {
				t.Fatal(err)
			}
		}
	}
	const oneWrite = `nodefit_node_writes_total{patch="metadata",result="ok"} 1`

	leader := startReplica(t, server)
	leader.await("/metrics", "nodefit_leader 1")
	standby := startReplica(t, server)
	standby.await("/readyz", "ok")
	addNode("n1")
	leader.await("/metrics", oneWrite)
	if metrics := standby.await("/metrics", "nodefit_leader 0"); regexp.MustCompile(`nodefit_node_writes_total\S+ [^0]`).MatchString(metrics) {
		t.Error("the standby wrote")
	}

	leader.stop()
	addNode(strings.Repeat("long-", 20) + "name")
	standby.await("/metrics", oneWrite)
}

type replica struct {
	t    *testing.T
	url  string
	stop func()
}

func startReplica(t *testing.T, server *testenv.Server) *replica {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		defer log.Close()
		args := []string{"--kubeconfig", server.Kubeconfig, "--namespace=default", "--listen=127.0.0.1:0", "--leader-elect"}
		if err := Run(ctx, args, io.Discard, log); err != nil {
			t.Error(err)
		}
	})
	r := &replica{t: t, stop: func() { cancel(); running.Wait() }}
	t.Cleanup(r.stop)

	listening := regexp.MustCompile(`address=(\S+)\n`)
	testenv.Eventually(t, patience, func() error {
		text, err := os.ReadFile(log.Name())
		if match := listening.FindSubmatch(text); match != nil {
			r.url = "http://" + string(match[1])
			return nil
		}
		return errors.Join(err, fmt.Errorf("no address in %q", text))
	})
	return r
}

// await returns the page at path once it has the given line.
func (r *replica) await(path, line string) (page string) {
	r.t.Helper()
	testenv.Eventually(r.t, patience, func() error {
		request, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, r.url+path, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		page = string(body)
		if !strings.Contains("\n"+page, "\n"+line+"\n") {
			return errors.Join(err, fmt.Errorf("%s lacks %q", path, line))
		}
		return nil
	})
	return page
}
