package bench

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/nodefit/nodefit/internal/testing/testenv"
)

// BenchmarkWebhook times whole calls, TLS included, on one connection as an API server makes them. Most of a slow call is a wait
// for a core, so the calls alternate with calls to a webhook that only decodes and allows, and the target is a ratio.
func BenchmarkWebhook(b *testing.B) {
	const configurations = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	server, address := testenv.APIServer(b), testenv.FreeAddress(b)
	api := kubernetes.NewForConfigOrDie(server.Config).RESTClient()
	for path, body := range map[string]string{
		configurations:                           `{"metadata": {"name": "nodefit-webhook"}}`,
		"/api/v1/namespaces/kube-system/secrets": `{"metadata": {"name": "nodefit-webhook"}}`,
		"/apis/nodefit.io/v1alpha1/nodeagents": `{"apiVersion": "nodefit.io/v1alpha1", "kind": "NodeAgent", "metadata": {"name": "tracer"},
			"spec": {"daemonSet": {"namespace": "default", "name": "tracer"}, "workloads": {"podSelector": {"matchLabels": {"app": "shop"}}}}}`,
	} {
		must(b, api.Post().AbsPath(path).Body([]byte(body)).Do(b.Context()).Error())
	}
	kubeconfig, requests := countRequests(b, server.Config)
	start(b, testenv.Binary(b, "nodefit-controller"), "--kubeconfig", kubeconfig, "--namespace=kube-system",
		"--webhook-listen="+address, "--webhook-url=https://"+address)
	var configuration registration.MutatingWebhookConfiguration
	testenv.Eventually(b, time.Minute, func() error {
		err := api.Get().AbsPath(configurations, "nodefit-webhook").Do(b.Context()).Into(&configuration)
		if err == nil && len(configuration.Webhooks) == 0 {
			err = errors.New("no webhook is registered")
		}
		return err
	})
	time.Sleep(5 * time.Second) // The NodeAgent gets its status.

	webhook, roots, review := configuration.Webhooks[0].ClientConfig, x509.NewCertPool(), podReview(b)
	roots.AppendCertsFromPEM(webhook.CABundle)
	client := &http.Client{Timeout: time.Minute, Transport: &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots}}}
	defer client.CloseIdleConnections()
	call := func(url, want string) time.Duration {
		began := time.Now()
		response, err := client.Post(url, "application/json", bytes.NewReader(review))
		must(b, err)
		reply, err := io.ReadAll(response.Body)
		took := time.Since(began)
		must(b, errors.Join(err, response.Body.Close()))
		if response.ProtoMajor != 2 || !bytes.Contains(reply, []byte(want)) {
			b.Fatalf("want HTTP/2 and %s, got %s and %s", want, response.Proto, reply)
		}
		return took
	}
	var secret corev1.Secret
	must(b, api.Get().AbsPath("/api/v1/namespaces/kube-system/secrets/nodefit-webhook").Do(b.Context()).Into(&secret))
	bareURL := startBareWebhook(b, &secret)

	const calls = 10_000
	before, ours, bare := requests.Load(), make([]time.Duration, calls), make([]time.Duration, calls)
	for i := range calls {
		ours[i], bare[i] = call(*webhook.URL, `"patch":`), call(bareURL, `"allowed":true`)
	}
	b.Logf("A review has %d bytes. The median call takes %.2f ms, and %.2f ms to the bare webhook.", len(review), middle(ours), middle(bare))
	compare(b, "p99-ms", percentile(ours, 99), percentile(bare, 99), 2)
	report(b, float64(requests.Load()-before), 0, "requests")
}

// podReview is about a pod with three containers and two terms of affinity.
func podReview(b *testing.B) []byte {
	b.Helper()
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "shop-", Labels: map[string]string{"app": "shop"}}}
	required, amounts := new(corev1.NodeSelector), corev1.ResourceList{"cpu": resource.MustParse("100m"), "memory": resource.MustParse("1Gi")}
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	for _, zone := range []string{"a", "b"} {
		required.NodeSelectorTerms = append(required.NodeSelectorTerms, corev1.NodeSelectorTerm{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelTopologyZone, Operator: corev1.NodeSelectorOpIn, Values: []string{zone}}},
		})
	}
	for _, name := range []string{"web", "proxy", "logs"} {
		container := corev1.Container{Name: name, Image: "example.com/shop/" + name, Resources: corev1.ResourceRequirements{Limits: amounts, Requests: amounts}}
		for i := range 20 {
			container.Env = append(container.Env, corev1.EnvVar{Name: fmt.Sprint("SHOP_SETTING_", i), Value: "https://example.com/some/value"})
		}
		pod.Spec.Containers = append(pod.Spec.Containers, container)
	}
	review, err := json.Marshal(admissionv1.AdmissionReview{
		TypeMeta: metav1.TypeMeta{APIVersion: "admission.k8s.io/v1", Kind: "AdmissionReview"},
		Request: &admissionv1.AdmissionRequest{
			Kind: metav1.GroupVersionKind{Version: "v1", Kind: "Pod"}, Operation: admissionv1.Create, Namespace: "default", Object: runtime.RawExtension{Object: pod},
		},
	})
	must(b, err)
	return review
}
