package registry

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"syscall"
	"time"

	"github.com/nodefit/nodefit/controller/internal/registryconfig"
)

// A pod's author chooses the image, and so the host that the controller calls. This transport keeps an author from using that to reach the
// node's own services or a cloud's metadata, and bounds the size of every reply.

const (
	maxReplyBytes  = 1 << 20 // after decompression
	maxHeaderBytes = 64 << 10

	errAddress   reason = "leads to a loopback, link-local or metadata address, and that host is not listed in the settings"
	errPlainHTTP reason = "leads to plain HTTP, and that host is not in insecureRegistries"
	errRealm     reason = "names a token service at a private IP address or over plain HTTP"
	errForwarded reason = "redirects a token request to another host"
	errOversized reason = "sent a reply of more than 1 MiB"
)

var (
	// nodeLocal holds what belongs to the node or its cloud, besides loopback and link-local addresses.
	nodeLocal = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"),          // Linux dials 0.0.0.0 as loopback
		netip.MustParsePrefix("100.100.100.200/32"), // Alibaba Cloud's metadata
		netip.MustParsePrefix("168.63.129.16/32"),   // Azure's host agent
		netip.MustParsePrefix("fd00:ec2::/32"),      // AWS's metadata and pod identity
		netip.MustParsePrefix("fd20:ce::254/128"),   // Google Cloud's metadata
	}
	nat64 = netip.MustParsePrefix("64:ff9b::/96")
)

// checkAddress refuses an "ip:port" that a pod's author must not make us call. Private networks pass: that is where
// a cluster's own registries are.
func checkAddress(address string) error {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil {
		return errAddress
	}
	ip := parsed.Addr().WithZone("").Unmap()
	if nat64.Contains(ip) { // Check the IPv4 address that it stands for.
		ip = netip.AddrFrom4([4]byte(ip.AsSlice()[12:]))
	}
	if !ip.IsGlobalUnicast() || slices.ContainsFunc(nodeLocal, func(p netip.Prefix) bool { return p.Contains(ip) }) {
		return errAddress
	}
	return nil
}

// safeTransport is the innermost transport of every request, so it checks redirects and calls to token services as well as the first
// call. It uses no proxy, because a proxy would hide the address.
type safeTransport struct {
	settings *registryconfig.Settings
	// Each level of trust has its own pool of connections. A host that the settings do not list has its address checked. A listed
	// host does not. For a host in insecureRegistries, the certificate is not verified either.
	unlisted, listed, insecure *http.Transport
}

func newSafeTransport(settings *registryconfig.Settings) *safeTransport {
	roots, err := x509.SystemCertPool()
	if err != nil {
		roots = x509.NewCertPool()
	}
	roots.AppendCertsFromPEM([]byte(settings.CABundle))
	// Control sees the address that is about to be connected, so a second DNS answer cannot slip past the check.
	checked := &net.Dialer{Control: func(_, address string, _ syscall.RawConn) error { return checkAddress(address) }}
	return &safeTransport{
		settings: settings,
		unlisted: newTransport(checked, &tls.Config{RootCAs: roots}),
		listed:   newTransport(&net.Dialer{}, &tls.Config{RootCAs: roots}),
		insecure: newTransport(&net.Dialer{}, &tls.Config{InsecureSkipVerify: true}),
	}
}

func newTransport(dialer *net.Dialer, config *tls.Config) *http.Transport {
	// A dial outlives the request that started it, so it needs limits of its own.
	dialer.Timeout = sourceTimeout
	return &http.Transport{
		DialContext:            dialer.DialContext,
		TLSClientConfig:        config,
		TLSHandshakeTimeout:    sourceTimeout,
		MaxIdleConns:           maxCalls,
		MaxIdleConnsPerHost:    maxCallsPerHost,
		IdleConnTimeout:        30 * time.Second,
		MaxResponseHeaderBytes: maxHeaderBytes,
	}
}

func (t *safeTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	transport, err := t.admit(request)
	if err != nil {
		if request.Body != nil {
			request.Body.Close()
		}
		return nil, err
	}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusTooManyRequests {
		response.Body.Close()
		return nil, &throttledError{retryAfter(response.Header.Get("Retry-After"), time.Now())}
	}
	response.Body = http.MaxBytesReader(nil, response.Body, maxReplyBytes)
	return response, nil
}

// admit returns the pool of connections for a request, or an error if the request must not be sent.
func (t *safeTransport) admit(request *http.Request) (*http.Transport, error) {
	host := request.URL.Host
	switch {
	// Refuse to redirect a POST to another host: net/http would resend its body, which holds a refresh token.
	case request.Method == http.MethodPost && request.Response != nil && request.Response.Request.URL.Host != host:
		return nil, errForwarded
	case t.settings.Insecure(host):
		return t.insecure, nil
	case request.URL.Scheme != "https":
		return nil, errPlainHTTP
	case t.settings.Listed(host):
		return t.listed, nil
	default:
		return t.unlisted, nil
	}
}

func (t *safeTransport) closeIdle() {
	t.unlisted.CloseIdleConnections()
	t.listed.CloseIdleConnections()
	t.insecure.CloseIdleConnections()
}
