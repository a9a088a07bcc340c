package fleet

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

func TestNoClientKeepsTheConfigsRateLimit(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	// With this limit, a second request would fail at once, since its turn comes after its deadline.
	clients, err := NewClients(&rest.Config{Host: server.URL, QPS: 0.0001, Burst: 1})
	testenv.Require(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for range 2 {
		testenv.Require(t, clients.Core.Get().Resource("nodes").Do(ctx).Error())
		testenv.Require(t, clients.Metadata.Resource(corev1.SchemeGroupVersion.WithResource("nodes")).Delete(ctx, "n", metav1.DeleteOptions{}))
	}
}
