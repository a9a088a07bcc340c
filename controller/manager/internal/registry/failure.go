package registry

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strings"
	"syscall"

	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
)

// A reason is an error whose text this package wrote, so it is safe to show. The text completes a sentence that starts with the
// registry's host, as in "ghcr.io did not answer in time".
type reason string

func (r reason) Error() string { return string(r) }

// describe says why a registry gave no answer. It never quotes err: libraries put reply bodies, tokens and signed URLs
// in their errors, and an Event would show those to whoever chose the host.
func describe(err error) string {
	if own, ok := errors.AsType[reason](err); ok && own != errPlainHTTP { // errPlainHTTP may hide another cause, and so is tested last.
		return string(own)
	}
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return string(errOversized)
	}
	if throttled, ok := errors.AsType[*throttledError](err); ok { // The reply was a 429. This package wrote the error's text.
		return throttled.Error()
	}
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		return fmt.Sprintf("answered %d %s", reply.StatusCode, http.StatusText(reply.StatusCode))
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return "has a certificate that is expired, for another name or signed by an authority that is not in caBundle"
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return "cannot be reached: a host name does not resolve"
	}
	if timedOut(err) {
		return "did not answer in time"
	}
	if errors.Is(err, context.Canceled) {
		return "had not answered when the controller stopped"
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return "cannot be reached: " + errno.Error()
	}
	// A realm is the URL of the registry's token service. The library refuses an unsafe one, with an error that has no type.
	if strings.HasPrefix(err.Error(), "invalid realm") {
		return string(errRealm)
	}
	// Test this last: a private address that fails over HTTPS is also tried over HTTP, and that error would hide the first cause.
	if _, ok := errors.AsType[tls.RecordHeaderError](err); ok || errors.Is(err, errPlainHTTP) || errors.Is(err, http.ErrSchemeMismatch) {
		return string(errPlainHTTP)
	}
	return "did not answer as a registry does"
}

func timedOut(err error) bool {
	network, ok := errors.AsType[net.Error](err)
	return (ok && network.Timeout()) || errors.Is(err, context.DeadlineExceeded)
}

// refused reports whether another credential might do better. Registries hide private images behind 404, and count
// their rate limits by account.
func refused(err error) bool {
	if reply, ok := errors.AsType[*transport.Error](err); ok {
		code := reply.StatusCode
		return code == http.StatusUnauthorized || code == http.StatusForbidden || code == http.StatusNotFound
	}
	_, throttled := errors.AsType[*throttledError](err)
	return throttled
}
