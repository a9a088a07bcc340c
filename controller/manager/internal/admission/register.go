package admission

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/nodefit/nodefit/controller/internal/certificate"
	"github.com/nodefit/nodefit/controller/internal/config"
	"github.com/nodefit/nodefit/controller/internal/fleet"
)

// The chart installs an empty Secret and an empty MutatingWebhookConfiguration. The leader fills the Secret with a certificate, which it
// renews, and the configuration with one webhook for each [Selection] of each [Mutator]. A Mutator is one way to change new pods, and a
// Selection is one set of pods that it wants to see. Both objects are named w.name, and w.secret and w.configuration are caches of them.

const writeTimeout = 30 * time.Second

// Lead keeps the Secret and the configuration up to date until ctx ends. Only the leader runs it, beside [Webhook.Serve].
func (w *Webhook) Lead(ctx context.Context) {
	if !cache.WaitForCacheSync(ctx.Done(), w.secret.HasSynced, w.configuration.HasSynced) {
		return
	}
	// The queue has a single key, and so needs only one worker.
	w.queue.RunWithResync(ctx, 1, w.reconcile, w.changed, func() { w.queue.Add(w.name) })
}

// reconcile updates the CA bundle before the Secret, so that a new certificate is trusted before it is served. Writing the Secret triggers
// another reconcile, which registers the new bundle. With ExternalCertificate, somebody else fills the Secret, so it is only read.
func (w *Webhook) reconcile(ctx context.Context, _ string) (recheck time.Time, err error) {
	secret := w.secret.get()
	var data certificate.Secret
	if secret != nil {
		data = secret.Data
	}
	if err := w.register(ctx, data); err != nil || w.options.ExternalCertificate {
		return time.Time{}, err
	}
	if secret == nil {
		w.env.Log.Warn("The webhook's Secret is missing: create it empty", "namespace", w.env.Fleet.Namespace, "secret", w.name)
		return time.Time{}, nil
	}
	// Advance makes or renews the certificate if that is due, and says when to look again.
	wanted, recheck, err := data.Advance(w.host(), time.Now())
	if err != nil || maps.EqualFunc(data, wanted, bytes.Equal) {
		return recheck, err
	}
	secret = secret.DeepCopy()
	secret.Data = wanted
	err = w.env.Clients.Core.Put().Namespace(secret.Namespace).Resource(secrets).Name(w.name).Timeout(writeTimeout).Body(secret).Do(ctx).Error()
	switch {
	case errors.Is(err, config.ErrNoPublish):
		w.env.Log.Info("Would write the webhook's certificate", "secret", w.name)
		return time.Time{}, nil
	case err != nil:
		return time.Time{}, fmt.Errorf("write the webhook's Secret: %w", err)
	}
	w.env.Log.Info("Wrote the webhook's certificate", "secret", w.name)
	return recheck, nil
}

// register fills the list of webhooks. It never creates the configuration, so that an uninstall can delete that object for good.
func (w *Webhook) register(ctx context.Context, secret certificate.Secret) error {
	current := w.configuration.get()
	if current == nil {
		w.env.Log.Warn("No pod is steered, since the MutatingWebhookConfiguration is missing", "name", w.name)
		return nil
	}
	caBundle := secret.Trust() // These are the certificates that the API server is to trust.
	// If the Secret has no valid certificate, its CA bundle is of no use.
	if _, err := secret.Serving(w.host(), time.Now()); err != nil {
		if len(current.Webhooks) == 0 {
			return nil // There is nothing to call yet.
		}
		caBundle = current.Webhooks[0].ClientConfig.CABundle // Keep the bundle: replicas still serve the last good certificate.
	}
	wanted := current.DeepCopy()
	wanted.Webhooks = w.webhooks(caBundle)
	if equality.Semantic.DeepEqual(wanted.Webhooks, current.Webhooks) {
		return nil
	}
	err := w.env.Clients.Admission.Put().Resource(configurations).Name(w.name).Timeout(writeTimeout).Body(wanted).Do(ctx).Error()
	switch {
	case errors.Is(err, config.ErrNoPublish):
		w.env.Log.Info("Would register webhooks", "name", w.name, "count", len(wanted.Webhooks))
		return nil
	case err != nil:
		return fmt.Errorf("write the MutatingWebhookConfiguration: %w", err)
	}
	w.env.Log.Info("Registered webhooks", "name", w.name, "count", len(wanted.Webhooks))
	return nil
}

func (w *Webhook) webhooks(caBundle []byte) (all []registration.MutatingWebhook) {
	for _, m := range w.mutators {
		selections := m.Selections()
		slices.SortFunc(selections, func(a, b Selection) int { return cmp.Compare(a.Name, b.Name) })
		for _, s := range selections {
			all = append(all, w.webhook(m, s, caBundle))
		}
	}
	return all
}

// webhook builds one entry. It sets every field that has a default, so that the entry equals what the API server returns.
func (w *Webhook) webhook(m Mutator, s Selection, caBundle []byte) registration.MutatingWebhook {
	client, path := registration.WebhookClientConfig{CABundle: caBundle}, "/"+m.Name()+"/"+s.Name
	if w.options.URL != nil {
		client.URL = new(w.options.URL.JoinPath(path).String())
	} else {
		client.Service = &registration.ServiceReference{
			Namespace: w.env.Fleet.Namespace, Name: w.env.Fleet.WebhookService(), Path: &path, Port: new(int32(443)),
		}
	}
	namespaces := copyOrAll(s.Namespaces)
	namespaces.MatchExpressions = append(namespaces.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: w.exemptNamespaces(),
	})
	var conditions []registration.MatchCondition
	for _, e := range exemptions { // These are the pods that no Mutator may see, such as a DaemonSet's.
		conditions = append(conditions, e.callOnlyIf)
	}
	return registration.MutatingWebhook{
		Name:         fleet.WebhookEntry(m.Name(), s.Name),
		ClientConfig: client,
		Rules: []registration.RuleWithOperations{{
			Operations: []registration.OperationType{registration.Create},
			Rule: registration.Rule{
				APIGroups: []string{corev1.GroupName}, APIVersions: []string{"v1"}, Resources: []string{"pods"},
				Scope: new(registration.NamespacedScope),
			},
		}},
		NamespaceSelector:       namespaces,
		ObjectSelector:          copyOrAll(s.Pods),
		MatchConditions:         append(conditions, s.Conditions...),
		MatchPolicy:             new(registration.Equivalent),
		FailurePolicy:           new(registration.Ignore),
		SideEffects:             new(registration.SideEffectClassNone),
		ReinvocationPolicy:      new(registration.IfNeededReinvocationPolicy),
		TimeoutSeconds:          new(int32(timeout / time.Second)),
		AdmissionReviewVersions: []string{"v1"},
	}
}

// copyOrAll returns a copy of a selector, or for nil one that selects all.
func copyOrAll(selector *metav1.LabelSelector) *metav1.LabelSelector {
	if selector == nil {
		return &metav1.LabelSelector{}
	}
	return selector.DeepCopy()
}
