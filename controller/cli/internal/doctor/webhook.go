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

// leaderFix is the advice for what the controller's leader writes: the webhook's entries, CA bundle and certificate. What the chart makes
// gets upgradeFix instead, which is to run helm upgrade.
const leaderFix = "Fix the controller, which maintains this unless noPublish is on."

// checkWebhook checks the mutating webhook. The webhook "steers" new pods: it adds scheduling constraints, so that a pod runs only
// on suitable nodes. The API server admits pods unchanged when the webhook fails, so nothing but this check shows a fault. The faults are
// on no particular node or pod, so each call of c.add has "" for the place.
func checkWebhook(f *facts, c *Check) {
	name := f.target.WebhookName()
	var registered []registration.MutatingWebhook
	if f.webhooks != nil {
		registered = f.webhooks.Webhooks
	}
	if f.target.Webhook == nil { // The webhook is turned off.
		if len(registered) > 0 {
			c.add(Warning, "", "%s is left over, and may delay new pods", name).
				withFix("Run kubectl delete mutatingwebhookconfiguration " + name)
		}
		for _, agentName := range f.steeredAgents() {
			c.add(Error, "", "the pods of NodeAgent %s are not steered, since the webhook is off", agentName).
				withFix("Set webhook.enabled=true, or give it steer: None.")
		}
		return
	}

	if f.webhooks == nil {
		c.add(Error, "", "the MutatingWebhookConfiguration %s is missing", name).withFix(upgradeFix)
	} else {
		checkAgentEntries(f, c, registered)
	}
	if f.service == nil && f.target.Webhook.URL == nil { // A webhook that is called at a URL needs no Service.
		c.add(Error, "", "the Service %s is missing", f.target.WebhookService()).withFix(upgradeFix)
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
			c.add(Error, "", "the pods of NodeAgent %s are not steered, since %s has no entry for it", agentName, f.target.WebhookName()).
				withFix(leaderFix)
		}
	}
}

// checkCertificate checks that the Secret has a certificate to serve, and that each registered webhook trusts it.
func checkCertificate(f *facts, c *Check, registered []registration.MutatingWebhook) {
	name := f.target.WebhookName()
	missingSecretFix, badSecretFix := upgradeFix, leaderFix
	if f.target.Webhook.ExternalCertificate { // Something else, such as cert-manager, fills the Secret.
		missingSecretFix = fmt.Sprintf("Run kubectl describe certificate --namespace %s %s", f.target.Namespace, name)
		badSecretFix = missingSecretFix
	}
	if f.secret == nil {
		c.add(Error, "", "the Secret %s is missing", name).withFix(missingSecretFix)
		return
	}
	pair, err := certificate.Secret(f.secret.Data).Serving(f.target.Webhook.Host(f.target.Install), f.now)
	if err != nil {
		c.add(Error, "", "the Secret %s has no certificate to serve: %v", name, err).withFix(badSecretFix)
		return
	}
	for _, w := range registered {
		if !trusts(w.ClientConfig.CABundle, pair, f.now) {
			c.add(Error, "", "the API server does not trust the certificate in the Secret %s", name).
				withFix(leaderFix + " Nothing else may set caBundle.")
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
	for _, der := range pair.Certificate[1:] { // The first in the chain is the leaf.
		if c, err := x509.ParseCertificate(der); err == nil {
			options.Intermediates.AddCert(c)
		}
	}
	_, err := pair.Leaf.Verify(options)
	return err == nil
}
