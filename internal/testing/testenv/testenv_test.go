package testenv

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
)

func TestAPIServerServesCRDsUnderRBAC(t *testing.T) {
	server := APIServer(t)
	list := func(config *rest.Config) error {
		rules := schema.GroupVersionResource{Group: "nfd.k8s-sigs.io", Version: "v1alpha1", Resource: "nodefeaturerules"}
		_, err := dynamic.NewForConfigOrDie(config).Resource(rules).List(t.Context(), metav1.ListOptions{})
		return err
	}
	if err := list(server.Config); err != nil {
		t.Errorf("as the administrator: %v", err)
	}
	stranger := rest.CopyConfig(server.Config)
	stranger.Impersonate.UserName = "stranger"
	if err := list(stranger); !apierrors.IsForbidden(err) {
		t.Errorf("as a stranger: got %v, want Forbidden", err)
	}
}

// verdict records how Require ends a test.
type verdict struct {
	testing.TB
	got string
}

func (v *verdict) Fatal(...any) { v.got = "fail"; runtime.Goexit() }
func (v *verdict) Skip(...any)  { v.got = "skip"; runtime.Goexit() }

func TestRequire(t *testing.T) {
	missing := fmt.Errorf("start: %w", &MissingError{Need: "etcd", Err: errors.New("offline\ndetails")})
	for name, tc := range map[string]struct {
		ci        string
		err       error
		want, log string
	}{
		"missing": {err: missing, want: "skip", log: "TestRequire/missing needs etcd: offline\n"},
		"in CI":   {ci: "true", err: missing, want: "fail"},
		"other":   {err: errors.New("broken"), want: "fail"},
	} {
		t.Run(name, func(t *testing.T) {
			log := filepath.Join(t.TempDir(), "skips")
			t.Setenv("NODEFIT_SKIP_LOG", log)
			t.Setenv("CI", tc.ci)
			v := &verdict{TB: t}
			var wg sync.WaitGroup
			wg.Go(func() { Require(v, tc.err) })
			wg.Wait()
			if logged, _ := os.ReadFile(log); v.got != tc.want || string(logged) != tc.log {
				t.Errorf("got %q and the log %q, want %q and %q", v.got, logged, tc.want, tc.log)
			}
		})
	}
}

func TestSourceIsFetchedOnceOverAnInterruptedAttempt(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "source")
	Require(t, os.MkdirAll(filepath.Join(dir, "partial"), 0o755))
	var fetches atomic.Int32
	s := source{name: "source", fetch: func(_ context.Context, dir string) error {
		fetches.Add(1)
		return os.Mkdir(dir, 0o755)
	}}
	var wg sync.WaitGroup
	for range 8 {
		wg.Go(func() {
			if err := s.ensure(t.Context(), dir); err != nil {
				t.Error(err)
			}
		})
	}
	wg.Wait()
	if n := fetches.Load(); n != 1 {
		t.Errorf("fetched %d times, want once", n)
	}
}

func TestReleasesAreCheckedAgainstTheirSums(t *testing.T) {
	var helm bytes.Buffer
	zipped := gzip.NewWriter(&helm)
	tarball := tar.NewWriter(zipped)
	Require(t, errors.Join(
		tarball.WriteHeader(&tar.Header{Name: "linux-" + runtime.GOARCH + "/helm", Mode: 0o755}),
		tarball.Close(), zipped.Close()))
	fetch := func(damaged string) (string, error) {
		site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case strings.Contains(r.URL.Path, ".sha256"):
				fmt.Fprintf(w, "%x  file\n", sha256.Sum256(helm.Bytes()))
			case filepath.Base(r.URL.Path) != damaged:
				_, _ = w.Write(helm.Bytes())
			}
		}))
		defer site.Close()
		dir := t.TempDir()
		return dir, fromReleases(t.Context(), dir, site.URL, site.URL)
	}

	dir, err := fetch("")
	Require(t, err)
	for _, name := range []string{"kubelet", "helm"} {
		if info, err := os.Stat(filepath.Join(dir, "bin", name)); err != nil || info.Mode()&0o100 == 0 {
			t.Errorf("%s is not executable: %v", name, err)
		}
	}
	if _, err := fetch("kubelet"); err == nil || !strings.Contains(err.Error(), "kubelet has the SHA-256 sum") {
		t.Errorf("with a damaged download: got %v", err)
	}
}

func TestASharedServerIsHandedOnOnlyIfItCanBeEmptied(t *testing.T) {
	servers := &pool{dir: t.TempDir()}
	namespaces := func(s *Server) dynamic.ResourceInterface {
		return dynamic.NewForConfigOrDie(s.Config).Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	}
	var first *Server
	t.Run("create", func(t *testing.T) {
		first = servers.lend(t)
		var kept unstructured.Unstructured
		kept.SetName("kept")
		kept.SetFinalizers([]string{"example.com/keep"})
		_, err := namespaces(first).Create(t.Context(), &kept, metav1.CreateOptions{})
		Require(t, err)
	})
	t.Run("edit", func(t *testing.T) {
		second := servers.lend(t)
		if second != first {
			t.Error("a second server was started")
		}
		if _, err := namespaces(second).Get(t.Context(), "kept", metav1.GetOptions{}); !apierrors.IsNotFound(err) {
			t.Errorf("the first test's namespace: got %v, want NotFound", err)
		}
		_, err := namespaces(second).Patch(t.Context(), "default", types.MergePatchType, []byte(`{"metadata": {"labels": {"a": "b"}}}`), metav1.PatchOptions{})
		Require(t, err)
	})
	if servers.take() != nil {
		t.Error("a server with an edited default namespace is handed on")
	}
}
