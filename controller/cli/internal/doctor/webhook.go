package doctor

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"slices"
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/nodefit/nodefit/controller/internal/agent"
	"github.com/nodefit/nodefit/controller/internal/certificate"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

const leaderFix = "Fix the controller, which maintains this unless noPublish is on."

// checkWebhook checks the webhook, which steers pods: it narrows the nodes that they may run on.
// The API server admits pods unchanged when the webhook fails, so nothing else shows a fault.
func checkWebhook(f *facts, c *Check) {
	name := f.WebhookName()
	var registered []registration.MutatingWebhook
	if f.webhooks != nil {
		registered = f.webhooks.Webhooks
	}
	if isOff := f.Webhook == nil; isOff {
		if len(registered) > 0 {
			c.add(Warning, "", "Run kubectl delete mutatingwebhookconfiguration "+name, "%s is left over, and may delay new pods", name)
		}
		for _, agentName := range f.steeredAgents() {
			c.add(Error, "", "Set webhook.enabled=true, or give it steer: None.", "the pods of NodeAgent %s are not steered, since the webhook is off", agentName)
		}
		return
	}

	if f.webhooks == nil {
		c.add(Error, "", upgradeFix, "the MutatingWebhookConfiguration %s is missing", name)
	} else {
		checkAgentEntries(f, c, registered)
	}
	if f.service == nil && f.Webhook.URL == nil {
		c.add(Error, "", upgradeFix, "the Service %s is missing", f.WebhookService())
	}
	checkCertificate(f, c, registered)
}

// steeredAgents names the NodeAgents whose pods need the webhook.
func (f *facts) steeredAgents() (names []string) {
	for _, object := range f.agents {
		if agent.Compile(object).Steered() != nil {
			names = append(names, object.Name)
		}
	}
	return names
}

// checkAgentEntries checks that a webhook is registered for each NodeAgent that needs one.
func checkAgentEntries(f *facts, c *Check, registered []registration.MutatingWebhook) {
	for _, agentName := range f.steeredAgents() {
		entry := fleet.WebhookEntry(fleet.SteerMutator, agentName)
		if !slices.ContainsFunc(registered, func(w registration.MutatingWebhook) bool { return w.Name == entry }) {
			c.add(Error, "", leaderFix, "the pods of NodeAgent %s are not steered, since %s has no entry for it", agentName, f.WebhookName())
		}
	}
}

// checkCertificate checks that the Secret has a certificate to serve, and that each registered webhook trusts it.
func checkCertificate(f *facts, c *Check, registered []registration.MutatingWebhook) {
	name := f.WebhookName()
	missingSecretFix, badSecretFix := upgradeFix, leaderFix
	if f.Webhook.ExternalCertificate {
		missingSecretFix = fmt.Sprintf("Run kubectl describe certificate --namespace %s %s", f.Namespace, name)
		badSecretFix = missingSecretFix
	}
	if f.secret == nil {
		c.add(Error, "", missingSecretFix, "the Secret %s is missing", name)
		return
	}
	pair, err := certificate.Secret(f.secret.Data).Serving(f.Webhook.Host(f.Install), f.now)
	if err != nil {
		c.add(Error, "", badSecretFix, "the Secret %s has no certificate to serve: %v", name, err)
		return
	}
	for _, w := range registered {
		if !trusts(w.ClientConfig.CABundle, pair, f.now) {
			c.add(Error, "", leaderFix+" Nothing else may set caBundle.", "the API server does not trust the certificate in the Secret %s", name)
		}
	}
}

// trusts reports whether a CA bundle verifies a certificate. An empty bundle means the system's roots,
// as in the API server.
func trusts(bundle []byte, pair *tls.Certificate, now time.Time) bool {
	options := x509.VerifyOptions{Intermediates: x509.NewCertPool(), CurrentTime: now}
	if len(bundle) > 0 {
		options.Roots = x509.NewCertPool()
		options.Roots.AppendCertsFromPEM(bundle)
	}
	for _, der := range pair.Certificate[1:] {
		if c, err := x509.ParseCertificate(der); err == nil {
			options.Intermediates.AddCert(c)
		}
	}
	_, err := pair.Leaf.Verify(options)
	return err == nil
}
