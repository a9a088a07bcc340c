package testenv

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"
)

// An Authority is the one key pair of a throw-away control plane. It serves TLS, and signs service account tokens
// and client certificates.
type Authority struct {
	CertFile, KeyFile string

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// NewAuthority writes a new key pair into dir, valid for the given addresses.
func NewAuthority(dir string, addresses ...net.IP) (*Authority, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := certificate(pkix.Name{CommonName: "nodefit-test"})
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage |= x509.KeyUsageCertSign
	template.IPAddresses, template.DNSNames = addresses, []string{"kubernetes.default.svc"}
	a := &Authority{
		CertFile: filepath.Join(dir, "authority.crt"), KeyFile: filepath.Join(dir, "authority.key"),
		cert: template, key: key,
	}
	certPEM, keyPEM, err := a.sign(template, key) // The authority signs its own certificate.
	if err != nil {
		return nil, err
	}
	return a, errors.Join(os.WriteFile(a.CertFile, certPEM, 0o600), os.WriteFile(a.KeyFile, keyPEM, 0o600))
}

// APIServerFlags returns the kube-apiserver flags that make it use the authority, and authorize as real clusters do.
func (a *Authority) APIServerFlags() []string {
	return []string{
		"--tls-cert-file=" + a.CertFile, "--tls-private-key-file=" + a.KeyFile, "--client-ca-file=" + a.CertFile,
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + a.CertFile, "--service-account-signing-key-file=" + a.KeyFile,
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged",
	}
}

// Admin is the subject that may do anything.
func Admin() pkix.Name {
	return pkix.Name{CommonName: "admin", Organization: []string{"system:masters"}}
}

// WriteKubeconfig writes a kubeconfig in which subject reaches server, and returns it loaded, with no rate limit.
func (a *Authority) WriteKubeconfig(path, server string, subject pkix.Name) (*rest.Config, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	certPEM, keyPEM, err := a.sign(certificate(subject), key)
	if err != nil {
		return nil, err
	}
	const name = "test"
	if err := clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthority: a.CertFile}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name: {ClientCertificateData: certPEM, ClientKeyData: keyPEM}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path); err != nil {
		return nil, err
	}
	config, err := clientcmd.BuildConfigFromFlags("", path)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return config, nil
}

func certificate(subject pkix.Name) *x509.Certificate {
	now := time.Now()
	return &x509.Certificate{
		Subject:     subject,
		NotBefore:   now.Add(-time.Hour),
		NotAfter:    now.AddDate(0, 0, 7),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
}

// sign issues a certificate for key, signed with the authority's key. It returns the certificate and key in PEM.
func (a *Authority) sign(template *x509.Certificate, key *ecdsa.PrivateKey) (certPEM, keyPEM []byte, err error) {
	certDER, err := x509.CreateCertificate(rand.Reader, template, a.cert, key.Public(), a.key)
	if err != nil {
		return nil, nil, err
	}
	keyPEM, err = keyutil.MarshalPrivateKeyToPEM(key)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), keyPEM, err
}
