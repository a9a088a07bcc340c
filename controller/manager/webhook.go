package manager

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/nodefit/nodefit/controller/internal/fleet"
	"github.com/nodefit/nodefit/controller/manager/internal/admission"
	"github.com/nodefit/nodefit/controller/manager/internal/arch"
	"github.com/nodefit/nodefit/controller/manager/internal/loop"
	"github.com/nodefit/nodefit/controller/manager/internal/registry"
	"github.com/nodefit/nodefit/internal/program"
)

// webhookFlags configure the mutating webhook for pods.
type webhookFlags struct {
	fleet.WebhookOptions // It has URL, ExternalCertificate, and Quiet, which is the time of --webhook-drain.

	listen, url string
}

func (f *webhookFlags) add(flags *program.Flags) {
	flags.StringVar(&f.listen, "webhook-listen", "", "`address` for the webhook that steers pods, such as :9443; off without it")
	flags.StringVar(&f.url, "webhook-url", "", "`URL` at which the API server reaches that address; without it, the chart's Service")
	flags.BoolVar(&f.ExternalCertificate, "webhook-external-certificate", false, "only read the webhook's Secret, which something such as cert-manager fills")
	flags.DurationVar(&f.Quiet, "webhook-drain", 0, "at exit, answer until no call has come for this `time`, or for at most 20s")
}

// check validates the flags, and parses the URL into f.URL.
func (f *webhookFlags) check() error {
	if f.listen == "" && (f.url != "" || f.ExternalCertificate) {
		return program.UsageError{Err: errors.New("--webhook-url and --webhook-external-certificate need --webhook-listen")}
	}
	if f.url == "" {
		return nil
	}
	u, err := url.Parse(f.url)
	// The last comparison refuses another scheme, and anything besides the host and port, such as a path.
	if err != nil || u.Hostname() == "" || strings.TrimSuffix(f.url, "/") != "https://"+u.Host {
		return program.UsageError{Err: fmt.Errorf("--webhook-url: %q must look like https://host:port", f.url)}
	}
	f.URL = u
	return nil
}

// newWebhook returns the webhook with its three mutators. Steer keeps a pod to the nodes where a NodeAgent is ready, arch keeps it to the
// architectures of its images, and Tolerate lets it onto nodes that are tainted for a resource that it requests. Tolerate is last, so that
// it sees the resource requests that Steer adds.
func newWebhook(ctx context.Context, env loop.Env, images *registry.Resolver, options fleet.WebhookOptions) *admission.Webhook {
	return admission.New(ctx, env, options, admission.Steer(env), arch.Mutator(env, images), admission.Tolerate(env))
}
