package host

import (
	"fmt"
	"strings"
)

// maxRoutes is the most bytes that are read from a table in /proc, which is room for some 200,000 routes.
const maxRoutes = 32 << 20

// routes lists, by name, the interfaces that routes lead through. The value is true if a default route does. IPv6's
// link-local and multicast routes do not count, since every link gets them.
type routes map[string]bool

func (t routes) add(name string, isDefault bool) {
	if isLinkName(name) && name != "lo" {
		t[name] = t[name] || isDefault
	}
}

// readRoutes returns the interfaces that the host's routes lead through. onlyDefault lets it leave out those without a default route.
//
// On a real host it uses netlink, since /proc has only the main IPv4 table and the first hop of each of its routes. In a copy of a host's
// files, as in tests, it reads /proc and leaves nothing out.
func (r Root) readRoutes(onlyDefault bool) (routes, error) {
	if r.hasRealSysfs() {
		return kernelRoutes(onlyDefault)
	}
	v4, err := r.ReadFile("/proc/net/route", maxRoutes)
	if err != nil {
		return nil, err
	}
	v6, err := r.ReadFile("/proc/net/ipv6_route", maxRoutes)
	if err != nil && !IsAbsent(err) { // IPv6 may be off.
		return nil, err
	}
	return parseRoutes(string(v4), string(v6))
}

// parseRoutes takes /proc/net/route and /proc/net/ipv6_route.
func parseRoutes(v4, v6 string) (routes, error) {
	if !strings.HasPrefix(v4, "Iface") {
		return nil, fmt.Errorf("/proc/net/route starts with %.20q, not with its heading", v4)
	}
	table := routes{}
	for line := range strings.Lines(v4) {
		// Iface Destination Gateway Flags RefCnt Use Metric Mask ...
		if f := strings.Fields(line); len(f) >= 8 && f[0] != "Iface" {
			table.add(f[0], f[7] == "00000000") // A default route has the mask 0.
		}
	}
	for line := range strings.Lines(v6) {
		// destination, its length, source, its length, next hop, metric, references, use, flags, interface
		if f := strings.Fields(line); len(f) == 10 && !isLinkLocalOrMulticast(f[0]) {
			table.add(f[9], f[1] == "00") // A default route's destination has the length 0.
		}
	}
	return table, nil
}

// isLinkLocalOrMulticast takes an IPv6 address in hex.
func isLinkLocalOrMulticast(address string) bool {
	return strings.HasPrefix(address, "fe80") || strings.HasPrefix(address, "ff")
}

// isLinkName reports whether a name from a table in /proc is safe to append to /sys/class/net/.
func isLinkName(name string) bool { return name != ".." && !strings.Contains(name, "/") }
