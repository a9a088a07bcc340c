package fleet

import (
	"net/url"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"
)

// This file has the names and options of the controller's admission webhook. The webhook consists of mutators, each of which makes one
// kind of change to new pods.

// SteerMutator is the name of the mutator that steers a NodeAgent's workloads to the nodes where that agent is ready.
const SteerMutator = "steer"

// WebhookOptions say how the webhook is reached.
type WebhookOptions struct {
	// URL, if set, is where the API server calls, in place of the Service.
	URL *url.URL
	// ExternalCertificate is true if something else, such as cert-manager, fills the Secret.
	ExternalCertificate bool
	// Quiet is for a replica that is shutting down: it keeps listening until it has had no call for this long.
	Quiet time.Duration
}

// WebhookService returns the name of the webhook's Service: the webhook's name, made into a DNS label. The chart computes the same name.
func (i Install) WebhookService() string {
	name := strings.ReplaceAll(i.WebhookName(), ".", "-")
	return strings.TrimRight(name[:min(len(name), validation.DNS1035LabelMaxLength)], "-")
}

// Host returns the name that the API server looks for in the certificate.
func (o WebhookOptions) Host(install Install) string {
	if o.URL != nil {
		return o.URL.Hostname()
	}
	return install.WebhookService() + "." + install.Namespace + ".svc"
}

// WebhookEntry returns the name of one entry in the MutatingWebhookConfiguration. A mutator has an entry for each selection, or set of
// pods, that it wants to see. For the NodeAgent gpu, the entry is gpu.steer.nodefit.io.
func WebhookEntry(mutator, selection string) string { return selection + "." + mutator + ".nodefit.io" }
