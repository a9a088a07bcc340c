package admission_test

import (
	"bytes"
	"crypto/x509"
	"maps"
	"testing"
	"time"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/nodefit/nodefit/controller/internal/certificate"
	"github.com/nodefit/nodefit/internal/testing/rig"
)

// advanced returns what a controller would have made of a Secret some time ago.
func (c *cluster) advanced(s certificate.Secret, ago time.Duration) certificate.Secret {
	c.Helper()
	s, _, err := s.Advance(host, time.Now().Add(-ago))
	c.Must(err)
	return s
}

func (c *cluster) setSecret(data certificate.Secret) (version string) {
	c.Helper()
	secret := c.secret()
	secret.Data = data
	c.Must(c.Update(c.Context(), secret))
	return secret.ResourceVersion
}

// served returns the certificate of a new connection, if the configuration vouches for it.
func (c *cluster) served() (*x509.Certificate, error) {
	response, err := c.caller().Get("https://" + c.address)
	if err != nil {
		return nil, err
	}
	return response.TLS.PeerCertificates[0], response.Body.Close()
}

func (c *cluster) serves(s certificate.Secret) bool {
	c.Helper()
	want, err := s.Serving(host, time.Now())
	c.Must(err)
	got, err := c.served()
	return err == nil && got.Equal(want.Leaf)
}

func TestNoCallFailsDuringARotation(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	old := c.advanced(nil, 300*24*time.Hour)
	c.setSecret(old)
	c.start()
	c.setAgent("workloads: {" + traced + "}")
	c.awaitAdmitted("{}", steered)
	_, failedBefore := c.calls()
	callUntil := func(done func() bool) {
		t.Helper()
		rig.Await(c.Rig, true, func() bool {
			if _, err := c.served(); err != nil || c.admit("{}") != steered {
				t.Fatalf("a pod was not steered, or a handshake failed: %v", err)
			}
			return done()
		})
	}

	t.Log("An old certificate gets a successor, which is trusted and not yet served.")
	callUntil(func() bool {
		successor := c.secret().Data["next.crt"]
		return successor != nil && bytes.Contains(c.configuration().Webhooks[0].ClientConfig.CABundle, successor)
	})
	if !c.serves(old) {
		t.Error("the successor is served at once")
	}

	t.Log("One whose hour is nearly up takes over with no further event.")
	due := c.advanced(old, time.Hour-10*time.Second)
	c.setSecret(due)
	callUntil(func() bool {
		return c.serves(certificate.Secret{"tls.crt": due["next.crt"], "tls.key": due["next.key"]})
	})
	if _, failed := c.calls(); failed != failedBefore {
		t.Errorf("%d calls failed", failed-failedBefore)
	}

	t.Log("A Secret that is emptied is filled again.")
	c.setSecret(nil)
	rig.Await(c.Rig, true, func() bool { return len(c.secret().Data) > 0 && c.serves(c.secret().Data) })
}

func TestAnExternalCertificateIsFollowedAndNeverWritten(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.start("--webhook-external-certificate")
	c.setAgent("workloads: {" + traced + "}")
	first, second := c.advanced(nil, 300*24*time.Hour), c.advanced(nil, 0)
	c.setSecret(first)
	c.awaitAdmitted("{}", steered)
	c.setSecret(second)
	rig.Await(c.Rig, true, func() bool { return c.serves(second) })

	t.Log("A bad Secret leaves the last good certificate served and trusted.")
	bad := maps.Clone(first)
	bad["tls.key"] = []byte("junk")
	version := c.setSecret(bad)
	c.setAgent("workloads: {podSelector: {}}")
	c.awaitAdmitted("metadata: {labels: {traced: 'false'}}", steered)
	if !c.serves(second) || c.secret().ResourceVersion != version {
		t.Error("the certificate or the Secret has changed")
	}
}

func TestADeletedConfigurationStaysAwayAndANewOneIsFilled(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.start()
	c.setAgent("workloads: {" + traced + "}")
	c.awaitAdmitted("{}", steered)
	c.Must(c.Delete(t.Context(), c.configuration()))
	c.awaitAdmitted("{}", "")

	c.setSecret(nil) // Once it is filled again, the controller has had its chance.
	rig.Await(c.Rig, true, func() bool { return len(c.secret().Data) > 0 })
	var empty registration.MutatingWebhookConfiguration
	empty.Name = webhookName
	c.Must(c.Create(t.Context(), &empty))
	c.awaitAdmitted("{}", steered)
}
