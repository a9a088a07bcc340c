package certificate

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	certutil "k8s.io/client-go/util/cert"
)

// A certificate is rotated in two steps, so that no client ever meets one that it does not trust. First a successor is stored in next.crt,
// and added to the trusted authorities in ca.crt. An hour later it moves to tls.crt, and is served.

const (
	lifetime = 365 * 24 * time.Hour
	// renewBefore is how long before its end a certificate gets a successor.
	renewBefore = lifetime / 3
	// trustBeforeServing is how long a successor is trusted before it is served.
	trustBeforeServing = time.Hour
	// clockSkew is how far another machine's clock may be behind.
	clockSkew = time.Hour

	trustKey = "ca.crt"
)

// Secret is a Secret's data. Its keys are those that cert-manager writes, and next.crt
// and next.key during a rotation.
type Secret map[string][]byte

// slot names the two entries of the Secret that hold one certificate and its private key.
type slot struct{ certificate, key string }

// The Secret has room for the certificate that is served, and for its successor.
var serving, next = slot{"tls.crt", "tls.key"}, slot{"next.crt", "next.key"}

// Trust returns the authorities that clients should trust, as PEM.
func (s Secret) Trust() []byte { return s[trustKey] }

// Serving returns the certificate to serve, or an error if it is not valid for host.
func (s Secret) Serving(host string, now time.Time) (*tls.Certificate, error) {
	return s.load(serving, host, now)
}

// Advance takes the next step of the rotation, if one is due. It returns what the Secret should now hold, and when to call again. It also
// replaces a certificate that is missing, damaged or expired. Give clients [Secret.Trust] before calling Advance, because Advance may
// start to serve a successor that they must already trust.
func (s Secret) Advance(host string, now time.Time) (_ Secret, again time.Time, err error) {
	s = maps.Collect(maps.All(s)) // Unlike a clone, this copy is never nil.
	current, successor := s.leaf(serving, host, now), s.leaf(next, host, now)
	successorTakesOver := successor != nil && (current == nil || !now.Before(takeoverTime(successor)))
	if successorTakesOver {
		s[serving.certificate], s[serving.key] = s[next.certificate], s[next.key]
		current, successor = successor, nil
	}
	if successor == nil {
		delete(s, next.certificate)
		delete(s, next.key)
	}
	switch {
	case current == nil:
		current, err = s.issue(serving, host, now)
	case successor == nil && !now.Before(current.NotAfter.Add(-renewBefore)):
		successor, err = s.issue(next, host, now)
	}
	if err != nil {
		return nil, time.Time{}, fmt.Errorf("make a certificate for %s: %w", host, err)
	}
	if successor == nil {
		s.updateTrust(now, current)
		return s, current.NotAfter.Add(-renewBefore), nil
	}
	s.updateTrust(now, current, successor)
	return s, takeoverTime(successor), nil
}

// takeoverTime returns when a successor has been trusted for long enough to be served.
func takeoverTime(successor *x509.Certificate) time.Time {
	// NotBefore is clockSkew earlier than the time of issue.
	return successor.NotBefore.Add(clockSkew + trustBeforeServing)
}

// leaf returns the certificate in a slot, or nil if the slot holds nothing that could be served now. A certificate may start up to
// clockSkew in the future, since another machine may have issued it.
func (s Secret) leaf(from slot, host string, now time.Time) *x509.Certificate {
	if pair, err := s.load(from, host, now); err == nil && !now.Add(clockSkew).Before(pair.Leaf.NotBefore) {
		return pair.Leaf
	}
	return nil
}

func (s Secret) load(from slot, host string, now time.Time) (*tls.Certificate, error) {
	pair, err := tls.X509KeyPair(s[from.certificate], s[from.key])
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", from.certificate, from.key, err)
	}
	if err := pair.Leaf.VerifyHostname(host); err != nil {
		return nil, fmt.Errorf("%s: %w", from.certificate, err)
	}
	if !now.Before(pair.Leaf.NotAfter) {
		return nil, fmt.Errorf("%s expired at %s", from.certificate, pair.Leaf.NotAfter.Format(time.RFC3339))
	}
	return &pair, nil
}

// issue makes a self-signed certificate for host, and stores it with its key in a slot.
func (s Secret) issue(into slot, host string, now time.Time) (*x509.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "nodefit webhook", SerialNumber: rand.Text()},
		NotBefore: now.Add(-clockSkew), NotAfter: now.Add(lifetime),
		KeyUsage: x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
		BasicConstraintsValid: true, IsCA: true, MaxPathLenZero: true,
	}
	if address := net.ParseIP(host); address != nil {
		template.IPAddresses = []net.IP{address}
	} else {
		template.DNSNames = []string{host}
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	private, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return nil, err
	}
	s[into.certificate], s[into.key] = encode("CERTIFICATE", signed), encode("PRIVATE KEY", private)
	return x509.ParseCertificate(signed)
}

// updateTrust rewrites ca.crt: it drops the authorities that have expired, and adds the needed certificates.
func (s Secret) updateTrust(now time.Time, needed ...*x509.Certificate) {
	var trusted []*x509.Certificate
	for block, rest := pem.Decode(s.Trust()); block != nil; block, rest = pem.Decode(rest) {
		if c, err := x509.ParseCertificate(block.Bytes); err == nil && now.Before(c.NotAfter) {
			trusted = append(trusted, c)
		}
	}
	for _, c := range needed {
		if !slices.ContainsFunc(trusted, c.Equal) {
			trusted = append(trusted, c)
		}
	}
	s[trustKey], _ = certutil.EncodeCertificates(trusted...) // Writing to memory cannot fail.
}

func encode(kind string, der []byte) []byte {
	return pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})
}
