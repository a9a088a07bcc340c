package registryconfig

import (
	"path"
	"slices"
	"strings"
)

// Canonical gives the spellings of one image registry a single form: lower case, without the port 443, and with docker.io for the other
// names of Docker Hub.
func Canonical(host string) string {
	host = strings.TrimSuffix(strings.ToLower(host), ":443")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}

// splitPort splits off the port, if there is one. It leaves the brackets on an IPv6 address: "[::1]:5000" gives "[::1]" and "5000".
func splitPort(hostPort string) (host, port string) {
	if i := strings.LastIndexByte(hostPort, ':'); i > strings.LastIndexByte(hostPort, ']') {
		return hostPort[:i], hostPort[i+1:]
	}
	return hostPort, ""
}

// sameHost returns a function that reports whether an entry of the settings, such as mirror.example.com/cache, names host. It ignores the
// entry's path.
func sameHost(host string) func(entry string) bool {
	return func(entry string) bool {
		entry, _, _ = strings.Cut(entry, "/")
		return Canonical(entry) == Canonical(host)
	}
}

// MatchHost reports whether a host matches a pattern such as *.example.com:5000, in the way that the kubelet matches the keys of a pull
// secret. The ports must be equal, and each DNS label is matched on its own, so * never spans a dot.
func MatchHost(pattern, host string) bool {
	pattern, wantPort := splitPort(Canonical(pattern))
	host, port := splitPort(Canonical(host))
	if port != wantPort {
		return false
	}
	if strings.HasPrefix(pattern, "[") { // an IPv6 address, not a character class
		return pattern == host
	}
	return slices.EqualFunc(strings.Split(pattern, "."), strings.Split(host, "."), func(glob, label string) bool {
		matched, _ := path.Match(glob, label) // a malformed pattern matches nothing
		return matched
	})
}
