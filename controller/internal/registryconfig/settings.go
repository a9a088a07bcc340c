// Package registryconfig holds the settings that say which image registries the controller asks, and how.
package registryconfig

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/nodefit/nodefit/api/policy"
)

// Settings say which registries are asked, and how. A registry is written as in an image's name: a host, with its
// port if it has one.
type Settings struct {
	// AllowedRegistries are the only registries to ask, besides mirrors; empty allows all. In a host name, * stands for any part of
	// one label. A registry that has mirrors and is left out here is asked only through them.
	AllowedRegistries []string `json:"allowedRegistries,omitempty"`
	// InsecureRegistries may speak plain HTTP, and their certificates are not checked.
	InsecureRegistries []string `json:"insecureRegistries,omitempty"`
	// Mirrors are asked, in order, before the registry that they stand for. Each may end in a path. With `{registry.example.com:
	// [mirror.example.com/cache]}`, registry.example.com/app is looked for at mirror.example.com/cache/app. Any failure moves on to
	// the next.
	Mirrors map[string][]string `json:"mirrors,omitempty"`
	// CABundle is PEM text with certificates to trust besides the system's.
	CABundle string `json:"caBundle,omitempty"`
	// PullSecret names a Secret in the controller's namespace that serves every namespace.
	PullSecret string `json:"pullSecret,omitempty"`
}

// RepositoryPath matches the path of a repository within a registry.
var RepositoryPath = regexp.MustCompile(`^[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*$`)

// Validate returns everything that is wrong with s, with fields relative to it.
func (s *Settings) Validate() []policy.FieldError {
	var errs []policy.FieldError
	check := func(field, value string, ok bool, want string) {
		if !ok {
			errs = append(errs, policy.FieldError{Field: field, Reason: fmt.Sprintf("%q is not %s", value, want)})
		}
	}
	const aHost = "a host with an optional port and no scheme, such as registry.example.com:5000"
	for i, host := range s.AllowedRegistries { // A pattern such as *.example.com is checked as x.example.com.
		check(fmt.Sprintf("allowedRegistries[%d]", i), host, ValidHost(strings.ReplaceAll(host, "*", "x")), aHost)
	}
	for i, host := range s.InsecureRegistries {
		check(fmt.Sprintf("insecureRegistries[%d]", i), host, ValidHost(host), aHost)
	}
	seen := map[string]string{} // maps the canonical form of each registry to its spelling in Mirrors
	for _, host := range slices.Sorted(maps.Keys(s.Mirrors)) {
		field := fmt.Sprintf("mirrors[%q]", host)
		check(field, host, ValidHost(host), aHost)
		if twin, ok := seen[Canonical(host)]; ok {
			errs = append(errs, policy.FieldError{Field: field, Reason: fmt.Sprintf("is the same registry as %q", twin)})
		}
		seen[Canonical(host)] = host
		for i, mirror := range s.Mirrors[host] {
			mirrorHost, path, hasPath := strings.Cut(mirror, "/")
			check(fmt.Sprintf("%s[%d]", field, i), mirror, ValidHost(mirrorHost) && (!hasPath || RepositoryPath.MatchString(path)),
				"a host with an optional port and path and no scheme, such as mirror.example.com/hub")
		}
	}
	if err := checkBundle(s.CABundle); err != nil {
		errs = append(errs, policy.FieldError{Field: "caBundle", Reason: err.Error()})
	}
	check("pullSecret", s.PullSecret, s.PullSecret == "" || len(validation.IsDNS1123Subdomain(s.PullSecret)) == 0, "the name of a Secret")
	return errs
}

// ValidHost reports whether hostPort is a host name or address with an optional port.
func ValidHost(hostPort string) bool {
	host, port := splitPort(strings.ToLower(hostPort))
	if host != strings.ToLower(hostPort) { // There is a colon, so a valid port must follow.
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return false
		}
	}
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") { // An IPv6 address is in brackets, as in [::1]:5000.
		address, err := netip.ParseAddr(host[1 : len(host)-1])
		return err == nil && address.Is6()
	}
	return len(validation.IsDNS1123Subdomain(host)) == 0
}

func checkBundle(bundle string) error {
	if strings.TrimSpace(bundle) == "" {
		return nil
	}
	count := 0
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		count++
		if _, err := x509.ParseCertificate(block.Bytes); err != nil || block.Type != "CERTIFICATE" {
			return fmt.Errorf("PEM block %d is not a certificate", count)
		}
	}
	// pem.Decode silently skips a damaged block, so compare the count with the number of blocks that begin.
	if count == 0 || count != strings.Count(bundle, "-----BEGIN") {
		return errors.New("must be whole certificates as PEM text, not a path or base64")
	}
	return nil
}

// Allowed reports whether a registry may be asked.
func (s *Settings) Allowed(host string) bool {
	return len(s.AllowedRegistries) == 0 ||
		slices.ContainsFunc(s.AllowedRegistries, func(pattern string) bool { return MatchHost(pattern, host) })
}

// Insecure reports whether a registry may speak plain HTTP.
func (s *Settings) Insecure(host string) bool {
	return slices.ContainsFunc(s.InsecureRegistries, sameHost(host))
}

// Listed reports whether the administrator named exactly this host and port in the settings, and so trusts it. A wildcard does not count:
// whoever can add a DNS name under the wildcard could point that name at loopback.
func (s *Settings) Listed(host string) bool {
	same := sameHost(host)
	for origin, mirrors := range s.Mirrors {
		if same(origin) || slices.ContainsFunc(mirrors, same) {
			return true
		}
	}
	return slices.ContainsFunc(s.AllowedRegistries, same) || s.Insecure(host)
}
