package admission

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodefit/nodefit/controller/internal/certificate"
	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/internal/latest"
)

const (
	secrets        = "secrets"
	configurations = "mutatingwebhookconfigurations"

	// timeout is how long a pod's creation waits for each call.
	timeout = 5 * time.Second
)

// Webhook is the HTTPS server for a list of [Mutator]s. On the leader, it also registers them with the API server.
type Webhook struct {
	env      loop.Env
	options  fleet.WebhookOptions
	mutators []Mutator
	// name is the name of both the Secret, which has the certificate, and the MutatingWebhookConfiguration.
	name string

	secret        watched[*corev1.Secret]
	configuration watched[*registration.MutatingWebhookConfiguration]
	// serving is the last valid certificate from the Secret.
	serving atomic.Pointer[tls.Certificate]
	// changed fires when the leader may have to write the Secret or the configuration.
	changed latest.Signal
	queue   *loop.Queue[string]

	reviews *prometheus.CounterVec
	seconds prometheus.Histogram
}

// New returns a Webhook whose queue lives until ctx ends. The API server calls
// the mutators in the order given.
func New(ctx context.Context, env loop.Env, options fleet.WebhookOptions, mutators ...Mutator) *Webhook {
	w := &Webhook{
		env: env, options: options, mutators: mutators, name: env.Fleet.WebhookName(),
		changed: latest.NewSignal(), queue: loop.NewQueue[string](ctx, env, "webhook"),
	}
	w.secret = watch(env.Clients.Core, secrets, cache.NewObjectName(env.Fleet.Namespace, w.name), new(corev1.Secret), w.secretChanged)
	w.configuration = watch(env.Clients.Admission, configurations, cache.NewObjectName("", w.name),
		new(registration.MutatingWebhookConfiguration), w.changed.Fire)
	for _, m := range mutators {
		m.OnChange(w.changed.Fire)
	}
	w.registerMetrics()
	return w
}

// Serve answers calls, from when the controller's caches have synced until ctx has ended and the calls have stopped.
func (w *Webhook) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	var running sync.WaitGroup
	defer running.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	running.Go(func() { w.secret.RunWithContext(ctx) })
	running.Go(func() { w.configuration.RunWithContext(ctx) })
	if !w.env.Fleet.WaitForSync(ctx) {
		return nil
	}

	// At shutdown the API server may still call this replica. So after ctx ends, drain.wait waits until no call has come for options.Quiet.
	drain := newDrain(ctx, w.options.Quiet)
	server := &http.Server{
		Handler: drain.wrap(w.handler()), ReadTimeout: 2 * timeout, WriteTimeout: 2 * timeout, IdleTimeout: 2 * time.Minute,
		ErrorLog:  slog.NewLogLogger(w.env.Log.Handler(), slog.LevelWarn),
		TLSConfig: &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: w.certificate},
	}
	running.Go(func() {
		drain.wait()
		// Let the calls in progress finish, or their pods would be admitted unchanged.
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
		defer cancel()
		_ = server.Shutdown(grace)
		_ = server.Close()
	})
	// The two file names are empty because GetCertificate supplies the certificate and key.
	if err := server.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
		return fmt.Errorf("serve the webhook on %s: %w", listener.Addr(), err)
	}
	return nil
}

// Unready returns what this replica lacks in order to answer, besides the caches in env.Fleet.
//
// A certificate is needed only once a webhook is registered. Otherwise the roll-out that turns the webhook on would wait for ever: the
// leader is still an old replica, which makes no certificate.
func (w *Webhook) Unready() (lacks []string) {
	if !w.secret.HasSynced() {
		lacks = append(lacks, secrets)
	}
	if !w.configuration.HasSynced() {
		lacks = append(lacks, configurations)
	}
	if c := w.configuration.get(); c != nil && len(c.Webhooks) > 0 && w.serving.Load() == nil {
		lacks = append(lacks, "a certificate in the Secret "+w.name)
	}
	return lacks
}

// host returns the name by which the API server calls the webhook, and for which the certificate must be valid.
func (w *Webhook) host() string { return w.options.Host(w.env.Fleet.Install) }

// secretChanged starts serving the Secret's certificate. If that is not valid, the last good one stays.
func (w *Webhook) secretChanged() {
	defer w.changed.Fire()
	secret := w.secret.get()
	if secret == nil || len(secret.Data) == 0 {
		return
	}
	pair, err := certificate.Secret(secret.Data).Serving(w.host(), time.Now())
	if err != nil {
		w.env.Log.Error("Cannot serve the certificate in the webhook's Secret", "secret", w.name, "error", err)
		return
	}
	w.serving.Store(pair)
}

func (w *Webhook) certificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if pair := w.serving.Load(); pair != nil {
		return pair, nil
	}
	return nil, fmt.Errorf("the Secret %s has no certificate yet", w.name)
}

func (w *Webhook) registerMetrics() {
	metrics := promauto.With(w.env.Metrics)
	w.reviews = metrics.NewCounterVec(prometheus.CounterOpts{
		Name: "nodefit_admission_reviews_total", Help: "Calls to the webhook. Withheld means that noPublish suppressed the patch. Refused means a bad request, never a denied pod. Labels: mutator: steer, tolerate, arch; result: patched, unchanged, skipped, withheld, unreadable, refused.",
	}, []string{"mutator", "result"})
	for _, m := range w.mutators {
		for _, r := range []result{patched, unchanged, skipped, withheld, unreadable, refused} {
			w.reviews.WithLabelValues(m.Name(), string(r))
		}
	}
	w.seconds = metrics.NewHistogram(prometheus.HistogramOpts{
		Name: "nodefit_admission_duration_seconds", Help: "Time taken to answer a call to the webhook.",
		Buckets: prometheus.ExponentialBuckets(0.000125, 4, 8),
	})
	metrics.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "nodefit_admission_certificate_expiry_timestamp_seconds", Help: "When the webhook's certificate expires; 0 if it has none.",
	}, func() float64 {
		if pair := w.serving.Load(); pair != nil {
			return float64(pair.Leaf.NotAfter.Unix())
		}
		return 0
	})
}
